"""What goes into the cluster: the chart's values, and a first EC2NodeClass and NodePool."""

from collections.abc import Sequence
from textwrap import indent

from msgspec.structs import asdict

from kubeguides.karpenter.discovery import interruption, network, nodes
from kubeguides.karpenter.discovery.objects import Term
from kubeguides.karpenter.discovery.setup import Setup
from kubeguides.karpenter.model.charts import CHART, CRD_CHART
from kubeguides.karpenter.model.roles import IRSA_ANNOTATION
from kubeguides.karpenter.model.versions import Version
from kubeguides.karpenter.plan.controller import identity_kind, role_arn
from kubeguides.karpenter.plan.model import Choices, Json
from kubeguides.karpenter.plan.network import select_security_groups, select_subnets

_SIZE = {"cpu": "1", "memory": "1Gi"}
_REQUIREMENTS = (
    ("kubernetes.io/os", "In", ["linux"]),
    ("kubernetes.io/arch", "In", ["amd64"]),
    ("karpenter.sh/capacity-type", "In", ["on-demand"]),
    ("karpenter.k8s.aws/instance-category", "In", ["c", "m", "r"]),
    ("karpenter.k8s.aws/instance-generation", "Gt", ["4"]),
)


def helm_command(release: str, version: Version, namespace: str) -> str:
    """Install or upgrade `karpenter-crd`, or `karpenter` with values.yaml."""
    chart, rest = (CHART, " --values values.yaml") if release == "karpenter" else (CRD_CHART, "")
    create = "" if namespace == "kube-system" else " --create-namespace"
    return (
        f"helm upgrade --install {release} {chart} \\\n"
        f"  --version {version} --namespace {namespace}{create}{rest} --wait"
    )


def helm_values(setup: Setup, choices: Choices) -> tuple[list[str], list[Json]]:
    settings: Json = {"clusterName": setup.target.name}
    if queue := interruption.queue_name(setup):
        settings["interruptionQueue"] = queue
    if _isolated(setup):
        settings["isolatedVPC"] = True
    account: Json = {"name": setup.service_account}
    if identity_kind(setup, choices) == "irsa":
        account["annotations"] = {IRSA_ANNOTATION: role_arn(setup)}
    controller: Json = {"resources": {"requests": _SIZE, "limits": _SIZE}}
    values: Json = {"settings": settings, "serviceAccount": account, "controller": controller}
    if setup.on_fargate:
        controller["env"] = [{"name": "AWS_REGION", "value": setup.target.region}]
        values["dnsPolicy"] = "Default"
    heading = [f"Values for the chart karpenter {setup.version}, in namespace {setup.namespace}."]
    if setup.controller:
        heading.append("It is installed: merge these into its values, which they do not repeat.")
    else:
        heading.append("Save them as values.yaml, and run:")
        for release in ("karpenter-crd", "karpenter"):
            heading.append(indent(helm_command(release, setup.version, setup.namespace), "  "))
    return heading, [values]


def manifests(setup: Setup, choices: Choices) -> tuple[list[str], list[Json]]:
    linux = [each.name for each in nodes.node_roles(setup) if not each.windows]
    node_class = {
        "apiVersion": "karpenter.k8s.aws/v1",
        "kind": "EC2NodeClass",
        "metadata": {"name": "default"},
        "spec": {
            "role": next(iter(linux), setup.target.node_role_name),
            "amiSelectorTerms": [{"alias": "al2023@latest"}],
            "subnetSelectorTerms": _written(select_subnets(setup, choices).terms),
            "securityGroupSelectorTerms": _written(select_security_groups(setup, choices).terms),
        },
    }
    template = {
        "nodeClassRef": {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"},
        "requirements": [
            {"key": key, "operator": operator, "values": values}
            for key, operator, values in _REQUIREMENTS
        ],
    }
    pool = {
        "apiVersion": "karpenter.sh/v1",
        "kind": "NodePool",
        "metadata": {"name": "default"},
        "spec": {"template": {"spec": template}, "limits": {"cpu": "100"}},
    }
    heading = [
        "For production, pin the AMI alias: with @latest, each new image replaces every node."
    ]
    if any(each.name == "default" and not each.planned for each in setup.node_classes):
        heading.append(
            "The cluster has an EC2NodeClass default. Run `kubectl diff` before applying."
        )
    if _isolated(setup):
        heading.append(
            "The VPC has no route to the internet. Unless it reaches IAM, create an instance "
            "profile for the role, and set spec.instanceProfile in place of spec.role."
        )
    return heading, [node_class, pool]


def _isolated(setup: Setup) -> bool:
    return all(network.egress(setup, each) == "none" for each in network.vpc_subnets(setup))


def _written(terms: Sequence[Term]) -> list[Json]:
    return [{field: value for field, value in asdict(each).items() if value} for each in terms]
