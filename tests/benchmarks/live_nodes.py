"""Nodes in a live cluster

The same 5,000 nodes in an embedded lab, which shares the machine with what is timed.
"""

from contextlib import closing
from itertools import chain

from kubeguides.lab import Settings, start_lab
from kubeguides.lab.nodes import add_nodes
from tests.benchmarks import jobs, live, objects
from tests.benchmarks.dumps import SIZES
from tests.benchmarks.measure import Row

NAMES = ["cpu recommend", "cpu patch", "topology show", "topology place", "topology export"]


def rows():
    with closing(start_lab(Settings(scenario="empty"))) as lab:
        growths = live.growths(lab, _add, NAMES)
        jq = live.piped(lab, "nodes", jobs.COUNT_LABELS)
    recommend, place = (growths[name][0].runs[-1] for name in ("cpu recommend", "topology place"))
    jobs.check_recommendation(recommend, jq, SIZES[-1])
    jobs.check_placement(place, SIZES[-1])
    yield Row("`cpu recommend`", recommend, live.BESIDE, jq, 1 / 8, megabytes_under=150)
    yield from chain(*growths.values())


def _add(cluster, stop, start):
    add_nodes(cluster, map(live.unsaved, objects.nodes(stop, start)))
