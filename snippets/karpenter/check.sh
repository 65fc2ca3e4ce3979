kubeguides karpenter check --cluster demo
