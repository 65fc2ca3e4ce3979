"""EC2 network topology: right labels on the nodes, and jobs under the fewest switches."""

from kubeguides.topology.changes import Change, LabelPlan
from kubeguides.topology.exports import kueue_objects, metrics, slurm_conf, volcano_objects
from kubeguides.topology.labeller import Labeller
from kubeguides.topology.placement import Placement, place
from kubeguides.topology.tree import Switch, Tree, read_tree
from kubeguides.topology.workloads import Workload

__all__ = [
    "Change",
    "LabelPlan",
    "Labeller",
    "Placement",
    "Switch",
    "Tree",
    "Workload",
    "kueue_objects",
    "metrics",
    "place",
    "read_tree",
    "slurm_conf",
    "volcano_objects",
]
