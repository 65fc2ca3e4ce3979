"""The labeller, the lab's topology call and the real scheduler, all in one lab."""

import json
from datetime import timedelta
from types import SimpleNamespace

import pytest
import urllib3
from botocore.exceptions import ClientError

from kubeguides.aws import Aws
from kubeguides.cli import topology as command
from kubeguides.errors import ApiError, KubeguidesError
from kubeguides.kube import Files, Kind, Node, Pod
from kubeguides.lab.nodes import add_nodes
from kubeguides.topology import Labeller, Workload, ec2, place, read_tree
from kubeguides.topology.layers import REGION, ZONE_ID, layer_key, path_of
from kubeguides.waiting import wait_for
from tests.support import run
from tests.topology.fleet import GPU, job, node, topology

ROOMY = {
    "calls": 0,
    "throttled": 0,
    "bucket": 1000,
    "refill": 1000,
    "error": "",
    "page_by_ids": 100,
}
UNKNOWN_ID = "i-00000000000000000"


@pytest.fixture(scope="module")
def lab(new_lab):
    return new_lab("topology")


@pytest.fixture(autouse=True)
def server(lab, monkeypatch):
    """`server(error=...)` changes how the lab's EC2 answers, and returns its counters."""
    endpoint = lab.state.aws_endpoint
    monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint)

    def control(**changes):
        return urllib3.request("POST", f"{endpoint}/lab/topology", json=changes or None).json()

    control(**ROOMY)
    return control


@pytest.fixture
def waits(monkeypatch):
    """The labeller's clock moves only by its own waits, which are listed here."""
    made = []
    monkeypatch.setattr(
        ec2, "time", SimpleNamespace(sleep=made.append, monotonic=lambda: sum(made))
    )
    return made


def launch(kind="p5.48xlarge", count=1, *, region="us-west-2", path=""):
    """Instances in the lab, and for each a node that is named after it."""
    client = Aws(region=region).client("ec2")
    made = client.run_instances(ImageId="ami-0", InstanceType=kind, MinCount=count, MaxCount=count)
    ids = [each["InstanceId"] for each in made["Instances"]]
    return [node(each, path, kind=kind, providerID=f"aws:///{region}a/{each}") for each in ids]


def name(each):
    return each["metadata"]["name"]


def verdicts(plan):
    return {each.subject: each.id.removeprefix("topology.") for each in plan.findings}


def plan_for(nodes, *, region=None, **options):
    return Labeller(Aws(region=region), **{"rate": 1000} | options).plan(Files(nodes))


@pytest.fixture(scope="module")
def thousand(lab):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_ENDPOINT_URL", lab.state.aws_endpoint)
        return [each for _ in range(10) for each in launch(count=100, region="us-east-2")]


def test_a_thousand_nodes_take_ten_calls_a_second_apart(thousand, server, waits):
    seen = []
    plan = Labeller(Aws(region="us-east-2")).plan(
        Files(thousand), progress=lambda done, total: seen.append((done, total))
    )
    assert len(plan.changes) == 1000
    assert server()["calls"] == plan.calls == 10
    assert waits == [0] + [1] * 9
    assert seen == [(done, 1000) for done in range(0, 1000, 100)]


def test_under_throttling_and_paging_every_node_still_ends_up_right(thousand, server, monkeypatch):
    nodes = thousand[:250]
    calm = plan_for(nodes, region="us-east-2")
    server(bucket=1, refill=0, page_by_ids=60)

    def sleep(seconds):
        if seconds > 0.4:  # Only a real back-off refills the bucket.
            server(bucket=1)

    monkeypatch.setattr(ec2, "time", SimpleNamespace(sleep=sleep, monotonic=lambda: 0))
    assert plan_for(nodes, region="us-east-2").changes == calm.changes
    assert server()["throttled"] >= 4
    assert len({change.labels[layer_key(3)] for change in calm.changes}) == 63


@pytest.mark.parametrize(
    ("error", "verdict", "calls"),
    [
        ("UnauthorizedOperation", "denied", 1),
        ("RequestLimitExceeded", "throttled", 8),
        ("UnsupportedOperation", "unsupported-region", 1),
    ],
)
def test_each_refusal_is_its_own_finding_and_removes_nothing(server, waits, error, verdict, calls):
    ids = [f"i-{number:017x}" for number in range(150)]
    server(error=error)
    plan = plan_for([node(each, "t/m/x", providerID=each) for each in ids])
    assert set(verdicts(plan).values()) == {verdict}
    assert all(each.status != "ok" and each.fix for each in plan.findings)
    assert (len(plan.findings), plan.changes, server()["calls"]) == (150, [], calls)


def test_a_failing_server_is_retried_and_then_one_clear_error(server, waits):
    server(error="InternalError")
    with pytest.raises(KubeguidesError, match=r"could not ask EC2 for topology.*InternalError"):
        plan_for([node("a", providerID=UNKNOWN_ID)])
    assert server()["calls"] == 3


