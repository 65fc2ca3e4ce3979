kubeguides karpenter apply --cluster demo
