kubectl delete -n cpu-demo vm born-on-old born-on-new --ignore-not-found
kubectl delete -n cpu-demo cronjob,serviceaccount cpu-model-check --ignore-not-found
kubectl delete clusterrolebinding,clusterrole cpu-model-check --ignore-not-found
