kubectl get nodes
kubectl get pods --namespace kube-system --selector k8s-app=kube-dns \
  --output custom-columns=APP:.metadata.labels.k8s-app,STATUS:.status.phase,NODE:.spec.nodeName