@pytest.mark.parametrize("named", [True, False])
def test_one_bad_id_does_not_sink_its_batch(server, monkeypatch, named):
    if not named:
        monkeypatch.setattr(ClientError, "__str__", lambda error: "Invalid id")
    plan = plan_for([*launch(count=7), node("gone", "t/m/x", providerID=UNKNOWN_ID)])
    assert (len(plan.changes), verdicts(plan)["gone"]) == (7, "not-found")
    assert server()["calls"] == (2 if named else 7)


def test_nodes_that_are_not_ours_are_left_alone_and_no_call_is_made(server):
    providers = {
        "Fargate": "aws:///us-west-2a/abc/fargate-ip-10-0-0-1.us-west-2.compute.internal",
        "hybrid": f"eks-hybrid:///us-west-2/demo/{UNKNOWN_ID}",
        "HyperPod": f"aws:///usw2-az2/sagemaker/cluster/hyperpod-abc-{UNKNOWN_ID}",
        "no EC2 instance": f"gce://project/zone/{UNKNOWN_ID}",
    }
    plan = plan_for([node(why, "t/m/x", providerID=each) for why, each in providers.items()])
    assert all(each.subject in each.message for each in plan.findings)
    assert set(verdicts(plan).values()) == {"left-alone"}
    assert verdicts(plan_for([node("new")])) == {"new": "no-answer"}
    assert (plan.changes, server()["calls"]) == ([], 0)


def test_an_unsupported_type_is_remembered_until_its_time_is_up(server):
    source = Files(launch("p5.4xlarge"))
    for ttl, calls in ((timedelta(hours=1), 1), (timedelta(0), 2)):
        labeller = Labeller(rate=1000, ttl=ttl)
        plans = [labeller.plan(source), labeller.plan(source)]
        assert [list(verdicts(each).values()) for each in plans] == [["unsupported-type"]] * 2
        assert sum(each.calls for each in plans) == calls


def test_a_stopped_instance_keeps_its_labels_and_does_not_blank_its_type():
    (stopped,), (running,) = launch("g6e.xlarge"), launch("g6e.xlarge")
    Aws().client("ec2").stop_instances(InstanceIds=[name(stopped)])
    labeller = Labeller(rate=1000)
    assert verdicts(labeller.plan(Files([stopped]))) == {name(stopped): "not-running"}
    stopped["metadata"]["labels"][layer_key(1)] = "old"
    plan = labeller.plan(Files([stopped, running]))
    assert [each.node for each in plan.changes] == [name(running)]


def test_a_terminated_instance_is_not_waited_for():
    (gone,) = launch()
    Aws(region="us-west-2").client("ec2").terminate_instances(InstanceIds=[name(gone)])
    (finding,) = Labeller(Aws(region="us-west-2")).plan(Files([gone])).findings
    assert finding.message == "the instance is terminated"
    assert finding.fix.startswith("Delete the node")


def test_an_empty_reply_for_a_labelled_node_is_unknown_and_removes_nothing():
    plan = plan_for(launch("m6i.large", path="t/m/x"))
    assert ([each.status for each in plan.findings], plan.changes) == (["unknown"], [])


@pytest.mark.parametrize(
    ("options", "calls"),
    [
        ({"instance_types": ["p5.48xlarge"], "regions": ["us-west-2"]}, 1),
        ({"instance_types": ["p5", "p5.4"]}, 0),
        ({"instance_types": "p5.48xlarge-and-more"}, 0),
        ({"regions": ["us-west"]}, 0),
    ],
)
def test_lists_of_types_and_regions_match_exactly(server, options, calls):
    plan = plan_for(launch(), **options)
    assert list(verdicts(plan).values()) == ["missing" if calls else "not-asked"]
    assert server()["calls"] == calls


def test_a_node_of_another_region_is_not_taken_for_unsupported():
    plan = plan_for([node("far", providerID=UNKNOWN_ID, labels={REGION: "eu-west-1"})])
    assert "the node is in eu-west-1" in plan.findings[0].message


def test_the_command_patches_any_depth_only_when_told_and_only_once(lab):
    cluster = lab.cluster()
    nodes = [*launch(path="a/b/c/d/e"), *launch("p6-b200.48xlarge", path="a//c")]
    for each in nodes:
        each["metadata"]["labels"] |= {"test": "depth", ZONE_ID: "wrong"}
    add_nodes(cluster, nodes)
    words = ["label", "--kubeconfig", lab.kubeconfig, "-l", "test=depth"]

    def labelled():
        found = cluster.list(Node, selector="test=depth")
        return [{k: v for k, v in each.labels.items() if "beta" not in k} for each in found]

    before, asked = labelled(), topology(*words)
    assert (asked.exit_code, labelled()) == (1, before)
    assert "(removed)" in asked.stdout

    assert topology(*words, "--yes").exit_code == 0
    assert sorted(len(path_of(labels)) for labels in labelled()) == [3, 4]
    assert {(labels[ZONE_ID], labels["test"]) for labels in labelled()} == {("usw2-az2", "depth")}
    again = json.loads(topology(*words, "--yes", "-o", "json").stdout)
    assert (again["changes"], again["applied"]) == ([], False)


