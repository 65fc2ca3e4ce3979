"""The node affinity that holds a job's pods to the chosen switches."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from kubeguides.kube.objects import Node, Requirement
from kubeguides.kube.selectors import parse_selector
from kubeguides.kube.source import Json
from kubeguides.topology.layers import HOSTNAME, Path, layer_key
from kubeguides.topology.tree import Tree

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


def node_affinity(
    tree: Tree,
    paths: Sequence[Path],
    labels: Mapping[str, str],
    pinned: Sequence[Node],
    own: Json,
    *,
    preferred: bool,
) -> Json:
    """The pod's `own` affinity, narrowed to the nodes that attach at these paths.

    They must also have these `labels`, match the selector that the tree was read with, and be
    among the `pinned` nodes if there are any.
    """
    shared = [_one_of(key, [value]) for key, value in labels.items()]
    shared += map(_expression, parse_selector(tree.selector or "").match_expressions)
    hosts = [node.labels.get(HOSTNAME, node.name) for node in pinned]
    pin = [_one_of(HOSTNAME, hosts)] if hosts else []
    rules = dict(own.get("nodeAffinity") or {})
    if preferred:
        rules[_PREFERRED] = [*rules.get(_PREFERRED, []), *_weighted(paths, shared, pin)]
    else:
        shared += pin
        # Terms are alternatives, so each of the pod's own has to be narrowed by each new one.
        mine = [*filter(None, rules.get(_REQUIRED, {}).get("nodeSelectorTerms", []))] or [{}]
        rules[_REQUIRED] = {
            "nodeSelectorTerms": [
                term | {"matchExpressions": [*term.get("matchExpressions", []), *more, *shared]}
                for more in _alternatives(tree, paths)
                for term in mine
            ]
        }
    return own | {"nodeAffinity": rules}


def _alternatives(tree: Tree, paths: Sequence[Path]) -> Iterable[list[Json]]:
    """Each depth's switches by name; with their parents too, if a name alone is ambiguous."""
    groups: dict[tuple[int, Path], list[Path]] = defaultdict(list)
    for path in paths:
        groups[len(path), path[:-1] if tree.conflicts else ()].append(path)
    with_switches_below = {switch.path for switch in tree.switches if switch.children}
    for (depth, parents), group in groups.items():
        above = [_one_of(layer_key(layer), [name]) for layer, name in enumerate(parents, 1)]
        expressions = [*above, _one_of(layer_key(depth), (path[-1] for path in group))]
        if with_switches_below.intersection(group):
            expressions.append({"key": layer_key(depth + 1), "operator": "DoesNotExist"})
        yield expressions


def _weighted(paths: Sequence[Path], shared: list[Json], pin: list[Json]) -> Iterable[Json]:
    """A term for each layer, the lowest heaviest, so that a pod that spills lands nearby."""
    depth = max(map(len, paths))
    for layer in range(1, depth + 1):
        names = (path[layer - 1] for path in paths if len(path) >= layer)
        expressions = [_one_of(layer_key(layer), names), *shared]
        weight = max(100 // 2 ** (depth - layer), 1)
        yield {"weight": weight, "preference": {"matchExpressions": expressions}}
    if pin:
        yield {"weight": 100, "preference": {"matchExpressions": pin}}


def _expression(each: Requirement) -> Json:
    return {"key": each.key, "operator": each.operator, "values": list(each.values)}


def _one_of(key: str, values: Iterable[str]) -> Json:
    return {"key": key, "operator": "In", "values": sorted(set(values))}
