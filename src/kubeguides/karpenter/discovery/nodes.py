"""The nodes' role: what it holds, and whether the cluster lets its instances join."""

import re
from datetime import timedelta
from typing import Literal

import msgspec
from msgspec import Struct

from kubeguides.karpenter import iam
from kubeguides.karpenter.discovery import identity, roles
from kubeguides.karpenter.discovery.objects import CONFIG_MAP, DaemonSet, NodeClass
from kubeguides.karpenter.discovery.reading import Json, Unseen, each, once, prefetch
from kubeguides.karpenter.discovery.roles import Role
from kubeguides.karpenter.discovery.setup import Setup
from kubeguides.karpenter.model import roles as model
from kubeguides.karpenter.model.roles import NodePolicy

_OTHER_CNIS = ("cilium", "calico-node", "antrea-agent", "kube-flannel-ds", "weave-net")
_CLOCK_SKEW = timedelta(minutes=1)


class NodeRole(Struct, frozen=True):
    name: str
    role: Role | None
    arn: str
    """The role's own ARN, or the one that it will have."""
    windows: bool = False


class Access(Struct, frozen=True):
    state: Literal["ok", "missing", "wrong"]
    via: Literal["access entry", "aws-auth"]
    problem: str = ""


@once
def node_roles(setup: Setup) -> list[NodeRole]:
    """The roles of the EC2NodeClasses; before there are any, the one prepared for them."""
    classes = setup.node_classes
    if classes[0].planned:
        wanted = [(name, False) for name in _prepared(setup)]
    else:
        names = each(lambda node_class: role_name(setup, node_class), classes)
        wanted = [(name, c.windows) for name, c in zip(names, classes, strict=True) if name]

    def find(name: str, windows: bool) -> NodeRole:
        role = roles.role(setup, name)
        arn = role.arn if role else setup.target.iam_arn(f"role/{name}")
        return NodeRole(name, role, arn, windows)

    return each(lambda item: find(*item), sorted(dict(sorted(wanted)).items()))


def role_name(setup: Setup, node_class: NodeClass) -> str:
    """Empty if the class names an instance profile that is missing or holds no role."""
    name = node_class.spec.instance_profile
    if not name or "/" in name:
        return node_class.spec.role
    found = setup.read("iam", "get_instance_profile", InstanceProfileName=name)
    held = found["InstanceProfile"]["Roles"] if found else []
    return str(held[0]["RoleName"]) if held else ""


def trusts_ec2(setup: Setup, role: Role) -> iam.Decision:
    context = {"aws:SourceAccount": setup.target.account}
    decisions = [
        iam.decide(
            iam.Request("sts:AssumeRole", role.arn, context, principal=("Service", service)),
            [role.trust],
        )
        for service in setup.target.ec2_services
    ]
    return iam.best(decisions)


def policy_gaps(setup: Setup, node_role: NodeRole) -> dict[NodePolicy, iam.Decision]:
    """The policies that the role needs, and whose work its own policies may not do."""
    role, target = node_role.role, setup.target
    held = roles.policies(setup, role.name) if role else []
    limits = roles.boundary(setup, role) if role else []
    ipv6 = (setup.cluster.get("kubernetesNetworkConfig") or {}).get("ipFamily") == "ipv6"
    cni = model.CNI_IPV6_POLICY if ipv6 else model.CNI_POLICY

    def decide(action: str) -> iam.Decision:
        resource = f"arn:{target.partition}:{action.partition(':')[0]}:{target.region}:{iam.ANY}"
        request = iam.Request(action, resource, {"aws:RequestedRegion": target.region})
        decision = iam.decide(request, held, limits=limits)
        return iam.Decision(decision.verdict, f"{action}: {decision.reason}")

    gaps = {}
    for policy in (model.WORKER_POLICY, model.REGISTRY_POLICY, cni):
        if failed := [found for found in map(decide, policy.actions) if not found.allowed]:
            gaps[policy] = iam.worst(failed)
    try:
        if cni in gaps and (node_role.windows or not _cni_uses_node_role(setup)):
            del gaps[cni]
    except Unseen as error:
        gaps[cni] = iam.Decision("unknown", f"aws-node may have its own role, but {error.cause}")
    return gaps


def access_entry(setup: Setup, arn: str) -> Json | None:
    if setup.authentication_mode == "CONFIG_MAP":
        return None
    found = setup.read("eks", "describe_access_entry", clusterName=setup.name, principalArn=arn)
    return found and dict(found["accessEntry"])


