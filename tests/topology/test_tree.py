import json

import pytest

from kubeguides.guides.macros import topology as figures
from kubeguides.kube import Files
from kubeguides.topology import read_tree
from tests.topology.fleet import GPU, MIXED, node, pod, topology


def test_free_capacity_adds_up_the_tree_less_pods_and_cordoned_nodes():
    dump = [*MIXED, node("f", "t2/m2/l3", unschedulable=True), pod("c", 3), pod("e", 99)]
    shown = json.loads(topology("show", "-o", "json", dump=dump).stdout)
    tops = {each["name"]: (each["node_count"], each["free"][GPU]) for each in shown["switches"]}
    assert tops == {"t1": (4, "29"), "t2": (2, "0")}
    assert shown["unlabelled"] == ["plain"]


def test_the_table_draws_the_branches():
    lines = topology("show", "--resources", GPU, dump=MIXED).stdout.splitlines()
    assert [" ".join(line.split()) for line in lines[1:7]] == [
        "t1 4 32",
        "└─ m1 4 32",
        "├─ l1 3 24 a",
        "│ ├─ x1 1 8 c",
        "│ └─ x2 1 8 d",
        "└─ l2 1 8 b",
    ]


@pytest.mark.parametrize(
    ("paths", "subject", "message"),
    [
        (["t/m/x", "t/n/x"], "x", "seen under more than one parent: m, n"),
        (["t/m/x", "u/m/x"], "m", "seen under more than one parent: t, u"),
        (["t/m/x", "t/x/y"], "x", "seen at more than one layer: 2, 3"),
    ],
)
def test_a_switch_in_two_places_fails_once(paths, subject, message):
    dump = [*(node(f"n{n}", path) for n, path in enumerate(paths)), pod("n0", 1)]
    result = topology("show", "-o", "json", dump=dump)
    (finding,) = json.loads(result.stdout)["findings"]
    assert (finding["subject"], finding["message"], result.exit_code) == (subject, message, 1)


def test_a_node_with_a_gap_or_no_leaf_is_left_out_and_one_shallower_than_its_type_is_doubted():
    paths = {"four": "t/m/y/z", "three": "t/m/x", "gap": "t//x", "short": "t/m"}
    tree = read_tree(Files([node(*each) for each in paths.items()]), with_pods=False)
    assert tree.incomplete == ["gap", "short"]
    assert {(each.id, each.subject) for each in tree.findings()} == {
        ("topology.incomplete", "gap, short"),
        ("topology.incomplete", "three"),
    }


def test_a_label_value_cannot_write_to_the_terminal():
    assert "\x1b" not in topology("show", dump=[node("a", "t/\x1b[2J"), node("\x1b[2J")]).output


def test_the_guides_figures_follow_its_records():
    assert figures.tree().count("<rect") == 9 + 17
    assert "8 pods under 6 of" in figures.job()
    assert "8 pods under 2 of" in figures.job("placed")
