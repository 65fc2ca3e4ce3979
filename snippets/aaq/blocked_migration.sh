kubectl patch quota native -n team-a -p '{"spec":{"hard":{"requests.memory":"5Gi"}}}'
kubectl wait vm/web -n team-a --for=condition=Ready --timeout=5m
kubectl create -n team-a -f - <<'EOF'
apiVersion: kubevirt.io/v1
kind: VirtualMachineInstanceMigration
metadata: {name: first-try}
spec: {vmiName: web}
EOF
kubectl wait vmim/first-try -n team-a --for=condition=migrationRejectedByResourceQuota
kubectl delete vmim/first-try quota/native -n team-a
