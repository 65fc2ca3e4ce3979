import json

import pytest
import yaml

from kubeguides.errors import KubeguidesError
from kubeguides.kube import Files
from kubeguides.topology import kueue_objects, metrics, read_tree, slurm_conf, volcano_objects
from kubeguides.topology.layers import HOSTNAME, INSTANCE_TYPE, layer_key
from tests.support import run
from tests.topology.fleet import MIXED, node, topology


def tree(objects=MIXED):
    return read_tree(Files(objects))


def test_kueue_gets_a_topology_and_a_flavor_for_each_depth():
    (three, small, four, large), findings = kueue_objects(tree())
    levels = [[level["nodeLabel"] for level in each["spec"]["levels"]] for each in (three, four)]
    assert levels == [[*map(layer_key, range(1, n + 1)), HOSTNAME] for n in (3, 4)]
    assert small["spec"] == {
        "nodeLabels": {INSTANCE_TYPE: "p5.48xlarge"},
        "topologyName": three["metadata"]["name"],
    }
    assert large["spec"]["nodeLabels"] == {INSTANCE_TYPE: "p6-b200.48xlarge"}
    assert findings == []


def test_a_flavor_that_cannot_tell_the_depths_apart_is_reported_beside_clean_yaml():
    result = topology("export", "kueue", dump=[*MIXED, node("f", "t2/m2/l3", kind="p4d.24xlarge")])
    assert len(list(yaml.safe_load_all(result.stdout))) == 4
    assert "topology.flavor-overlap" in result.stderr
    assert "no layer labels: plain" in result.stderr


def test_volcano_tiers_rise_from_the_deepest_leaf():
    specs = {each["metadata"]["name"]: each["spec"] for each in volcano_objects(tree())}
    assert [specs[name]["tier"] for name in ("t1", "m1", "l1", "l2", "x1")] == [4, 3, 2, 2, 1]
    members = [(m["type"], m["selector"]["exactMatch"]["name"]) for m in specs["l1"]["members"]]
    assert members == [("HyperNode", "x1"), ("HyperNode", "x2"), ("Node", "a")]


def test_slurm_gets_one_root_and_no_switch_with_both_nodes_and_switches():
    assert slurm_conf(tree()).splitlines()[:6] == [
        "SwitchName=root Switches=t1,t2",
        "SwitchName=t1 Switches=m1",
        "SwitchName=m1 Switches=l1,l2",
        "SwitchName=l1 Switches=x1,x2,l1-nodes",
        "SwitchName=l1-nodes Nodes=a",
        "SwitchName=x1 Nodes=c",
    ]


@pytest.mark.parametrize("export", [slurm_conf, volcano_objects])
@pytest.mark.parametrize(
    ("fleet", "message"),
    [
        ([node("a", "t/m/x"), node("b", "t/n/x")], "more than one parent"),
        ([node("a", "t/m/x\nInclude y")], "not a valid name"),
        ([node("a")], "no node has layer labels"),
    ],
)
def test_a_tree_that_cannot_be_written_down_is_refused(export, fleet, message):
    with pytest.raises(KubeguidesError, match=message):
        export(tree(fleet))


def test_metrics_refuse_a_layer_that_no_node_has():
    with pytest.raises(KubeguidesError, match="Choose from 1 to 4"):
        metrics(tree(), layer=5)


def test_upstreams_crds_accept_the_exports_on_a_real_api_server(new_lab, upstream):
    lab = new_lab("empty", crds=[upstream / "topology"])
    apply = ["kubectl", "apply", "--server-side", "--validate=strict", "-f", "-"]
    for words, count in ((["kueue"], 4), (["volcano"], 9), (["volcano", "-o", "json"], 9)):
        result = run(*apply, lab=lab, input=topology("export", *words, dump=MIXED).stdout)
        assert (result.stderr, result.stdout.count("serverside-applied")) == ("", count)

    backwards = kueue_objects(tree()).objects[0] | {"metadata": {"name": "backwards"}}
    backwards["spec"]["levels"].reverse()
    assert "can only be used at" in run(*apply, lab=lab, input=json.dumps(backwards)).stderr


@pytest.mark.peer
def test_promtool_evaluates_the_query_to_a_series_for_each_leaf(program, tmp_path):
    label = "label_topology_k8s_aws_network_node_layer_3"
    series = {}
    for replica in ("one", "two"):
        for name, leaf in {"a": "l1", "b": "l2", "c": "l1", "plain": ""}.items():
            common = f'node="{name}",instance="{replica}"'
            series[f'kube_node_labels{{{common},{label}="{leaf}"}}'] = "1"
            series[f'kube_node_status_allocatable{{{common},resource="nvidia_com_gpu"}}'] = "8"
            series[f'kube_node_status_allocatable{{{common},resource="cpu"}}'] = "192"
    series |= {'power{node="a",gpu="0"}': "300", 'power{node="a",gpu="1"}': "200"}

    def expect(query, **values):
        samples = [{"labels": f'{{{label}="{k}"}}', "value": v} for k, v in values.items()]
        return {"expr": query, "eval_time": "0m", "exp_samples": samples}

    case = {
        "interval": "1m",
        "input_series": [{"series": name, "values": value} for name, value in series.items()],
        "promql_expr_test": [
            expect(metrics(tree()).query, l1=16, l2=8),
            expect(metrics(tree(), metric="power + power").query, l1=1000),
        ],
    }
    (tmp_path / "test.yaml").write_text(yaml.safe_dump({"tests": [case]}))
    result = run(program("promtool"), "test", "rules", tmp_path / "test.yaml")
    assert (result.returncode, "SUCCESS" in result.stdout) == (0, True), result
