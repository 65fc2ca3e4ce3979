"""Choose the nodes for a job, under as few switches as there can be."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

from msgspec import Struct, structs

from kubeguides.errors import KubeguidesError
from kubeguides.findings import Finding
from kubeguides.kube.scheduling import demand, how_many_fit, obstacle
from kubeguides.kube.source import Json
from kubeguides.text import plural, some
from kubeguides.topology import checks
from kubeguides.topology.affinity import node_affinity
from kubeguides.topology.layers import INSTANCE_TYPE, ZONE, ZONE_ID, Path, switches_per_layer
from kubeguides.topology.search import fewest_switches
from kubeguides.topology.tree import Tree
from kubeguides.topology.workloads import Workload

_Pool = tuple[tuple[str, str], ...]
"""The labels that all of a job's nodes have to share."""
_Slots = dict[Path, dict[str, int]]
"""By path and node name, how many of the pods fit."""
_UNLABELLED = "has room but lacks layer labels"


class Placement(Struct, frozen=True, kw_only=True):
    """Where a job should go. If it does not fit, `nodes` is empty and a finding says why."""

    pods: int
    fits: bool
    capacity: int
    """The largest number of these pods that would fit."""
    nodes: dict[str, int] = {}
    """Node name to number of pods, in rank order: the nodes of each switch stand together."""
    domains_per_layer: list[int] = []
    """How many switches are used at layer 1, at layer 2, and so on."""
    leftover: int = 0
    """The room for more such pods that remains on the chosen switches."""
    paths: dict[str, Path] = {}
    """The switches above each of the nodes."""
    pool: dict[str, str] = {}
    """The zone and instance type labels that the nodes share."""
    affinity: Json = {}
    """The pod's `affinity`, with the node affinity that holds it to the chosen switches."""
    left_out: dict[str, int] = {}
    """Why nodes could not be used, and how many for each reason."""
    findings: list[Finding] = []

    @property
    def hosts(self) -> list[str]:
        """One node name for each rank."""
        return [name for name, pods in self.nodes.items() for _ in range(pods)]


def place(
    tree: Tree,
    workload: Workload,
    *,
    any_zone: bool = False,
    any_type: bool = False,
    preferred: bool = False,
    pin: bool = False,
) -> Placement:
    """The nodes that use the fewest layer-1 switches, then the fewest at layer 2, and so on.

    Ties go to the choice that leaves the least room over, which keeps larger switches whole.

    Args:
        any_zone: Let the job span zones.
        any_type: Let the job mix instance types.
        preferred: Give a weighted node affinity in place of a required one.
        pin: Name the chosen nodes in the affinity, and not only their switches.
    """
    pods = workload.count
    if pods < 1:
        raise KubeguidesError(f"the job has {pods} pods. Pass --pods with 1 or more")
    tree.require_labels()
    if not any(tree.room.values()):
        raise KubeguidesError(
            "no node says what it can hold (status.allocatable). "
            "Dump whole objects: kubectl get nodes,pods -A -o json"
        )
    if tree.on_eks:
        workload = workload.tolerating_devices()
    pools, left_out = _pools(tree, workload, any_zone=any_zone, any_type=any_type)
    sizes = {
        pool: {path: sum(nodes.values()) for path, nodes in slots.items()}
        for pool, slots in sorted(pools.items())
    }
    totals = {pool: sum(each.values()) for pool, each in sizes.items()}
    capacity = max(totals.values(), default=0)
    # A doubt about the labels does not make the answer a failure.
    findings = [structs.replace(each, status="warn") for each in tree.findings()]
    if workload.unchecked:
        message = f"not taken into account: {', '.join(workload.unchecked)}"
        fix = "Check that the chosen nodes meet these rules, or narrow the nodes with -l"
        findings.append(checks.UNCHECKED_RULE.warn("pod template", message, fix))
    if capacity < pods:
        findings.append(_no_fit(pods, totals.values(), left_out))
        return Placement(
            pods=pods, fits=False, capacity=capacity, left_out=left_out, findings=findings
        )

    if count := left_out.get(_UNLABELLED):
        message = "left out for lack of layer labels, so a tighter placement may exist"
        fix = "Find out why: kubeguides topology label"
        findings.append(checks.MISSING.warn(f"{plural(count, 'node')} with room", message, fix))
    choices = []
    for pool, size in sizes.items():
        if totals[pool] >= pods:
            paths = fewest_switches(size, pods)
            choices.append((switches_per_layer(paths), sum(size[p] for p in paths), pool, paths))
    counts, held, pool, paths = min(choices)
    taken = _fill({name: n for path in paths for name, n in pools[pool][path].items()}, pods)
    ranked = {name: path for path in paths for name in pools[pool][path] if name in taken}
    pinned = [node for node in tree.nodes if node.name in taken] if pin else []
    return Placement(
        pods=pods,
        fits=True,
        capacity=capacity,
        nodes={name: taken[name] for name in ranked},
        domains_per_layer=counts,
        leftover=held - pods,
        paths=ranked,
        pool=dict(pool),
        affinity=node_affinity(
            tree, paths, dict(pool), pinned, workload.affinity, preferred=preferred
        ),
        left_out=left_out,
        findings=findings,
    )


