import json

import pytest
import yaml

from kubeguides.errors import KubeguidesError
from kubeguides.kube import Files, Node, PodSpec
from kubeguides.kube.decoding import convert
from kubeguides.kube.scheduling import obstacle
from kubeguides.lab.nodes import worker
from kubeguides.topology import Workload, place, read_tree
from kubeguides.topology.layers import HOSTNAME, layer_key
from tests.topology.fleet import GPU, MIXED, job, node, pod, topology

EFA = "vpc.amazonaws.com/efa"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def placed(objects, manifest, **options):
    return place(read_tree(Files(objects)), Workload.read(Files([manifest])), **options)


def allowed(objects, placement):
    spec = convert({"affinity": placement.affinity}, PodSpec, origin="the affinity")
    return {each.name for each in Files(objects).list(Node) if not obstacle(spec, each)}


def ids(findings):
    return [each.id.removeprefix("topology.") for each in findings]


def test_running_pods_of_any_namespace_take_room_and_finished_ones_do_not():
    fleet = [node("a", "t/m/x"), node("b", "t/m/x"), node("c", "t/m/y"), node("d", "t/m/y")]
    result = placed([*fleet, pod("a", 1), pod("c", 8, phase="Succeeded")], job(2))
    assert result.nodes == {"c": 1, "d": 1}
    assert result.left_out == {f"has too little free {GPU}": 1}
    assert result.findings == []


def test_a_dump_with_no_pods_is_answered_as_an_empty_cluster_and_says_so():
    result = placed([node("a", "t/m/x")], job(1))
    assert result.fits
    assert ids(result.findings) == ["no-pods"]


def test_cordons_taints_selectors_and_efa_requests_are_honoured():
    fleet = [
        node("cordoned", "t/m/x", unschedulable=True),
        node("tainted", "t/m/x", taints=[{"key": "repair", "effect": "NoSchedule"}]),
        node("other-pool", "t/m/x", labels={"pool": "b"}),
        node("no-efa", "t/m/x", labels={"pool": "a"}),
        node("good", "t/m/y", labels={"pool": "a"}, taints=[{"key": GPU, "effect": "NoSchedule"}]),
    ]
    fleet[1]["metadata"]["labels"]["pool"] = "a"
    for each in fleet:
        each["status"]["allocatable"][EFA] = "0" if each is fleet[3] else "32"
    spec = {"nodeSelector": {"pool": "a"}, "tolerations": [{"key": GPU, "operator": "Exists"}]}
    result = placed(fleet, job(1, limits={GPU: 8, EFA: 32}, **spec))
    assert result.nodes == {"good": 1}
    assert set(result.left_out) == {
        "is cordoned",
        "has the taint repair",
        "lacks the label pool=a",
        f"has too little free {EFA}",
    }


@pytest.mark.parametrize(
    ("other", "option"),
    [({"zone": "us-west-2b"}, "any_zone"), ({"kind": "p4d.24xlarge"}, "any_type")],
)
def test_a_job_stays_in_one_zone_and_type_unless_allowed(other, option):
    fleet = [node("a", "t/m/x"), node("b", "t/m/x", **other)]
    refused = placed(fleet, job(2))
    assert (refused.fits, refused.capacity, refused.nodes) == (False, 1, {})
    assert "1 of 2 pods would fit in one zone and instance type (2 across" in str(refused.findings)
    assert placed(fleet, job(2), **{option: True}).nodes == {"a": 1, "b": 1}
    assert len(allowed(fleet, placed(fleet, job(1)))) == 1


def test_the_pool_with_the_fewest_switches_wins():
    scattered = [node("a", "t/m/x"), node("b", "t/m/y")]
    together = [node(name, "u/n/z", zone="us-west-2b") for name in "cd"]
    assert list(placed(scattered + together, job(2)).nodes) == ["c", "d"]


def test_many_pods_a_node_use_few_nodes_and_ranks_follow_the_tree():
    sizes = {"a": ("y", 8), "b": ("x", 8), "c": ("y", 5), "d": ("x", 3), "e": ("y", 2)}
    fleet = [node(name, f"t/m/{leaf}", gpus=gpus) for name, (leaf, gpus) in sizes.items()]
    result = placed(fleet, job(18, limits={GPU: 1}))
    assert list(result.nodes.items()) == [("b", 8), ("a", 8), ("e", 2)]
    assert result.hosts == ["b"] * 8 + ["a"] * 8 + ["e"] * 2
    assert (result.domains_per_layer, result.leftover) == ([1, 1, 2], 8)


