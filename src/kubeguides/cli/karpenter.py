"""`kubeguides karpenter`."""

from kubeguides.cli.options import group

app = group("karpenter", "Karpenter's prerequisites on an existing EKS cluster.")
