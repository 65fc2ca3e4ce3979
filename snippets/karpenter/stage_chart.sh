kubeguides lab stage helm values.yaml
kubectl rollout status deployment/karpenter --namespace kube-system --timeout 60s > /dev/null
