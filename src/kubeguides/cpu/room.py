"""Try a drain's target pods on the other nodes, one after another."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

from msgspec.structs import replace

from kubeguides.kube import Node, Pod
from kubeguides.kube.objects import PodTerm
from kubeguides.kube.resources import add
from kubeguides.kube.scheduling import demand, free_room, how_many_fit, obstacle
from kubeguides.kube.selectors import matches

_Domain = tuple[str, str | None]


class Room:
    """The cluster's free resources and placed pods, as a drain changes them."""

    def __init__(
        self, nodes: Mapping[str, Node], pods: Sequence[Pod], unseen: Collection[str]
    ) -> None:
        """`unseen` are the nodes that run pods which `pods` lacks, so their room is unknown."""
        self.unseen = unseen
        self._nodes = nodes
        self._pods = [pod for pod in pods if pod.spec.node_name in nodes and not pod.finished]
        self._free = free_room(nodes.values(), self._pods)

    def place(self, pod: Pod, names: Iterable[str]) -> str | dict[str, list[str]]:
        """Put the pod on the emptiest node that takes it, and name that. Else say why, and who."""
        wanted = demand(pod)
        barred = self._barred(pod)
        near = [self._domains(term, pod) for term in pod.spec.affinity.pod_affinity.required]
        reasons: dict[str, list[str]] = defaultdict(list)
        fitting: dict[str, int] = {}
        for name in sorted(names):
            node, free = self._nodes[name], self._free[name]
            if reason := obstacle(pod.spec, node):
                reasons[reason].append(name)
            elif _within(node, barred) or not all(_within(node, each) for each in near):
                reasons["is ruled out by pod affinity or anti-affinity"].append(name)
            elif count := how_many_fit(wanted, free):
                fitting[name] = count
            else:
                short = [key for key, size in wanted.items() if size > free.get(key, 0)]
                reasons[f"has too little {short[0]} free"].append(name)
        if not fitting:
            return reasons
        chosen = max(fitting, key=lambda name: (name not in self.unseen, fitting[name]))
        free = self._free[chosen]
        add(free, {key: size for key, size in wanted.items() if key in free}, times=-1)
        self._pods.append(replace(pod, spec=replace(pod.spec, node_name=chosen)))
        return chosen

    def _barred(self, pod: Pod) -> set[_Domain]:
        """Anti-affinity works both ways: the pod's own, and that of pods already placed."""
        barred = {
            self._domain(term, other)
            for other in self._pods
            for term in other.spec.affinity.pod_anti_affinity.required
            if _selects(term, other, pod)
        }
        return barred.union(
            *(self._domains(term, pod) for term in pod.spec.affinity.pod_anti_affinity.required)
        )

    def _domains(self, term: PodTerm, pod: Pod) -> set[_Domain]:
        return {self._domain(term, other) for other in self._pods if _selects(term, pod, other)}

    def _domain(self, term: PodTerm, pod: Pod) -> _Domain:
        return term.topology_key, self._nodes[pod.spec.node_name].labels.get(term.topology_key)


def _selects(term: PodTerm, owner: Pod, other: Pod) -> bool:
    """Namespaces are not read, so a namespace selector is taken to match all of them."""
    in_scope = term.namespace_selector is not None or other.namespace in (
        term.namespaces or [owner.namespace]
    )
    return (
        in_scope and term.label_selector is not None and matches(other.labels, term.label_selector)
    )


def _within(node: Node, domains: set[_Domain]) -> bool:
    return any(value is not None and node.labels.get(key) == value for key, value in domains)