def map_roles(setup: Setup) -> list[Json]:
    """The items of `mapRoles` in aws-auth."""
    data = (setup.raw(CONFIG_MAP, "aws-auth", "kube-system") or {}).get("data") or {}
    try:
        return msgspec.yaml.decode(data.get("mapRoles") or "", type=list[Json] | None) or []
    except msgspec.MsgspecError as error:
        raise Unseen(
            "mapRoles in kube-system/aws-auth is not a YAML list of mappings",
            "Correct it with: kubectl edit configmap aws-auth -n kube-system",
        ) from error


def access(setup: Setup, node_role: NodeRole) -> Access:
    """How the role's nodes are let in. An access entry overrides aws-auth."""
    mode = setup.authentication_mode
    if entry := access_entry(setup, node_role.arn):
        problem = _entry_problem(entry, node_role)
        return Access("wrong" if problem else "ok", "access entry", problem)
    if mode == "API":
        return Access("missing", "access entry")
    wanted = model.aws_auth_entry(node_role.arn, windows=node_role.windows)
    items = {str(item.get("rolearn", "")).lower(): item for item in map_roles(setup)}
    if item := items.get(wanted["rolearn"].lower()):
        problem = _mapping_problem(item, wanted)
        return Access("wrong" if problem else "ok", "aws-auth", problem)
    with_path = any(model.without_path(arn) == wanted["rolearn"].lower() for arn in items)
    problem = "aws-auth has its ARN with the path, which never matches" if with_path else ""
    return Access("missing", "aws-auth" if mode == "CONFIG_MAP" else "access entry", problem)


def has_spot_role(setup: Setup) -> bool:
    return roles.role(setup, model.SPOT_ROLE) is not None


def _entry_problem(entry: Json, node_role: NodeRole) -> str:
    wanted = "EC2_WINDOWS" if node_role.windows else "EC2_LINUX"
    if entry.get("type") != wanted:
        return f"its access entry has the type {entry.get('type')}, not {wanted}"
    role, made = node_role.role, entry.get("createdAt")
    if not role or (made and role.created and made + _CLOCK_SKEW < role.created):
        return "its access entry belongs to an earlier role of the same name"
    return ""


def _mapping_problem(item: Json, wanted: Json) -> str:
    if lacking := [g for g in wanted["groups"] if g not in iam.listed(item.get("groups"))]:
        return f"its aws-auth mapping lacks {' and '.join(lacking)}"
    if not str(item.get("username")).startswith("system:node:{{"):
        return f"its aws-auth mapping has the username {item.get('username')}"
    return ""


def _prepared(setup: Setup) -> list[str]:
    """The roles that the controller may pass, or else one let in under Karpenter's name."""
    if setup.asked_node_role:
        return [setup.asked_node_role]
    conventional = setup.target.node_role_name

    def admitted() -> list[str]:
        arns = []
        if setup.authentication_mode != "CONFIG_MAP":
            arns = setup.items(
                "eks", "list_access_entries", "accessEntries", clusterName=setup.name
            )
        if setup.authentication_mode != "API" and not setup.blind:
            arns += [str(item.get("rolearn")) for item in map_roles(setup)]
        names = [arn.rpartition("/")[2] for arn in arns]
        # The cluster, or the node group that hosts the controller, may be named after Karpenter.
        return [
            name
            for name in names
            for rest in [name.replace(setup.name, "", 1).lower()]
            if "karpenter" in rest and not re.search("node-?group", rest)
        ]

    def existing(names: list[str]) -> list[str]:
        found = each(lambda name: roles.role(setup, name), names)
        return [role.name for role in found if role and not trusts_ec2(setup, role).refused]

    prefetch(lambda: roles.role(setup, conventional), lambda: identity.identity(setup))
    try:
        passed = existing(identity.granted_resources(setup, "iam:PassRole"))
    except Unseen:
        if not roles.role(setup, conventional):
            raise
        passed = []
    if passed or roles.role(setup, conventional):
        return passed or [conventional]
    return existing(admitted()) or [conventional]


def _cni_uses_node_role(setup: Setup) -> bool:
    where = ("kube-system", "aws-node")
    if identity.association(setup, *where) or identity.annotated_role(setup, *where):
        return False
    running = {each.name for each in setup.objects(DaemonSet)}
    return "aws-node" in running or running.isdisjoint(_OTHER_CNIS)
