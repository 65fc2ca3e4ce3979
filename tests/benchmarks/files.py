"""From JSON dumps

Each command reads a dump of 5,000 nodes, or of 50,000 pods and 10,000 VMs, beside a jq program
that does a simpler part of the same job.
"""

import json

from tests.benchmarks import jobs
from tests.benchmarks.dumps import SIZES, dump, megabytes
from tests.benchmarks.jobs import JOBS
from tests.benchmarks.measure import Row, measure


def rows():
    size = SIZES[-1]
    nodes, pods = dump("nodes", size), dump("pods", size)

    def ours(name, path):
        return f"`{name}`, {megabytes(path)}", JOBS[name].run(size, "-f", path)

    work, run = ours("cpu recommend", nodes)
    jq = measure("jq", jobs.COUNT_LABELS, nodes)
    jobs.check_recommendation(run, jq, size)
    yield Row(work, run, "jq counting the labels", jq, 1 / 4, megabytes_under=jq.megabytes)

    jq = measure("jq", jobs.SUM_REQUESTS, pods)
    jobs.check_usage(JOBS["aaq usage"].run(size, "-f", pods, "--mode=VmiPodUsage", repeats=1), jq)
    for name in ("aaq usage", "aaq explain"):
        yield Row(*ours(name, pods), "jq summing the requests", jq, 1 / 2)

    jq = measure("jq", jobs.GROUP_BY_LEAF, nodes)
    work, run = ours("topology show", nodes)
    assert all(leaf in run.output for leaf in json.loads(jq.output))
    yield Row(work, run, "jq grouping by leaf", jq, 1 / 2)

    work, run = ours("topology place", nodes)
    jobs.check_placement(run, size)
    yield Row(f"{work}, 1,000 pods", run, "jq grouping by leaf", jq, 1 / 2)
    yield Row(f"{work}, 1,000 pods", run, "`jq length`", measure("jq", "length", nodes), 1)
