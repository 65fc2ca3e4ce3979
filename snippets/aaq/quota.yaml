apiVersion: aaq.kubevirt.io/v1alpha1
kind: ApplicationAwareResourceQuota
metadata: {name: budget, namespace: team-a}
spec:
  hard:
    requests.cpu/vmi: "4"      # vCPUs of all VMs
    requests.memory/vmi: 6Gi   # guest memory of all VMs
    requests.memory: 2Gi       # every other pod
