kubeguides aaq lint --mode DedicatedVirtualResources -f - <<'EOF'
apiVersion: v1
kind: Namespace
metadata:
  name: team-a
  labels: {application-aware-quota/enable-gating: "true"}
---
apiVersion: aaq.kubevirt.io/v1alpha1
kind: ApplicationAwareResourceQuota
metadata: {name: budget, namespace: team-a}
spec:
  hard: {cpu/vmi: "4", memory/vm: 8Gi}
EOF
