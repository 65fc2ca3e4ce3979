"""The tree of switches that the nodes' labels describe, and the room under each."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from kubeguides.errors import KubeguidesError
from kubeguides.findings import Finding
from kubeguides.kube import Node, Pod, Record, Source
from kubeguides.kube.objects import NodeStatus
from kubeguides.kube.quantity import Amounts
from kubeguides.kube.resources import add
from kubeguides.kube.scheduling import free_room, is_schedulable
from kubeguides.text import some
from kubeguides.topology import checks
from kubeguides.topology.layers import INSTANCE_TYPE, Path, path_of

_RELABEL = "Compare the labels with EC2: kubeguides topology label"
_FEWEST_LAYERS = 3


class _Info(Record, frozen=True):
    kubelet_version: str = ""


class _Status(NodeStatus, frozen=True):
    node_info: _Info = _Info()


class _Node(Node, frozen=True):
    status: _Status = _Status()


@dataclass
class Switch:
    """A network node, with the Kubernetes nodes that attach to it and the switches below it."""

    path: Path
    nodes: list[Node] = field(default_factory=list)
    children: list["Switch"] = field(default_factory=list)

    @property
    def name(self) -> str:
        return self.path[-1]

    @property
    def layer(self) -> int:
        return len(self.path)


class Tree:
    """Nodes arranged by their layer labels, with the pods that run on them."""

    def __init__(
        self,
        nodes: Iterable[Node],
        pods: Sequence[Pod] | None = (),
        *,
        selector: str | None = None,
        on_eks: bool = False,
    ) -> None:
        """`pods` is None when they could not be seen; `selector` is what chose the nodes."""
        self.pods, self.selector, self.on_eks = pods, selector, on_eks
        self.nodes = sorted(nodes, key=lambda each: each.metadata.name)
        self.attached: dict[Path, list[Node]] = {}
        """The labelled nodes, by their path."""
        self.unlabelled: list[str] = []
        """The names of the nodes with no layer label."""
        self.incomplete: list[str] = []
        """The names of the nodes that have some of their layers and clearly lack others."""
        paths = [(node, path_of(node.labels)) for node in self.nodes]
        deep = {type_of(node) for node, path in paths if path and len(path) >= _FEWEST_LAYERS}
        for node, path in paths:
            if path == ():
                self.unlabelled.append(node.name)
            elif path is None or (len(path) < _FEWEST_LAYERS and type_of(node) in deep - {""}):
                # Nodes with no leaf would seem to share one, and so win every placement.
                self.incomplete.append(node.name)
            else:
                self.attached.setdefault(path, []).append(node)

    def require_labels(self) -> None:
        """Raise if no node has a place in the tree, since nothing can be said of it then."""
        if not self.attached:
            raise KubeguidesError("no node has layer labels. Run `kubeguides topology label` first")

    @cached_property
    def switches(self) -> list[Switch]:
        """Every switch, each followed by those below it."""
        found: dict[Path, Switch] = {}
        for path in sorted(self.attached):
            for layer in range(1, len(path) + 1):
                if (here := path[:layer]) not in found:
                    found[here] = Switch(here, self.attached.get(here, []))
                    if layer > 1:
                        found[here[:-1]].children.append(found[here])
        return list(found.values())

    @cached_property
    def room(self) -> dict[str, Amounts]:
        """By node name, what the node's pods leave free, in thousandths."""
        return free_room(self.nodes, self.pods or ())

    def totals(self, resources: Sequence[str]) -> dict[Path, tuple[int, Amounts]]:
        """By switch, how many nodes are under it and what is free on those that take pods."""
        found: dict[Path, tuple[int, Amounts]] = {}
        for switch in reversed(self.switches):
            rooms = [self.room[node.name] for node in switch.nodes if is_schedulable(node)]
            count = len(switch.nodes)
            free = {name: sum(max(room.get(name, 0), 0) for room in rooms) for name in resources}
            for below, more in (found[child.path] for child in switch.children):
                count += below
                add(free, more)
            found[switch.path] = count, free
        return found

    @cached_property
    def conflicts(self) -> list[Finding]:
        """The switches that are seen under two parents or at two layers."""
        places = defaultdict(list)
        for switch in self.switches:
            places[switch.name].append(switch.path)
        found = []
        for name, paths in places.items():
            if len(paths) == 1:
                continue
            layers = sorted({len(path) for path in paths})
            parents = sorted({path[-2] for path in paths if path[1:]})
            if len(layers) > 1:
                message = f"seen at more than one layer: {some(map(str, layers))}"
            elif len(parents) > 1:
                message = f"seen under more than one parent: {some(parents)}"
            else:
                continue  # Its parent is the one in two places.
            found.append(checks.CONFLICT.fail(name, message, _RELABEL))
        return found

    def findings(self) -> list[Finding]:
        """What makes the tree less than trustworthy."""
        found = [*self.conflicts, *self._short_of_a_layer()]
        if self.incomplete:
            message = "left out: some of the layer labels are missing"
            found.append(checks.INCOMPLETE.warn(some(self.incomplete), message, _RELABEL))
        if self.pods is None:
            message = "no pods in the dump, so this is the answer for an empty cluster"
            fix = "Dump both: kubectl get nodes,pods -A -o json"
            found.append(checks.NO_PODS.warn("pods", message, fix))
        return found

    def _short_of_a_layer(self) -> Iterator[Finding]:
        by_type: dict[str, dict[int, list[str]]] = defaultdict(lambda: defaultdict(list))
        for path, nodes in self.attached.items():
            for node in nodes:
                if kind := type_of(node):
                    by_type[kind][len(path)].append(node.name)
        for kind, depths in by_type.items():
            for depth in sorted(depths)[:-1]:
                message = f"labelled down to layer {depth}; other {kind} nodes go to {max(depths)}"
                yield checks.INCOMPLETE.warn(some(depths[depth]), message, _RELABEL)


def type_of(node: Node) -> str:
    return node.labels.get(INSTANCE_TYPE, "")


def nodes_of(source: Source, selector: str | None) -> list[_Node]:
    source.require(Node.KIND)
    if nodes := source.list(_Node, selector=selector):
        return nodes
    raise KubeguidesError(
        f"{source.name} has no node that matches {selector!r}. Check the selector"
        if selector
        else f"{source.name} has no nodes. Launch some first"
    )


def read_tree(source: Source, *, selector: str | None = None, with_pods: bool = True) -> Tree:
    """The tree of a cluster or dump. Pods of every namespace count against a node's room."""
    nodes = nodes_of(source, selector)
    if not with_pods:
        return Tree(nodes, selector=selector)
    pods = source.list(Pod) if source.has(Pod.KIND) else None
    on_eks = any("-eks-" in node.status.node_info.kubelet_version for node in nodes)
    return Tree(nodes, pods, selector=selector, on_eks=on_eks)
