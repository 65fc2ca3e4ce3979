"""A bare EKS cluster whose API server is a lab's, and ways to plan for it."""

from dataclasses import dataclass, field

import pytest

from kubeguides.karpenter import check, discover
from kubeguides.karpenter.discovery.objects import CONFIG_MAP, NodeClass
from kubeguides.karpenter.export import export_plan
from kubeguides.karpenter.plan import Choices, apply_plan, make_plan
from kubeguides.kube import Kind
from kubeguides.kube.objects import DEPLOYMENT
from kubeguides.lab import Settings, start_lab
from kubeguides.lab.karpenter.account import bare_cluster, serve_from
from kubeguides.lab.karpenter.charts import install_crd_chart


@dataclass
class Eks:
    aws: object
    kube: object
    bare: object
    asked: dict = field(default_factory=dict)
    """Arguments for `discover`."""

    def setup(self):
        return discover(self.bare.name, **{"aws": self.aws, "kube": self.kube} | self.asked)

    def plan(self, *requirements, **choices):
        return make_plan(self.setup(), *requirements, choices=Choices(**choices))

    def apply(self, *requirements, **choices):
        plan = self.plan(*requirements, **choices)
        apply_plan(self.setup(), plan)
        return plan

    def export(self, format, **choices):
        return export_plan(self.setup(), format, choices=Choices(**choices))

    def troubles(self):
        """What keeps the check from being green."""
        findings = check(self.setup())
        return [f for f in findings if f.status == "fail" or (f.status != "ok" and f.required)]

    def tagged(self):
        """The discovery tag's value on each resource that has it."""
        filters = [{"Name": "key", "Values": ["karpenter.sh/discovery"]}]
        tags = self.aws.client("ec2").describe_tags(Filters=filters)["Tags"]
        return {tag["ResourceId"]: tag["Value"] for tag in tags}

    def tag(self, resource, value):
        tags = [{"Key": "karpenter.sh/discovery", "Value": value}]
        self.aws.client("ec2").create_tags(Resources=[resource], Tags=tags)

    def add_node_class(self, name="default", **spec):
        terms = [{"tags": {"karpenter.sh/discovery": self.bare.name}}]
        usual = {"subnetSelectorTerms": terms, "securityGroupSelectorTerms": terms}
        self.kube.apply(NodeClass.KIND, {"metadata": {"name": name}, "spec": usual | spec})


@pytest.fixture(scope="session")
def lab():
    running = start_lab(Settings(scenario="basic"))
    install_crd_chart(running.cluster())
    yield running
    running.close()


@pytest.fixture
def new_eks(aws_in, lab):
    """`new_eks(name, region=..., mode=...)`. With `served=False`, the lab is another cluster."""
    kube = lab.cluster()

    def create(name="demo", *, region="us-west-2", served=True, **settings):
        aws = aws_in(region)
        bare = bare_cluster(aws, name, **settings)
        if served:
            serve_from(aws, name, lab.kubeconfig)
        return Eks(aws, kube, bare)

    yield create
    kube.delete(CONFIG_MAP, "aws-auth", namespace="kube-system")
    kube.delete(DEPLOYMENT, "karpenter", namespace="kube-system")
    accounts = Kind("", "v1", "ServiceAccount", "serviceaccounts")
    kube.delete(accounts, "karpenter", namespace="kube-system")
    for each in kube.list(NodeClass):
        kube.delete(NodeClass.KIND, each.name)


@pytest.fixture
def eks(new_eks):
    return new_eks()
