"""Choose a CPU model for KubeVirt on mixed hardware, and find the VMs that cannot migrate."""

from kubeguides.cpu.advice import Advice, Pool, recommend
from kubeguides.cpu.candidates import Candidate
from kubeguides.cpu.default import Patch, UnsafeModel, check_default, default_patch
from kubeguides.cpu.hosts import Host, read_hosts
from kubeguides.cpu.migrations import check_drain, check_migrations
from kubeguides.cpu.score import UpstreamModel, Weights, rank_as_upstream

__all__ = [
    "Advice",
    "Candidate",
    "Host",
    "Patch",
    "Pool",
    "UnsafeModel",
    "UpstreamModel",
    "Weights",
    "check_default",
    "check_drain",
    "check_migrations",
    "default_patch",
    "rank_as_upstream",
    "read_hosts",
    "recommend",
]
