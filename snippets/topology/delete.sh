kubectl delete job topology-demo --cascade=foreground --ignore-not-found
