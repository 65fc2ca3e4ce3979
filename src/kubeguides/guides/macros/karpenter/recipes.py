"""How to create each requirement with each tool, written by the code behind `karpenter export`."""

from typing import NamedTuple

from kubeguides.guides.macros.blocks import fence
from kubeguides.karpenter.export import cloudformation, script, terraform
from kubeguides.karpenter.export.install import helm_command
from kubeguides.karpenter.model import roles
from kubeguides.karpenter.model.events import events
from kubeguides.karpenter.model.permissions import (
    DEFAULT_FEATURES,
    document,
    permissions,
    statement,
)
from kubeguides.karpenter.model.target import NAMESPACE, SERVICE_ACCOUNT, Target
from kubeguides.karpenter.model.versions import DEFAULT
from kubeguides.karpenter.plan import Change, calls
from kubeguides.text import to_yaml

EXAMPLE = Target("demo", "us-west-2", "123456789012")
_NODE_ROLE = EXAMPLE.iam_arn(f"role/{EXAMPLE.node_role_name}")


class Tab(NamedTuple):
    title: str
    reason: str
    """Why it is not a step."""
    code: str


def tabs(*parts: str) -> list[Tab]:
    """The tabs for some parts of `example_changes`. They refer to what earlier parts create."""
    every = example_changes(irsa="irsa" in parts)
    shown = [change for part in parts for change in every[part]]
    flat = [change for part in every.values() for change in part]
    earlier, upto = flat[: flat.index(shown[0])], flat[: flat.index(shown[-1]) + 1]
    blocks = terraform.resources(upto)
    stack = {k: v for k, v in _stack(upto).items() if k not in _stack(earlier)}
    return [
        Tab(
            "AWS CLI",
            "a separate test runs these commands against moto.",
            fence("\n\n".join(map(script.command, shown)), "bash"),
        ),
        Tab(
            "Terraform",
            "a separate test applies these resources to moto with OpenTofu.",
            fence("\n\n".join(blocks[each.key] for each in shown), "terraform"),
        ),
        Tab(
            "CloudFormation",
            "moto skips several of these types, so only cfn-lint checks them."
            if stack
            else "there is nothing to run.",
            fence(to_yaml({"Resources": stack}), "yaml")
            if stack
            else "CloudFormation cannot tag what another stack owns. Add the tag in the stack "
            "that has the subnets, or use the AWS CLI.",
        ),
    ]


def example_changes(
    *,
    irsa: bool = False,
    issuer: str = "oidc.eks.us-west-2.amazonaws.com/id/ISSUER_ID",
    subnets: tuple[str, ...] = ("SUBNET_A", "SUBNET_B"),
    group: str = "CLUSTER_SECURITY_GROUP",
) -> dict[str, list[Change]]:
    """The plan for a cluster that has nothing yet, by requirement."""
    target, pods = EXAMPLE, (NAMESPACE, SERVICE_ACCOUNT)
    node, controller, queue = target.node_role_name, target.controller_role_name, target.queue_name
    if irsa:
        trust = roles.irsa_trust(target, issuer, *pods)
        identity = [calls.oidc_provider(target, issuer), calls.role(target, controller, trust)]
    else:
        role = calls.role(target, controller, roles.pod_identity_trust(target, *pods))
        identity = [calls.agent(target), role, calls.association(target, *pods, role.arn)]
    needed = permissions(DEFAULT, DEFAULT_FEATURES)
    policy = document(*(statement(e, target, node_roles=[_NODE_ROLE], queue=queue) for e in needed))
    managed = [target.managed_policy_arn(each.name) for each in roles.NODE_POLICIES]
    return {
        "subnets": [calls.tag(target, "subnets", subnets)],
        "security-groups": [calls.tag(target, "security_groups", [group])],
        "node-role": [
            calls.role(target, node, roles.node_trust(target)),
            *(calls.attachment(target, node, arn) for arn in managed),
        ],
        "irsa" if irsa else "controller-role": identity,
        "permissions": [calls.inline_policy(target, controller, policy)],
        "queue": [calls.queue(target, queue)],
        "rules": [
            change
            for event in events(DEFAULT)
            for change in (calls.rule(target, event), calls.rule_target(target, event, queue))
        ],
        "spot-role": [calls.spot_role(target)],
        "node-access": [calls.access_entry(target, _NODE_ROLE)],
    }


def aws_auth_item() -> str:
    return fence(to_yaml([roles.aws_auth_entry(_NODE_ROLE)]), "yaml")


def helm(release: str) -> str:
    return fence(helm_command(release, DEFAULT, NAMESPACE), "bash")


def _stack(changes: list[Change]) -> dict[str, object]:
    owned = {each.key for each in changes}
    return cloudformation.resources([e for e in changes if cloudformation.expresses(e, owned)])
