"""`kubeguides lab`."""

from kubeguides.cli.options import group

app = group("lab", "A throwaway local cluster and AWS account.")
