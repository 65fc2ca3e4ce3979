kubectl run pinned -n team-a --image=busybox --dry-run=server \
  --overrides='{"spec":{"nodeSelector":{"kubernetes.io/hostname":"worker-1"}}}'
