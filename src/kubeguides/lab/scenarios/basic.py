"""Three plain worker nodes."""

from kubeguides.kube import Cluster
from kubeguides.lab.nodes import add_nodes, worker
from kubeguides.lab.scenario import Scenario


def _seed(cluster: Cluster) -> None:
    add_nodes(cluster, [worker(f"worker-{number}") for number in (1, 2, 3)])


SCENARIO = Scenario(seed=_seed)
