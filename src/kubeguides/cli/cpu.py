"""`kubeguides cpu`."""

from kubeguides.cli.options import group

app = group("cpu", "CPU models for KubeVirt on mixed hardware.")
