kubectl create namespace team-a
kubectl create quota native -n team-a --hard=requests.memory=4Gi
kubectl wait quota/native -n team-a --for=jsonpath='{.status.used}'
