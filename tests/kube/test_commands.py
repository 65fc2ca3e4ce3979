"""Every command that reads a dump copes with missing fields, and keeps names as text."""

import copy
import json
import re

import pytest
from typer.testing import CliRunner

from kubeguides.cli import app
from kubeguides.errors import KubeguidesError
from tests.benchmarks import objects
from tests.benchmarks.jobs import JOBS

NODES = [objects.node(0), objects.node(1)]
WORKLOADS = [*objects.tenant(0), *objects.workload(10), *objects.workload(11)]


def answer(job, items, *more):
    """What the command prints. Any error but a `KubeguidesError` fails the test."""
    words = f"{job.name} {job.options.format(pods=1)} -f -".split()
    result = CliRunner().invoke(app, [*words, *more], input=json.dumps(items))
    if isinstance(result.exception, KubeguidesError):
        return f"error: {result.exception}"
    assert result.exception is None or isinstance(result.exception, SystemExit), repr(result)
    return result.output


def without(items, number, field, inner, *, null):
    changed = copy.deepcopy(items)
    holder, key = (changed[number][field], inner) if inner else (changed[number], field)
    if null:
        holder[key] = None
    else:
        del holder[key]
    return changed


def needed(job):
    return NODES * ("nodes" in job.reads) + WORKLOADS * ("pods" in job.reads)


@pytest.mark.parametrize("job", JOBS.values(), ids=JOBS)
def test_a_null_field_is_the_same_as_a_missing_one(job):
    items = needed(job)
    assert not answer(job, items).startswith("error")
    for number, item in list(enumerate(items))[1:5]:
        for field in sorted(item.keys() - {"apiVersion", "kind"}):
            for inner in [None, *item[field].keys() & {"labels", "allocatable", "hard", "domain"}]:
                missing, null = (without(items, number, field, inner, null=n) for n in (0, 1))
                assert answer(job, missing) == answer(job, null), (item["kind"], field, inner)


@pytest.mark.parametrize("job", JOBS.values(), ids=JOBS)
def test_no_name_can_move_the_cursor_or_forge_a_line(job):
    hostile = r"\\u001b[2J\\nforged"
    text = re.sub(
        r'"(ip-10-0-0|nn-|team-|vm-|app-|budget)', rf'"{hostile}\1', json.dumps(needed(job))
    )
    printed = answer(job, json.loads(text))
    assert "\x1b" not in printed
    assert "\nforged" not in printed
