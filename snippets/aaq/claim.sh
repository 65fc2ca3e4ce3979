kubectl create -n team-a --dry-run=server -f - 2>&1 <<'EOF' | fold -s -w 90
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: big-disk}
spec:
  accessModes: [ReadWriteMany]
  resources: {requests: {storage: 80Gi}}
EOF
