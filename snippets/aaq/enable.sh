kubeguides aaq enable --cluster-quotas |
  kubectl patch hco kubevirt-hyperconverged -n openshift-cnv --type merge --patch-file /dev/stdin
kubectl wait aaq/aaq-kubevirt-hyperconverged --for=create --timeout=5m
kubectl wait aaq/aaq-kubevirt-hyperconverged --for=jsonpath='{.status.phase}'=Deployed --timeout=5m
