import pytest

from kubeguides.cpu import check_drain
from kubeguides.errors import KubeguidesError
from tests.cpu.clusters import cluster, kubevirt, launcher, node, verdicts, vmi

MIGRATE = kubevirt(evictionStrategy="LiveMigrate")
TAINT = {"key": "gpu", "effect": "NoSchedule"}
TERM = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": "db"}}}
RULE = {"requiredDuringSchedulingIgnoredDuringExecution": [TERM]}


def drain(*objects, settings=(MIGRATE,), target=None, pod=None, **guest):
    """Drain `source`, which runs the VM `db`, in a cluster with one other node."""
    both = [node("source", "ivy"), node("target", "ivy", **(target or {}))]
    db = [vmi("db", "source", **guest), launcher("db", "source", app="db", **(pod or {}))]
    return check_drain(cluster(*both, *db, *settings, *objects), "source")


@pytest.mark.parametrize(
    ("options", "verdict"),
    [
        ({}, ("ok", "drain")),
        ({"migratable": False}, ("fail", "not-migratable")),
        (
            {"migratable": False, "evictionStrategy": "LiveMigrateIfPossible"},
            ("warn", "not-migratable"),
        ),
        ({"migratable": False, "evictionStrategy": "None"}, ("warn", "eviction")),
        ({"evictionStrategy": "External"}, ("unknown", "eviction")),
        ({"settings": [kubevirt()]}, ("warn", "eviction")),
        ({"settings": []}, ("unknown", "eviction")),
        ({"settings": [], "evictionStrategy": "LiveMigrate"}, ("ok", "drain")),
        ({"status": {"conditions": None}}, ("unknown", "not-migratable")),
        ({"pod": {"phase": "Succeeded"}}, ("unknown", "drain")),
        ({"model": "Haswell", "evictionStrategy": "LiveMigrateIfPossible"}, ("fail", "no-target")),
        ({"target": {"taints": [TAINT]}, "tolerations": [{"key": "gpu"}]}, ("ok", "drain")),
        ({"pod": {"nodeSelector": {"kubernetes.io/hostname": "source"}}}, ("ok", "drain")),
    ],
)
def test_verdicts(options, verdict):
    assert verdicts(drain(**options)) == [verdict]


@pytest.mark.parametrize(
    ("objects", "options", "reason"),
    [
        ([], {"target": {"unschedulable": True}}, "is cordoned"),
        ([], {"target": {"taints": [TAINT]}}, "has the taint gpu"),
        ([], {"nodeSelector": {"rack": "a"}}, "lacks the label rack=a"),
        ([], {"pod": {"nodeSelector": {"cpumanager": "true"}}}, "lacks the label cpumanager"),
        (
            [
                kubevirt(
                    evictionStrategy="LiveMigrate",
                    developerConfiguration={"nodeSelectors": {"virt": "yes"}},
                )
            ],
            {"settings": []},
            "lacks the label virt=yes",
        ),
        ([launcher("big", "target", memory="31Gi")], {}, "has too little memory free"),
        (
            [launcher("twin", "target", app="db")],
            {"affinity": {"podAntiAffinity": RULE}},
            "is ruled out",
        ),
        ([launcher("shy", "target", affinity={"podAntiAffinity": RULE})], {}, "is ruled out"),
        ([], {"affinity": {"podAffinity": RULE}}, "is ruled out"),
    ],
)
def test_what_blocks_a_drain(objects, options, reason):
    (finding,) = drain(*objects, **options)
    assert (finding.status, finding.id) == ("fail", "cpu.drain")
    assert f"target: {reason}" in finding.message


def test_the_vms_of_the_node_compete_for_room():
    second = [vmi("web", "source"), launcher("web", "source", memory="20Gi")]
    assert [each.status for each in drain(*second, pod={"memory": "20Gi"})] == ["ok", "fail"]


def test_the_vm_with_fewest_targets_gets_room_first():
    guests = [vmi("any", "haswell-1", "Nehalem"), vmi("picky", "haswell-1", "Haswell-noTSX")]
    pods = [launcher(name, "haswell-1", memory="20Gi") for name in ("any", "picky")]
    findings = check_drain(cluster(MIGRATE, *guests, *pods, haswell=2, sandy=1), "haswell-1")
    assert [each.status for each in findings] == ["ok", "ok"]


def test_passthrough_to_lesser_hardware_is_not_called_fine():
    db = [vmi("db", "newer-1", "host-passthrough"), launcher("db", "newer-1")]
    findings = check_drain(cluster(MIGRATE, *db, newer=1, ivy=1), "newer-1")
    assert verdicts(findings) == [("unknown", "unchecked-cpu")]


def test_an_empty_node_and_a_misspelt_one():
    source = cluster(vmi("db", "ivy-1"), ivy=2)
    assert [(f.status, f.message) for f in check_drain(source, "ivy-2")] == [("ok", "runs no VM")]
    with pytest.raises(KubeguidesError, match="has no node ivy-3"):
        check_drain(source, "ivy-3")


def test_a_vm_known_only_by_its_pod_is_not_overlooked():
    source = cluster(vmi("web", "ivy-2"), launcher("db", "ivy-1"), ivy=2)
    (finding,) = check_drain(source, "ivy-1")
    assert (finding.status, finding.subject) == ("unknown", "vms/db")


def test_room_is_unknown_on_a_node_whose_pods_are_missing():
    (finding,) = drain(vmi("web", "target"))
    assert (finding.status, finding.id) == ("unknown", "cpu.drain")
    assert "pod on target is not in the input" in finding.message
    assert verdicts(drain(vmi("web", "target"), node("vacant", "ivy"))) == [("ok", "drain")]
