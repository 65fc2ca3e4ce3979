"""The EKS cluster `demo`, with a node group for system pods and no prerequisite of Karpenter."""

from kubeguides.lab.karpenter.scenario import demo

SCENARIO = demo(fargate=False)
