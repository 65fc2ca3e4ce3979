kubeguides karpenter export --cluster demo --format manifests > nodepool.yaml
cat nodepool.yaml
kubectl create --filename nodepool.yaml
