"""Results as Markdown, for the terminal and for the benchmarks page."""

import os
import platform
import re
from datetime import date
from itertools import groupby
from pathlib import Path

from kubeguides.guides.macros.blocks import markdown_table
from tests.benchmarks.dumps import SIZES
from tests.benchmarks.measure import ABOUT_TENFOLD, Growth, Row


def section(description, rows):
    """A group's heading, method and tables. `description` is its module's docstring."""
    title, _, method = description.strip().partition("\n")
    tables = [_table(shape, list(alike)) for shape, alike in groupby(rows, type)]
    machine = f"Measured on {date.today()}: {_hardware()}."
    return "\n\n".join(filter(None, [f"## {title.rstrip('.')}", method.strip(), *tables, machine]))


def with_section(page, name, text):
    """The page with one group's section replaced, or added at the end."""
    opening, closing = f"<!-- {name}: written by make bench -->", f"<!-- end of {name} -->"
    before, found, rest = page.partition(opening)
    after = rest.partition(closing)[2] if found else "\n"
    return f"{before.rstrip()}\n\n{opening}\n\n{text}\n\n{closing}{after}"


def _table(shape, rows):
    if shape is Growth:
        sizes = [f"{size:,} nodes" for size in SIZES]
        header = ["Work", *sizes, f"Steepest step (target: {ABOUT_TENFOLD})"]
        lines = [[r.work, *map(_run, r.runs), f"{r.steepest:.1f} times{_missed(r)}"] for r in rows]
    else:
        header = ["Work", "Ours", "Beside", "Theirs", "Result", "Target"]
        lines = [_compared(row) for row in rows]
    return markdown_table(header, lines).strip()


def _compared(row: Row):
    ratio = _ratio(row.ours.seconds / row.theirs.seconds) if row.ours and row.theirs else ""
    targets = [
        row.at_most and ("faster" if row.at_most == 1 else _ratio(row.at_most).replace(".0", "")),
        row.megabytes_under and f"under {row.megabytes_under:,.0f} MB",
    ]
    result = "; ".join(filter(None, [ratio, row.note])) + _missed(row)
    target = ", ".join(filter(None, targets))
    return [row.work, _run(row.ours), row.beside, _run(row.theirs), result, target]


def _ratio(share):
    return f"{1 / share:.1f} times faster" if share < 1 else f"{share:.1f} times as long"


def _run(run):
    if not run:
        return "not run"
    seconds = f"{run.seconds:.{2 if run.seconds < 10 else 1}f} s"
    return f"{seconds}, {run.megabytes:,.0f} MB" if run.megabytes else seconds


def _missed(row):
    return ", **missed**" if row.met is False else ""


def _hardware():
    cpuinfo = Path("/proc/cpuinfo")
    model = cpuinfo.exists() and re.search(r"model name\s*: (.*)", cpuinfo.read_text())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return (
        f"{os.cpu_count()} cores of {model[1] if model else platform.machine()}, {memory:.0f} GiB, "
        f"{platform.system()}, Python {platform.python_version()}"
    )
