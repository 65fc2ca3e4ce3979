import pytest

from kubeguides.kube import Node, Pod, PodSpec
from kubeguides.kube.decoding import convert
from kubeguides.kube.scheduling import free_room, how_many_fit, is_schedulable, obstacle


def make(record, **fields):
    return convert(fields, record, origin="the test")


def affinity(*terms):
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}
    return {"affinity": {"nodeAffinity": required}}


def one_of(key, value, field="matchExpressions"):
    return {field: [{"key": key, "operator": "In", "values": [value]}]}


@pytest.mark.parametrize(
    ("effect", "toleration", "allowed"),
    [
        ("NoSchedule", None, False),
        ("NoExecute", None, False),
        ("PreferNoSchedule", None, True),
        ("NoSchedule", {"operator": "Exists"}, True),
        ("NoSchedule", {"key": "gpu", "operator": "Exists"}, True),
        ("NoSchedule", {"key": "gpu", "value": "yes"}, True),
        ("NoSchedule", {"key": "gpu", "value": "no"}, False),
        ("NoSchedule", {"key": "gpu"}, False),
        ("NoSchedule", {"key": "other", "operator": "Exists"}, False),
        ("NoExecute", {"key": "gpu", "operator": "Exists", "effect": "NoSchedule"}, False),
    ],
)
def test_taints_and_tolerations(effect, toleration, allowed):
    node = make(Node, spec={"taints": [{"key": "gpu", "value": "yes", "effect": effect}]})
    reason = obstacle(make(PodSpec, tolerations=[toleration]), node)
    assert reason == (None if allowed else "has the taint gpu")


@pytest.mark.parametrize(
    ("spec", "allowed"),
    [
        ({"nodeSelector": {"pool": "a"}}, True),
        ({"nodeSelector": {"pool": "b"}}, False),
        (affinity(one_of("pool", "b"), one_of("pool", "a")), True),
        (affinity(one_of("metadata.name", "n", "matchFields")), True),
        (affinity(one_of("pool", "a") | one_of("metadata.name", "m", "matchFields")), False),
        (affinity({}), False),
    ],
)
def test_selectors_and_node_affinity(spec, allowed):
    node = make(Node, metadata={"name": "n", "labels": {"pool": "a"}})
    assert (obstacle(make(PodSpec, **spec), node) is None) == allowed


def test_cordoned_and_unready_nodes():
    cordoned = make(Node, spec={"unschedulable": True})
    unready = make(Node, status={"conditions": [{"type": "Ready", "status": "Unknown"}]})
    assert [obstacle(PodSpec(), n) for n in (cordoned, unready)] == ["is cordoned", "is not ready"]
    assert [is_schedulable(n) for n in (cordoned, unready, Node())] == [False, False, True]
    assert obstacle(make(PodSpec, tolerations=[{"operator": "Exists"}]), cordoned) is None


def test_free_room_counts_bound_unfinished_pods():
    def pod(on, phase):
        containers = [{"resources": {"requests": {"cpu": "1500m"}}}]
        return make(Pod, spec={"nodeName": on, "containers": containers}, status={"phase": phase})

    node = make(Node, metadata={"name": "n"}, status={"allocatable": {"cpu": 4, "pods": 10}})
    pods = [pod("n", "Running"), pod("n", "Pending"), pod("n", "Failed"), pod("", "Pending")]
    assert free_room([node], pods) == {"n": {"cpu": 1000, "pods": 8000}}


@pytest.mark.parametrize(
    ("wanted", "room", "count"),
    [
        ({"cpu": 300}, {"cpu": 1000}, 3),
        ({"cpu": 300, "pods": 1000}, {"cpu": 1000, "pods": 2000}, 2),
        ({"cpu": 300}, {"cpu": -500}, 0),
        ({"gpu": 1000}, {"cpu": 1000}, 0),
        ({"gpu": 0, "pods": 1000}, {}, 110),
    ],
)
def test_how_many_fit(wanted, room, count):
    assert how_many_fit(wanted, room) == count
