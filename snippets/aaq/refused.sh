kubectl wait vm/web -n team-a --for=condition=Synchronized=False
kubectl get vm/web -n team-a \
  -o jsonpath='{.status.conditions[?(@.type=="Synchronized")].message}{"\n"}' | fold -s -w 90
