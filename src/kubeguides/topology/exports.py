"""The tree, in the forms that Kueue, Volcano, Slurm and Prometheus take."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from kubeguides.errors import KubeguidesError
from kubeguides.findings import Finding
from kubeguides.kube import Node
from kubeguides.kube.source import Json
from kubeguides.topology import checks
from kubeguides.topology.layers import HOSTNAME, INSTANCE_TYPE, ZONE_ID, layer_key
from kubeguides.topology.tree import Tree

_GPUS = 'max by (node) (kube_node_status_allocatable{resource="nvidia_com_gpu"})'
_KUEUE = "kueue.x-k8s.io/v1beta2"
_FLAVOR_KEYS = (INSTANCE_TYPE, "eks.amazonaws.com/nodegroup", "karpenter.sh/nodepool")
_OBJECT_NAME = re.compile(r"[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*")
_SLURM_NAME = re.compile(r"[\w.-]+", re.ASCII)


class KueueObjects(NamedTuple):
    """Manifests, and a warning for each flavor that selects more nodes than those of its depth."""

    objects: list[Json]
    findings: list[Finding]


class Metrics(NamedTuple):
    """The kube-state-metrics flag that exports the labels, and a query that uses them."""

    allowlist: str
    query: str


def kueue_objects(tree: Tree) -> KueueObjects:
    """A Topology and a ResourceFlavor for each depth: Kueue ignores a node that lacks a level."""
    by_depth = _by_depth(tree)
    objects, findings = [], []
    for depth, nodes in by_depth.items():
        name = f"ec2-{depth}-layers"
        deeper = [node for other, more in by_depth.items() if other > depth for node in more]
        selector = _telling_label(nodes, deeper) or {"kubernetes.io/os": "linux"}
        if any(selector.items() <= node.labels.items() for node in deeper):
            message = "the flavor also selects nodes with more layers"
            fix = "Give the nodes of this depth a label of their own, and put it in nodeLabels"
            findings.append(checks.FLAVOR_OVERLAP.warn(name, message, fix))
        keys = [*map(layer_key, range(1, depth + 1)), HOSTNAME]
        objects += [
            _object(_KUEUE, "Topology", name, levels=[{"nodeLabel": key} for key in keys]),
            _object(_KUEUE, "ResourceFlavor", name, nodeLabels=selector, topologyName=name),
        ]
    return KueueObjects(objects, findings)


def volcano_objects(tree: Tree) -> list[Json]:
    """A HyperNode for each switch. Volcano counts tiers from the bottom, and EC2 from the top."""
    _require_sound(tree, (each.name for each in tree.switches), _OBJECT_NAME, "a HyperNode")
    deepest = max(_by_depth(tree))

    def members(kind: str, names: Iterable[str]) -> list[Json]:
        return [{"type": kind, "selector": {"exactMatch": {"name": name}}} for name in names]

    return [
        _object(
            "topology.volcano.sh/v1alpha1",
            "HyperNode",
            switch.name,
            tier=deepest - switch.layer + 1,
            tierName=f"layer-{switch.layer}",
            members=members("HyperNode", (each.name for each in switch.children))
            + members("Node", (each.name for each in switch.nodes)),
        )
        for switch in tree.switches
    ]


def slurm_conf(tree: Tree) -> str:
    """A `topology.conf` for Slurm's tree plugin, with a common root if the tree has several."""
    hosts = [node.name for nodes in _by_depth(tree).values() for node in nodes]
    _require_sound(tree, [*(each.name for each in tree.switches), *hosts], _SLURM_NAME, "Slurm")
    tops = [each.name for each in tree.switches if each.layer == 1]
    lines = [f"SwitchName=root Switches={','.join(tops)}"] if len(tops) > 1 else []
    for switch in tree.switches:
        below, leaf = [each.name for each in switch.children], switch.name
        if below and switch.nodes:
            # In Slurm a switch has either nodes or switches below it, never both.
            below.append(leaf := f"{switch.name}-nodes")
        if below:
            lines.append(f"SwitchName={switch.name} Switches={','.join(below)}")
        if switch.nodes:
            lines.append(f"SwitchName={leaf} Nodes={','.join(n.name for n in switch.nodes)}")
    return "\n".join(lines) + "\n"


def metrics(tree: Tree, *, metric: str | None = None, layer: int | None = None) -> Metrics:
    """Sum `metric`, a PromQL expression with a `node` label, by the switches of one layer.

    By default, each node's GPUs are summed at the lowest layer that every labelled node has.
    """
    depths = _by_depth(tree)
    layer = min(depths) if layer is None else layer
    if not 1 <= layer <= max(depths):
        raise KubeguidesError(f"no node has layer {layer}. Choose from 1 to {max(depths)}")
    # Four layers at least, so that the flag still serves when a deeper instance type joins.
    keys = [*map(layer_key, range(1, max(4, *depths) + 1)), ZONE_ID]
    label = "label_" + re.sub(r"\W", "_", layer_key(layer))
    return Metrics(
        f"--metric-labels-allowlist=nodes=[{','.join(keys)}]",
        f"sum by ({label}) (\n"
        f"  ({metric or _GPUS})\n"
        f"  * on (node) group_left ({label})\n"
        f'  topk by (node) (1, kube_node_labels{{{label}!=""}})\n'
        ")",
    )


def _by_depth(tree: Tree) -> dict[int, list[Node]]:
    tree.require_labels()
    found: dict[int, list[Node]] = defaultdict(list)
    for path, nodes in tree.attached.items():
        found[len(path)] += nodes
    return dict(sorted(found.items()))


def _telling_label(nodes: Sequence[Node], others: Sequence[Node]) -> dict[str, str] | None:
    """A label of a node pool that all of the nodes have, and none of the others."""
    for key in _FLAVOR_KEYS:
        value = nodes[0].labels.get(key)
        shared = value and all(node.labels.get(key) == value for node in nodes)
        if value and shared and all(node.labels.get(key) != value for node in others):
            return {key: value}
    return None


def _require_sound(tree: Tree, names: Iterable[str], valid: re.Pattern[str], reader: str) -> None:
    for each in tree.conflicts[:1]:
        raise KubeguidesError(f"the switch {each.subject!r} is {each.message}. {each.fix}")
    for name in names:
        if not valid.fullmatch(name):
            raise KubeguidesError(
                f"{name!r} is not a valid name for {reader}. Check the node's name and labels"
            )


def _object(api_version: str, kind: str, name: str, **spec: object) -> Json:
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec}
