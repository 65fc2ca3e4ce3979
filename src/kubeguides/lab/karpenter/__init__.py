"""An EKS cluster for the Karpenter guide, and what Helm and EC2 would do to it."""
