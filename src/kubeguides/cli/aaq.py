"""`kubeguides aaq`."""

from kubeguides.cli.options import group

app = group("aaq", "Application Aware Quota for KubeVirt.")
