kubeguides karpenter apply --cluster demo --yes