APART = {"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": {"app": "train"}}}


@pytest.mark.parametrize(
    "spec",
    [
        {"affinity": {"podAntiAffinity": {REQUIRED: [APART]}}},
        {"ports": [{"containerPort": 22, "hostPort": 2222}]},
        {"ports": [{"containerPort": 22}], "hostNetwork": True},
        {"initContainers": [{"restartPolicy": "Always", "ports": [{"hostPort": 2222}]}]},
    ],
)
def test_a_template_that_allows_one_pod_a_node_gets_one(spec):
    fleet = [node("a", "t/m/x"), node("b", "t/m/y")]
    result = placed(fleet, job(2, limits={GPU: 1}, **spec))
    assert result.nodes == {"a": 1, "b": 1}
    assert "unchecked-rule" not in ids(result.findings)


def test_a_rule_that_placement_ignores_is_reported():
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
    assert "unchecked-rule" in ids(placed([node("a", "t/m/x")], job(1, volumes=volumes)).findings)


@pytest.mark.parametrize(("pods", "counts"), [(1, [1, 1, 1]), (2, [1, 1, 1, 1]), (4, [1, 1, 2, 2])])
def test_with_mixed_depths_the_affinity_admits_just_the_chosen_switches(pods, counts):
    result = placed(MIXED, job(pods), any_type=True)
    assert result.domains_per_layer == counts
    assert allowed(MIXED, result) == set(result.nodes)


def test_a_switch_under_two_parents_is_reported_and_the_affinity_tells_them_apart():
    fleet = [node("a", "t/m/x"), node("b", "t/m/x"), node("stale", "t/n/x")]
    result = placed(fleet, job(2))
    assert allowed(fleet, result) == {"a", "b"}
    assert "conflict" in ids(result.findings)


