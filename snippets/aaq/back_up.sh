kubectl get arq,acrq -A -o yaml > aaq-quotas.yaml
grep -c '^  kind: ApplicationAware' aaq-quotas.yaml
