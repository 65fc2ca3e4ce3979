"""What nodes need: their role, a way into the cluster, and the Spot role."""

from collections.abc import Iterator

from kubeguides.karpenter.discovery import nodes
from kubeguides.karpenter.discovery.setup import Setup
from kubeguides.karpenter.model.roles import CNI_IPV6_POLICY, CNI_POLICY, node_trust
from kubeguides.karpenter.plan import calls
from kubeguides.karpenter.plan.model import Choices, Item, Manual
from kubeguides.karpenter.plan.roles import creating, refuse_another_clusters, trusting

_CORRECTION = {
    "access entry": "Delete it with `aws eks delete-access-entry`, and run this again",
    "aws-auth": "Correct it with `kubectl edit -n kube-system configmap/aws-auth`",
}


def role(setup: Setup, choices: Choices) -> Iterator[Item]:
    trust = node_trust(setup.target)
    for node_class in setup.node_classes:
        if node_class.spec.instance_profile and not nodes.role_name(setup, node_class):
            yield Manual(
                f"the instance profile of EC2NodeClass {node_class.name} is missing or empty. "
                "Create it with the node role in it, or set spec.role instead"
            )
    for each in nodes.node_roles(setup):
        if not each.role:
            yield creating(setup, each.name, trust, choices)
        else:
            if all(node_class.planned for node_class in setup.node_classes):
                refuse_another_clusters(setup, each.role, "--node-role")
            yield from trusting(setup, each.role, nodes.trusts_ec2(setup, each.role), trust, "EC2")
        yield from _policies(setup, each)


def _policies(setup: Setup, node_role: nodes.NodeRole) -> Iterator[Item]:
    target, name = setup.target, node_role.name
    for policy, decision in nodes.policy_gaps(setup, node_role).items():
        # Unseen, the cluster is taken to have the VPC CNI as EKS installs it.
        usual = setup.blind and policy in (CNI_POLICY, CNI_IPV6_POLICY)
        if decision.verdict != "not allowed" and not (usual and decision.verdict == "unknown"):
            yield Manual(f"role {name} may lack {decision.reason}. Review its policies")
        elif policy == CNI_IPV6_POLICY:
            yield calls.cni_ipv6_policy(target, name)
        else:
            yield calls.attachment(target, name, target.managed_policy_arn(policy.name))


def spot_role(setup: Setup, choices: Choices) -> Iterator[Item]:
    if not nodes.has_spot_role(setup):
        yield calls.spot_role(setup.target)


def access(setup: Setup, choices: Choices) -> Iterator[Item]:
    """By the means that the authentication mode allows. A change of mode cannot be undone."""
    for each in nodes.node_roles(setup):
        found = _access(setup, each)
        if found.state == "wrong":
            yield Manual(f"role {each.name}: {found.problem}. {_CORRECTION[found.via]}")
        elif found.state == "ok":
            continue
        elif found.via == "access entry":
            kind = "EC2_WINDOWS" if each.windows else "EC2_LINUX"
            yield calls.access_entry(setup.target, each.arn, kind)
        elif setup.blind:
            yield Manual(
                f"role {each.name} must be in aws-auth, as the authentication mode is CONFIG_MAP. "
                "Run this again with a --context for this cluster"
            )
        else:
            yield calls.map_role(setup.target, each.arn, windows=each.windows)


def _access(setup: Setup, node_role: nodes.NodeRole) -> nodes.Access:
    if not setup.blind or nodes.access_entry(setup, node_role.arn):
        return nodes.access(setup, node_role)
    by_entry = setup.authentication_mode != "CONFIG_MAP"
    return nodes.Access("missing", "access entry" if by_entry else "aws-auth")
