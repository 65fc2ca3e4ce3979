kubeguides karpenter export --cluster demo --format helm-values > values.yaml
cat values.yaml