def test_the_affinity_keeps_the_templates_own_rules_and_can_pin_nodes():
    fleet = [node(name, "t/m/x", labels={"pool": name}) for name in "abc"] + [node("d", "t/m/y")]
    terms = [{"matchExpressions": [{"key": "pool", "operator": "In", "values": [v]}]} for v in "ab"]
    manifest = job(1, affinity={"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}})
    assert allowed(fleet, placed(fleet, manifest)) == {"a", "b"}
    assert allowed(fleet, placed(fleet, manifest, pin=True)) == {"a"}


def test_the_affinity_keeps_pods_on_the_nodes_that_the_selector_chose():
    fleet = [node("a", "t/m/x", labels={"pool": "a"}), node("b", "t/m/x")]
    result = place(read_tree(Files(fleet), selector="pool"), Workload.of_size(1, {GPU: 8}))
    assert allowed(fleet, result) == {"a"}


def test_a_resource_that_no_node_has_is_named():
    result = placed([node("a", "t/m/x")], job(1, limits={"gpu": 8}))
    assert result.left_out == {"has no gpu": 1}


def test_a_preferred_affinity_excludes_no_node_and_has_a_term_for_each_layer():
    result = placed(MIXED, job(1), preferred=True)
    (terms,) = result.affinity["nodeAffinity"].values()
    keys = [term["preference"]["matchExpressions"][0]["key"] for term in terms]
    assert keys == [layer_key(1), layer_key(2), layer_key(3)]
    assert [term["weight"] for term in terms] == [25, 50, 100]
    assert len(allowed(MIXED, result)) == len(MIXED)


def test_a_pinned_pod_that_spills_still_prefers_the_chosen_switches():
    fleet = [node("a", "t/m/x"), node("b", "t/m/x")]
    (terms,) = placed(fleet, job(1), preferred=True, pin=True).affinity["nodeAffinity"].values()
    keys = [[each["key"] for each in term["preference"]["matchExpressions"]] for term in terms]
    assert [HOSTNAME in each for each in keys] == [False, False, False, True]


@pytest.mark.parametrize(
    ("key", "effect", "fits"),
    [(GPU, "NoSchedule", True), (GPU, "NoExecute", False), (EFA, "NoSchedule", False)],
)
def test_requests_tolerate_the_taint_of_their_own_device_only(key, effect, fits):
    fleet = [node("a", "t/m/x", taints=[{"key": key, "value": "true", "effect": effect}])]
    assert place(read_tree(Files(fleet)), Workload.of_size(1, {GPU: 8})).fits is fits


@pytest.mark.parametrize(("kubelet", "fits"), [("v1.34.1-eks-113cf36", True), ("v1.34.1", False)])
def test_a_template_gets_its_devices_toleration_on_eks_only(kubelet, fits):
    tainted = node("a", "t/m/x", taints=[{"key": GPU, "effect": "NoSchedule"}])
    tainted["status"]["nodeInfo"]["kubeletVersion"] = kubelet
    assert placed([tainted], job(1)).fits is fits


def test_nodes_with_no_leaf_do_not_pass_for_close_together():
    fleet = [node("a", "t/m/x"), node("b", "t/m/y"), node("c", "t"), node("d", "t")]
    result = placed(fleet, job(2))
    assert (result.nodes, result.domains_per_layer) == ({"a": 1, "b": 1}, [1, 1, 2])


def test_only_unlabelled_nodes_that_could_take_a_pod_cast_doubt_on_the_answer():
    plain = worker("plain", spec={"taints": [{"key": "system", "effect": "NoSchedule"}]})
    fleet = [node("a", "t/m/x"), plain, node("full"), pod("full", 8)]
    sure = placed(fleet, job(1))
    assert sure.left_out == {f"has no {GPU}": 1, f"has too little free {GPU}": 1}
    assert sure.findings == []
    assert ids(placed([*fleet, node("free")], job(1)).findings) == ["missing"]
    assert "lacks layer labels (1)" in placed([*fleet, node("free")], job(2)).findings[0].message


@pytest.mark.parametrize(
    ("only", "message"),
    [
        (node("a"), "no node has layer labels"),
        (node("a", "t/m/x") | {"status": None}, "no node says what it can hold"),
    ],
)
def test_nodes_that_say_too_little_are_an_error_and_not_a_job_that_does_not_fit(only, message):
    with pytest.raises(KubeguidesError, match=message):
        placed([only], job(1))


def test_a_job_runs_no_more_pods_at_once_than_it_has_completions():
    manifest = job(8)
    manifest["spec"]["completions"] = 3
    assert Workload.read(Files([manifest])).count == 3
    assert Workload.read(Files([manifest]), count=5).count == 5


@pytest.mark.parametrize(
    ("objects", "message"),
    [
        ([job(1), job(1, name="other")], "holds 2 objects of a kind that can be placed"),
        ([node("a")], "holds 0 objects"),
        ([job(1) | {"spec": None}], "has no containers"),
        ([job(1) | {"spec": {"template": "text"}}], "Expected `object`"),
        ([job("many")], "Expected `int`"),
        ([pod("a", 1)], "Pass --pods"),
    ],
)
def test_a_bad_template_is_a_clear_error(objects, message):
    with pytest.raises(KubeguidesError, match=message):
        Workload.read(Files(objects))


def test_the_command_prints_json_and_an_affinity_that_can_be_pasted():
    words = ["place", "--pods", 2, "--requests", f"{GPU}=8,cpu=500m"]
    answer = json.loads(topology(*words, "-o", "json", dump=MIXED).stdout)
    assert (answer["nodes"], answer["domains_per_layer"]) == ({"c": 1, "d": 1}, [1, 1, 1, 2])
    text = topology(*words, dump=MIXED)
    assert yaml.safe_load(text.stdout.split("\n\n")[-1]) == {"affinity": answer["affinity"]}
    assert "answer for an empty cluster" in text.stderr


def test_the_command_says_how_many_pods_would_fit():
    result = topology("place", "--pods", 9, "--requests", f"{GPU}=8", dump=MIXED)
    assert result.exit_code == 1
    assert "only 3 of 9 pods would fit" in result.stdout


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--pods", 1], "describe the job in one way"),
        (["--pods", 1, "--requests", "cpu"], "cannot read --requests"),
        (["--pods", 1, "--requests", "cpu=lots"], "not a Kubernetes quantity"),
        (["--pods", 1, "--requests", "cpu=-1"], "negative"),
        (["--pods", 1, "--requests", "cpu=1", "-l", "pool=none"], "no node that matches"),
    ],
)
def test_bad_options_are_clear_errors(words, message):
    with pytest.raises(KubeguidesError, match=message):
        topology("place", *words, dump=MIXED)
