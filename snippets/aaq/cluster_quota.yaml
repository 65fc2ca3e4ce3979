apiVersion: v1
kind: Namespace
metadata:
  name: research-sandbox
  labels: {application-aware-quota/enable-gating: "true"}
---
apiVersion: aaq.kubevirt.io/v1alpha1
kind: ApplicationAwareClusterResourceQuota
metadata: {name: research}
spec:
  selector:
    labels:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: In, values: [team-a, research-sandbox]}
  quota:
    hard:
      requests.instances/vmi: "2"
