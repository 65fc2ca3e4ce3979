"""`kubeguides topology`."""

from kubeguides.cli.options import group

app = group("topology", "EC2 network topology labels and placement.")
