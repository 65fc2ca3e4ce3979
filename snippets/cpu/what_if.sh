kubectl get nodes -o json > nodes.json
kubectl get node cooper-1 -o json | sed 's/cooper-1/cooper-2/g' > to-come.json
kubeguides cpu recommend -f nodes.json -f to-come.json \
  --without sandy-1 --without sandy-2 --guest rhel10 --top 1
