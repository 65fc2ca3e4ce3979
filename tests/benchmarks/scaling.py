"""Growth, from dumps

Each command, and then its Python call in a script of its own, at three sizes. There are ten pods
and two VMs for each node; `topology place` places a pod on one node in five.
"""

from tests.benchmarks.dumps import SIZES, dump
from tests.benchmarks.jobs import JOBS
from tests.benchmarks.measure import Growth


def rows():
    for job in JOBS.values():
        commands, calls = [], []
        for size in SIZES:
            paths = [dump(each, size) for each in job.reads]
            commands.append(job.run(size, *(f"--filename={path}" for path in paths)))
            calls.append(job.run_in_python(size, "kube.read_files(*sys.argv[1:])", *paths))
        yield Growth(f"`{job.name}`", commands)
        yield Growth("in Python", calls)
