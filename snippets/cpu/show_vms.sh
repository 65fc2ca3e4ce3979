kubectl wait -n cpu-demo vm/born-on-old vm/born-on-new --for=condition=Ready --timeout=90s
kubectl get -n cpu-demo vmi born-on-old born-on-new \
  -o custom-columns=VM:.metadata.name,NODE:.status.nodeName,MODEL:.spec.domain.cpu.model
