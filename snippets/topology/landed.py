from collections import defaultdict

from kubeguides.kube import Node, Pod, connect
from kubeguides.waiting import wait_for

cluster = connect()
job = "batch.kubernetes.io/job-name=topology-demo"


def bound() -> list[str]:
    pods = cluster.list(Pod, namespace=cluster.namespace, selector=job)
    names = sorted(pod.spec.node_name for pod in pods if pod.spec.node_name)
    return names if len(names) == 8 else []


labels = {node.name: node.labels for node in cluster.list(Node)}
leaves = defaultdict(list)
for name in wait_for("8 pods to be bound", bound):
    leaves[labels[name]["topology.k8s.aws/network-node-layer-3"]].append(name)

for leaf, names in sorted(leaves.items()):
    print(leaf, *names)
print(f"8 pods under {len(leaves)} layer-3 switches")
