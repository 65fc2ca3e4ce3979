"""Where the scheduler may put a pod: selectors, node affinity, taints and room."""

from collections.abc import Iterable

from kubeguides.kube.objects import Node, NodeTerm, Pod, PodSpec, Taint, Toleration, condition
from kubeguides.kube.quantity import Amounts, amounts
from kubeguides.kube.resources import pod_requests
from kubeguides.kube.selectors import satisfies

_CORDON = Taint("node.kubernetes.io/unschedulable", effect="NoSchedule")
_ONE_POD = {"pods": 1000}


def obstacle(spec: PodSpec, node: Node) -> str | None:
    """Why a new pod cannot go to the node, as a phrase ("is cordoned"), or None if it can.

    Room, and rules about other pods (pod affinity, spread), are not considered.
    """
    if node.spec.unschedulable and not _tolerated(_CORDON, spec.tolerations):
        return "is cordoned"
    if not _is_ready(node):
        return "is not ready"
    for key, value in spec.node_selector.items():
        if node.labels.get(key) != value:
            return f"lacks the label {key}={value}"
    required = spec.affinity.node_affinity.required
    if required and not any(_meets(node, term) for term in required.node_selector_terms):
        return "does not match the node affinity"
    for taint in node.spec.taints:
        if taint.effect != "PreferNoSchedule" and not _tolerated(taint, spec.tolerations):
            return f"has the taint {taint.key}"
    return None


def is_schedulable(node: Node) -> bool:
    """Whether the node is ready and not cordoned."""
    return not node.spec.unschedulable and _is_ready(node)


def demand(pod: Pod) -> Amounts:
    """What the pod takes from a node: its requests, and one pod slot."""
    return pod_requests(pod) | _ONE_POD


def free_room(nodes: Iterable[Node], pods: Iterable[Pod]) -> dict[str, Amounts]:
    """For each node name, its allocatable resources less the demand of the pods bound to it."""
    free = {node.name: amounts(node.status.allocatable or node.status.capacity) for node in nodes}
    for pod in pods:
        if (room := free.get(pod.spec.node_name)) and not pod.finished:
            for name, size in demand(pod).items():
                if name in room:
                    room[name] -= size
    return free


def how_many_fit(wanted: Amounts, room: Amounts) -> int:
    """How many pods with this demand fit. A node that reports no `pods` has the usual 110."""
    fit = room.get("pods", 110_000) // 1000
    for name, size in wanted.items():
        if size > 0 and name != "pods":
            fit = min(fit, room.get(name, 0) // size)
    return max(fit, 0)


def _is_ready(node: Node) -> bool:
    ready = condition(node.status.conditions, "Ready")
    return ready is None or ready.status == "True"


def _meets(node: Node, term: NodeTerm) -> bool:
    return (
        bool(term.match_expressions or term.match_fields)
        and all(satisfies(node.labels, each) for each in term.match_expressions)
        and all(satisfies({"metadata.name": node.name}, each) for each in term.match_fields)
    )


def _tolerated(taint: Taint, tolerations: tuple[Toleration, ...]) -> bool:
    return any(
        each.effect in ("", taint.effect)
        and each.key in ("", taint.key)
        and (each.operator == "Exists" or each.value == taint.value)
        for each in tolerations
    )
