"""What the topology commands print."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from msgspec.structs import asdict, replace

from kubeguides.cli.options import Format
from kubeguides.cli.output import finding_lines, note, print_json
from kubeguides.findings import Finding
from kubeguides.kube import format_quantity
from kubeguides.kube.source import Json
from kubeguides.text import plural, printable, some, table, to_yaml
from kubeguides.topology import Change, Placement, Switch, Tree
from kubeguides.topology.exports import Metrics
from kubeguides.topology.placement import left_out_text

_ACCELERATORS = ("nvidia.com/gpu", "aws.amazon.com/neuron")
_ROWS_OF_CHANGES = 12


def changes(planned: Sequence[Change]) -> None:
    """The values that would be overwritten or removed. Labels that are only added risk nothing."""
    rows = [
        (each.node, key.rpartition("/")[2], old, each.labels[key] or "(removed)")
        for each in planned
        for key, old in each.before.items()
    ]
    if rows:
        print(table(["NODE", "LABEL", "IS", "SHOULD BE"], rows[:_ROWS_OF_CHANGES]))
        hidden = len(rows) - _ROWS_OF_CHANGES
        print(f"and {hidden} more; -o json lists them all\n" if hidden > 0 else "")


def node_findings(findings: Sequence[Finding], calls: int) -> None:
    """One entry for all the nodes of which the same is said."""
    alike = defaultdict(list)
    for each in findings:
        alike[replace(each, subject="")].append(each.subject)
    print(
        *finding_lines([replace(k, subject=some(v, limit=3)) for k, v in alike.items()]), sep="\n"
    )
    counts = Counter(each.status for each in findings)
    verdicts = ", ".join(f"{count} {status}" for status, count in counts.most_common())
    print(
        f"\n{plural(len(findings), 'node')} in {plural(calls, 'topology call')}: {verdicts}",
        flush=True,
    )


def tree(shown: Tree, resources: list[str], findings: list[Finding], output: Format) -> None:
    if not resources:
        rooms = [shown.room[node.name] for each in shown.switches for node in each.nodes]
        resources = [name for name in _ACCELERATORS if any(name in room for room in rooms)]
        resources += ["cpu", "memory"]
    totals = shown.totals(resources)
    tops = [each for each in shown.switches if each.layer == 1]

    def as_json(switch: Switch) -> Json:
        count, free = totals[switch.path]
        return {
            "name": switch.name,
            "layer": switch.layer,
            "node_count": count,
            "free": {name: format_quantity(value, name) for name, value in free.items()},
            "nodes": [node.name for node in switch.nodes],
            "switches": [as_json(each) for each in switch.children],
        }

    def rows(switch: Switch, branch: str, indent: str) -> Iterator[list[object]]:
        count, free = totals[switch.path]
        names = some([node.name for node in switch.nodes], limit=5)
        yield [branch + switch.name, count, *map(_rounded, free.items()), names]
        for child in switch.children:
            last = child is switch.children[-1]
            yield from rows(
                child, indent + ("└─ " if last else "├─ "), indent + ("   " if last else "│  ")
            )

    if output is Format.json:
        outside = {"unlabelled": shown.unlabelled, "incomplete": shown.incomplete}
        print_json({"switches": [*map(as_json, tops)], **outside, "findings": findings})
        return
    names = [f"FREE {name.rpartition('/')[2].upper()}" for name in resources]
    lines = [row for top in tops for row in rows(top, "", "")]
    nothing = "No node has layer labels. `kubeguides topology label` says why."
    print(table(["SWITCH", "NODES", *names, "ATTACHED"], lines) if lines else nothing, flush=True)
    notes(findings, unlabelled=shown.unlabelled)


def _rounded(amount: tuple[str, int]) -> str:
    """Whole units, rounded down; gibibytes for bytes."""
    name, value = amount
    if any(word in name for word in ("memory", "storage", "hugepages")):
        return f"{value // (1000 << 30)}Gi"
    return str(value // 1000)


def placement(chosen: Placement, output: Format) -> None:
    if output is Format.json:
        print_json(asdict(chosen) | {"hosts": chosen.hosts})
        return
    if not chosen.fits:
        print(*finding_lines(chosen.findings), sep="\n")
        return
    notes(chosen.findings)
    if chosen.left_out:
        note(printable(left_out_text(chosen.left_out)))
    counts = ", ".join(f"{n} at layer {k}" for k, n in enumerate(chosen.domains_per_layer, 1))
    rank, rows = 0, []
    for name, pods in chosen.nodes.items():
        ranks = f"{rank}-{rank + pods - 1}" if pods > 1 else rank
        rows.append((ranks, name, " ".join(chosen.paths[name])))
        rank += pods
    print(
        f"{plural(chosen.pods, 'pod')} on {plural(len(chosen.nodes), 'node')}. Switches: {counts}. "
        f"Room left under them: {plural(chosen.leftover, 'pod')}.",
        table(["RANK", "NODE", "SWITCHES"], rows),
        "\n" + to_yaml({"affinity": chosen.affinity}).rstrip(),
        sep="\n",
    )


def manifests(objects: list[Json], output: Format) -> None:
    if output is Format.json:
        print_json({"apiVersion": "v1", "kind": "List", "items": objects})
    else:
        print(to_yaml(*objects), end="", flush=True)


def slurm(conf: str, output: Format) -> None:
    if output is Format.json:
        print_json({"topology.conf": conf})
    else:
        print(conf, end="", flush=True)


def metrics(made: Metrics, output: Format) -> None:
    if output is Format.json:
        print_json(made._asdict())
    else:
        print(f"# For kube-state-metrics:\n{made.allowlist}\n\n# PromQL:\n{made.query}", flush=True)


def notes(findings: Sequence[Finding], *, unlabelled: Sequence[str] = ()) -> None:
    """What qualifies a result, on stderr, so that the result can be piped."""
    if unlabelled:
        note(f"Left out, with no layer labels: {printable(some(unlabelled))}")
    for line in finding_lines(findings):
        note(line)
