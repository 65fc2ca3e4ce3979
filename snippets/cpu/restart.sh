for vm in born-on-old born-on-new; do
  kubectl delete -n cpu-demo vmi "$vm"
  kubectl wait -n cpu-demo vmi "$vm" --for=create --timeout=90s
  kubectl wait -n cpu-demo vmi "$vm" --for=condition=Ready --timeout=90s
done > /dev/null
kubectl get -n cpu-demo vmi born-on-old born-on-new \
  -o custom-columns=VM:.metadata.name,NODE:.status.nodeName,MODEL:.spec.domain.cpu.model
