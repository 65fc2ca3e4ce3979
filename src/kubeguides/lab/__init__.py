"""A throwaway Kubernetes cluster and AWS account on this machine, cut off from real ones."""

from kubeguides.lab.handle import Lab, Settings, current_lab, find_lab, kept_labs, sweep
from kubeguides.lab.launch import RunningLab, start_lab

__all__ = [
    "Lab",
    "RunningLab",
    "Settings",
    "current_lab",
    "find_lab",
    "kept_labs",
    "start_lab",
    "sweep",
]
