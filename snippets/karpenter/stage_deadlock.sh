grep -v dnsPolicy values.yaml > usual-values.yaml
kubeguides lab stage helm-crds
kubeguides lab stage helm usual-values.yaml
kubectl rollout status deployment/karpenter --namespace kube-system --timeout 60s > /dev/null
