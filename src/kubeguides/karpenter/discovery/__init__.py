"""Find what an account and a cluster hold for Karpenter, by following references between them."""
