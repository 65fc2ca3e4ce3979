"""The formula of HCO pull request 3944, against scores worked out apart from this package."""

import pytest

from kubeguides.cpu import rank_as_upstream, recommend
from kubeguides.cpu.rules import PASSMARK
from tests.cpu.clusters import cluster, listing, node

HASWELLS = ["Haswell-noTSX", "Haswell-noTSX-IBRS", "Haswell-v2", "Haswell-v4"]


@pytest.mark.parametrize(
    ("counts", "first", "score", "nodes", "safe_default"),
    [
        ({"ivy": 3, "newer": 1}, ["IvyBridge", "IvyBridge-IBRS"], 55.82, 4, "IvyBridge-IBRS"),
        ({"haswell": 6, "genoa": 1}, ["EPYC-Genoa"], 57.14, 1, None),
        ({"cascade": 2, "haswell": 1}, ["Haswell-noTSX"], 56.55, 3, "Haswell-noTSX-IBRS"),
        ({"cascade": 2, "haswell": 1, "plain": 3}, ["Cascadelake-Server"], 36.67, 2, HASWELLS[1]),
        ({"haswell": 3}, HASWELLS, 56.55, 3, "Haswell-noTSX-IBRS"),
        ({"cascade": 3, "rome": 3}, ["EPYC-Rome"], 56.82, 3, None),
        ({"z16": 2, "z14": 2}, ["max", "qemu", "z114", "z114-base"], 50, 4, "z14.2"),
    ],
)
def test_worked_cases(counts, first, score, nodes, safe_default):
    ranked = rank_as_upstream(cluster(**counts))
    assert len(ranked) == 4
    assert [(m.name, m.score, m.nodes) for m in ranked[: len(first)]] == [
        (name, score, nodes) for name in first
    ]
    assert recommend(cluster(**counts)).default == safe_default


def test_sums_capacity_and_counts_only_labels_that_are_true():
    big = node("big", "sandy", capacity={"cpu": "31500m", "memory": "96Gi"})
    big["status"] = big["status"] | {"allocatable": {"cpu": "1"}}
    off = listing("off", "SandyBridge")
    off["metadata"]["labels"]["cpu-model.node.kubevirt.io/SandyBridge"] = "false"
    best = rank_as_upstream(cluster(big, off, sandy=1))[0]
    assert (best.name, best.benchmark, best.nodes) == ("SandyBridge", 5600, 2)
    assert (best.cpu, best.memory) == ("39500m", "128Gi")


def test_a_name_outside_the_table_gets_no_figure():
    assert len(PASSMARK) == 111
    ranked = rank_as_upstream(cluster(listing("a", "GraniteRapids", "Penryn")))
    assert [(each.name, each.benchmark) for each in ranked] == [
        ("Penryn", 2400),
        ("GraniteRapids", 0),
    ]
