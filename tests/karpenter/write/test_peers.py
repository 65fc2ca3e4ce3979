"""The exports, given to the AWS CLI, OpenTofu, cfn-lint and upstream's CRDs."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest
import yaml

from kubeguides.errors import ApiError
from kubeguides.karpenter.discovery.objects import NodeClass, NodePool
from kubeguides.karpenter.export import hcl
from tests.support import REPO, run

pytestmark = pytest.mark.xdist_group("karpenter-write")
PROVIDER = """\
provider "aws" {
  skip_metadata_api_check = true
}
"""


@pytest.fixture
def environment(aws, moto_endpoint):
    """A request that ignores `AWS_ENDPOINT_URL` ends at the test's moto too, and fails there."""
    direct = {k: v for k, v in os.environ.items() if not k.upper().endswith("_PROXY")}
    return direct | {"HTTPS_PROXY": moto_endpoint}


@pytest.fixture
def bash(program, tmp_path, environment):
    path = f"{Path(program('aws')).parent}{os.pathsep}{os.environ['PATH']}"

    def run_script(text):
        (tmp_path / "karpenter.sh").write_text(text)
        return run("bash", tmp_path / "karpenter.sh", env=environment | {"PATH": path})

    return run_script


@pytest.fixture
def tofu(program, tmp_path, environment):
    """OpenTofu with the installed provider. `AWS_ENDPOINT_URL` leads it to the test's moto."""
    plugins = tmp_path / "plugins"
    # The package files it under Terraform's registry, and OpenTofu looks under its own.
    installed = next((REPO / ".peers/plugins").iterdir())
    shutil.copytree(installed, plugins / "registry.opentofu.org", copy_function=os.symlink)
    (tmp_path / "provider.tf").write_text(PROVIDER)
    (tmp_path / "tofurc").touch()
    environment |= {"TF_CLI_CONFIG_FILE": str(tmp_path / "tofurc")}

    def call(*arguments, status=0, **options):
        result = run(program("tofu"), *arguments, cwd=tmp_path, env=environment, **options)
        assert result.returncode == status, result.stdout + result.stderr
        return result.stdout + result.stderr

    call.init = lambda: call("init", f"-plugin-dir={plugins}")
    call.file = tmp_path / "karpenter.tf"
    return call


@pytest.mark.peer
@pytest.mark.slow
def test_the_script_turns_the_check_green_and_a_later_one_runs_over_it(eks, bash):
    first = bash(eks.export("cli").text)
    assert first.returncode == 0, first.stderr
    assert (eks.troubles(), eks.plan().changes) == ([], [])
    later = bash(eks.export("cli", identity="irsa").text)
    assert later.returncode == 0, later.stderr
    assert "exists  iam create-role" in later.stdout
    assert (eks.troubles(), eks.plan(identity="irsa").changes) == ([], [])


@pytest.mark.peer
def test_the_script_stops_in_another_account_and_at_another_clusters_tag(eks, bash):
    text = eks.export("cli").text
    elsewhere = bash(text.replace("123456789012", "210987654321"))
    assert (elsewhere.returncode, elsewhere.stdout) == (1, "")
    assert "not for account 210987654321" in elsewhere.stderr
    eks.tag(eks.bare.security_group, "other")
    assert "Another cluster has tagged" in bash(text).stderr
    assert eks.tagged() == {eks.bare.security_group: "other"}


@pytest.mark.peer
@pytest.mark.slow
def test_terraform_turns_the_check_green_and_later_exports_destroy_nothing(eks, tofu):
    tofu.file.write_text(eks.export("terraform").text)
    tofu("fmt", "-check", "-diff")
    tofu.init()
    tofu("apply", "-auto-approve")
    assert (eks.troubles(), eks.plan().changes) == ([], [])
    tofu.file.write_text(eks.export("terraform").text)
    assert "No changes" in tofu("plan", "-detailed-exitcode")
    eks.asked = {"version": "1.6"}
    tofu.file.write_text(eks.export("terraform", identity="irsa").text)
    assert "1 added, 1 changed, 0 destroyed" in tofu("apply", "-auto-approve", "-no-color")
    assert eks.plan(identity="irsa").changes == []


@pytest.mark.peer
@pytest.mark.slow
def test_terraform_adopts_what_apply_made_and_refuses_another_account(eks, tofu):
    eks.apply()
    eks.apply(identity="irsa")
    tofu.file.write_text(text := eks.export("terraform").text)
    tofu.init()
    # Only the three tags are added, which sets them to the value that they have.
    plan = tofu("plan", "-no-color")
    assert "22 to import, 3 to add, 1 to change, 0 to destroy" in plan, plan
    # The provider's default for this is lower than SQS's own, and far above any event.
    assert re.findall(r"(?m)^ +~ (\w+) += ", plan) == ["max_message_size"]
    tofu.file.write_text(text.replace("123456789012:cluster", "210987654321:cluster"))
    assert "postcondition failed" in tofu("plan", "-no-color", status=1)


@pytest.mark.peer
def test_opentofu_reads_text_back_as_it_was(tofu):
    texts = ["${var.x}", "$${x}", "%{ if }", '"\\', "a\nb\tc", "é☃", "for", "null"]
    value = {text: [text] for text in texts[::-1]} | {"x": {"for": 1, "in": True}}
    tofu.file.with_name("provider.tf").unlink()
    tofu.file.write_text(hcl.block('output "value"', {"value": hcl.call("jsonencode", value)}))
    tofu("apply", "-auto-approve")
    assert json.loads(tofu("output", "-raw", "value")) == value


@pytest.mark.peer
def test_cfn_lint_passes_the_template(new_eks, program, tmp_path):
    clusters = {
        "usual": new_eks(),
        "irsa": new_eks("x" * 100, fargate=True, mode="CONFIG_MAP"),
        "ipv6": new_eks("six", kubernetesNetworkConfig={"ipFamily": "ipv6"}),
    }
    for name, eks in clusters.items():
        (tmp_path / f"{name}.yaml").write_text(eks.export("cloudformation").text)
    result = run(program("cfn-lint"), "--regions", "us-west-2", "--", *tmp_path.glob("*.yaml"))
    assert (result.returncode, result.stdout) == (0, "")


def test_upstreams_crds_accept_the_manifests(eks, new_lab, upstream):
    cluster = new_lab("empty", crds=[upstream / "karpenter/crds"]).cluster()
    eks.tag(eks.bare.private_subnets[0], "other")
    for choices in ({}, {"subnets": eks.bare.private_subnets}):
        node_class, pool = yaml.safe_load_all(eks.export("manifests", **choices).text)
        cluster.create(NodeClass.KIND, node_class, dry_run=True)
        cluster.create(NodePool.KIND, pool, dry_run=True)
    del node_class["spec"]["role"]
    with pytest.raises(ApiError, match="instanceProfile"):
        cluster.create(NodeClass.KIND, node_class, dry_run=True)