def _pools(
    tree: Tree, workload: Workload, *, any_zone: bool, any_type: bool
) -> tuple[dict[_Pool, _Slots], dict[str, int]]:
    wanted, spec = demand(workload.pod), workload.pod.spec
    named = any(ZONE in node.labels for nodes in tree.attached.values() for node in nodes)
    keys = [] if any_zone else [ZONE if named else ZONE_ID]
    keys += [] if any_type else [INSTANCE_TYPE]
    pools: dict[_Pool, _Slots] = defaultdict(lambda: defaultdict(dict))
    left_out: Counter[str] = Counter()
    needed = [name for name, size in wanted.items() if size > 0 and name != "pods"]
    paths = {node.metadata.name: path for path, nodes in tree.attached.items() for node in nodes}
    for node in tree.nodes:
        name, labels = node.metadata.name, node.metadata.labels
        room = tree.room[name]
        fit = how_many_fit(wanted, room)
        # A node without the device is of no use, whatever its taints and labels.
        if not fit and (absent := [r for r in needed if r not in room]):
            left_out[f"has no {absent[0]}"] += 1
        elif reason := obstacle(spec, node):
            left_out[reason] += 1
        elif not fit:
            short = next((r for r in needed if room[r] < wanted[r]), "pods")
            left_out[f"has too little free {short}"] += 1
        elif name not in paths:
            left_out[_UNLABELLED] += 1
        else:
            pool = tuple([(key, labels[key]) for key in keys if key in labels])
            pools[pool][paths[name]][name] = min(fit, workload.per_node or fit)
    return pools, dict(left_out.most_common())


def _fill(slots: Mapping[str, int], pods: int) -> dict[str, int]:
    """Use the fewest nodes: the roomiest first, and last the smallest that holds the rest."""
    order = sorted(slots, key=lambda name: -slots[name])
    taken = {}
    for position, name in enumerate(order):
        if slots[name] >= pods:
            last = min((n for n in order[position:] if slots[n] >= pods), key=slots.__getitem__)
            taken[last] = pods
            break
        taken[name] = slots[name]
        pods -= slots[name]
    return taken


def left_out_text(left_out: Mapping[str, int]) -> str:
    return f"Nodes left out: {some(f'{why} ({count})' for why, count in left_out.items())}"


def _no_fit(pods: int, totals: Iterable[int], left_out: Mapping[str, int]) -> Finding:
    *others, most = sorted(totals) or [0]
    message = f"only {most} of {plural(pods, 'pod')} would fit"
    if others:
        message += f" in one zone and instance type ({most + sum(others)} across them)"
    if left_out:
        message += f". {left_out_text(left_out)}"
    fix = "Free or launch nodes, or ask for fewer pods"
    if most + sum(others) >= pods:
        fix += "; --any-zone and --any-type let the job mix"
    if any("taint" in why for why in left_out):
        fix += "; for a taint, give --tolerate KEY or a --template that tolerates it"
    if _UNLABELLED in left_out:
        fix += "; `kubeguides topology label` says why labels are missing"
    return checks.DOES_NOT_FIT.fail("job", message, fix)