def test_a_node_that_was_replaced_meanwhile_is_not_patched_and_the_rest_are(lab):
    cluster, (replaced, kept) = lab.cluster(), launch(count=2)
    add_nodes(cluster, [replaced, kept])
    selector = f"kubernetes.io/hostname in ({name(replaced)},{name(kept)})"
    plan = Labeller().plan(cluster, selector=selector)
    cluster.delete(Node.KIND, name(replaced))
    add_nodes(cluster, [replaced])
    after = {each.subject: each.id for each in plan.apply(cluster)}
    assert after == {name(replaced): "topology.patch-failed", name(kept): "topology.labelled"}
    assert layer_key(1) not in cluster.get(Node.KIND, name(replaced))["metadata"]["labels"]


def test_a_refused_patch_is_not_tried_on_every_node(thousand):
    tried = []

    def patch(kind, node, changes):
        tried.append(node)
        raise ApiError('cannot patch resource "nodes"', status=403)

    findings = plan_for(thousand[:50], region="us-east-2").apply(SimpleNamespace(patch=patch))
    assert [each.id for each in findings] == ["topology.patch-failed"] * 50
    assert len(tried) <= 8


def test_a_long_lived_labeller_outlasts_an_outage(lab, server, waits, monkeypatch):
    weather = ["InternalError", ""]

    def pause(seconds):
        if not weather:
            raise SystemExit(0)
        server(error=weather.pop(0))

    monkeypatch.setattr(command, "time", SimpleNamespace(sleep=pause))
    one = ["-l", "kubernetes.io/hostname=gpu-01"]
    result = topology("label", "--kubeconfig", lab.kubeconfig, *one, "--yes", "--every", 60)
    assert result.stdout.count("1 node in 1 topology call: 1 ok") == 2
    assert result.stderr.count("error: could not ask EC2") == 1


@pytest.mark.parametrize("option", ["preferred", "pin"])
def test_the_real_scheduler_follows_the_affinity(lab, option):
    cluster, ours = lab.cluster(), "kubernetes.io/hostname,topology.kubernetes.io/region"
    Labeller().plan(cluster, selector=ours).apply(cluster)
    manifest = job(4, name=option, tolerations=[{"key": GPU, "operator": "Exists"}])
    tree = read_tree(cluster, selector=ours)
    placement = place(tree, Workload.read(Files([manifest])), **{option: True})
    manifest["spec"]["template"]["spec"]["affinity"] = placement.affinity
    cluster.create(Kind("batch", "v1", "Job", "jobs"), manifest)

    def bound():
        names = {pod.spec.node_name for pod in cluster.list(Pod, selector=f"app={option}")} - {""}
        return len(names) == 4 and names

    assert wait_for("four bound pods", bound) == set(placement.nodes)


@pytest.mark.parametrize(
    ("request_", "code"),
    [
        ({"InstanceIds": [UNKNOWN_ID] * 101}, "InvalidParameterValue"),
        ({"MaxResults": 101}, "InvalidParameterValue"),
        ({"InstanceIds": [UNKNOWN_ID], "MaxResults": 5}, "InvalidParameterCombination"),
        ({"Filters": [{"Name": "tag:a", "Values": ["b"]}]}, "InvalidParameterValue"),
        ({"DryRun": True}, "DryRunOperation"),
    ],
)
def test_the_lab_enforces_the_real_limits(request_, code):
    with pytest.raises(ClientError, match=code):
        Aws().client("ec2", attempts=1).describe_instance_topology(**request_)


def test_the_lab_pages_filters_and_refuses_with_the_real_status_codes(thousand, server):
    describe = Aws(region="us-east-2").client("ec2", attempts=1).describe_instance_topology
    assert len(describe()["Instances"]) == 20
    for pattern, count in (("p5*", 100), ("p5?.48xlarge", 100), ("p5", 0)):
        filters = [{"Name": "instance-type", "Values": [pattern]}]
        assert len(describe(MaxResults=100, Filters=filters)["Instances"]) == count
    for change, status in (({"error": "UnauthorizedOperation"}, 403), ({"bucket": 0}, 503)):
        server(**change)
        with pytest.raises(ClientError) as refusal:
            describe()
        assert refusal.value.response["ResponseMetadata"]["HTTPStatusCode"] == status


@pytest.mark.peer
def test_the_aws_cli_pages_through_the_labs_answer(lab, program, server):
    words = ["ec2", "describe-instance-topology", "--page-size", 5, "--output", "json"]
    endpoint = ["--endpoint-url", lab.state.aws_endpoint]
    env = lab.environment() | {"HTTPS_PROXY": "http://127.0.0.1:9"}
    instances = json.loads(run(program("aws"), *endpoint, *words, env=env).stdout)["Instances"]
    assert len({each["InstanceId"] for each in instances}) >= 17
    assert server()["calls"] == -(-len(instances) // 5)
