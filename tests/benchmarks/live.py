"""Time commands against an embedded lab that grows through the sizes."""

import shlex
from datetime import timedelta
from itertools import pairwise

from kubeguides.waiting import wait_for
from tests.benchmarks.dumps import SIZES
from tests.benchmarks.jobs import JOBS
from tests.benchmarks.measure import Growth, measure, shell

BESIDE = "kubectl piped to jq"


def growths(lab, add, names):
    """By name, the growth of each command and of its Python call.

    `add(cluster, stop, start)` creates what a size adds.
    """
    cluster, options = lab.cluster(), {"env": lab.environment(), "repeats": 2}
    found = {name: (Growth(f"`{name}`", []), Growth("in Python", [])) for name in names}
    for start, size in pairwise((0, *SIZES)):
        add(cluster, size, start)
        _settle(cluster)
        for name, (command, call) in found.items():
            command.runs.append(JOBS[name].run(size, **options))
            call.runs.append(JOBS[name].run_in_python(size, "kube.connect()", **options))
    return found


def piped(lab, resource, program):
    script = f"kubectl get {resource} -o json | jq {shlex.quote(program)}"
    return measure(*shell(script), env=lab.environment())


def unsaved(each):
    """The object without the fields that the server fills in."""
    for key in ("uid", "resourceVersion", "creationTimestamp"):
        del each["metadata"][key]
    return each


def _settle(cluster):
    """Wait for a second in which the controllers write nothing."""
    versions = [None]

    def quiet():
        versions.append(cluster.fetch("/api/v1/limitranges")["metadata"]["resourceVersion"])
        return versions[-1] == versions[-2]

    wait_for("a quiet lab", quiet, timeout=timedelta(minutes=5), interval=timedelta(seconds=1))
