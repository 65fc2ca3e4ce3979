"""The tables of `kubeguides cpu recommend`."""

from collections.abc import Sequence

from kubeguides.cli.output import print_findings, styled
from kubeguides.cpu import Advice, Pool, UpstreamModel
from kubeguides.text import plural, printable, table


def print_advice(advice: Advice) -> None:
    print(f"Default for the cluster: {styled(printable(advice.default or 'none'), bold=True)}")
    for pool in advice.pools:
        print()
        _print_pool(pool)
    if advice.findings:
        print()
        print_findings(advice.findings)


def print_upstream(ranked: Sequence[UpstreamModel]) -> None:
    rows = [(m.name, f"{m.score:.2f}", m.benchmark, m.nodes, m.cpu, m.memory) for m in ranked]
    print(table(["NAME", "SCORE", "BENCHMARK", "NODES", "CPU", "MEMORY"], rows))


def _print_pool(pool: Pool) -> None:
    title = f"{pool.vendor or ''} {pool.arch}, {plural(pool.nodes, 'node')}".strip()
    if pool.arch == "arm64":
        print(printable(f"{title}: VMs always use host-passthrough, and ignore the default"))
        return
    print(printable(f"{title}. Recommended: {pool.recommended or 'none'}"))
    if not pool.candidates:
        return
    rows = [
        (
            each.name,
            each.level,
            f"{each.nodes}/{pool.nodes}",
            f"{each.score:.1f}",
            " + ".join(f"{part:4.1f}" for part in each.parts.values()),
        )
        for each in pool.candidates
    ]
    header = ["CANDIDATE", "LEVEL", "NODES", "SCORE", "BENCHMARK + CPU + MEMORY + NODES"]
    heading, *lines = table(header, rows).splitlines()
    print(f"\n{heading}")
    for line, each in zip(lines, pool.candidates, strict=True):
        print(f"{line}\n  {printable(each.price)}")
