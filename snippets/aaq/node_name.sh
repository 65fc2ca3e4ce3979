kubectl run pinned -n team-a --image=busybox --dry-run=server \
  --overrides='{"spec":{"nodeName":"worker-1"}}'
