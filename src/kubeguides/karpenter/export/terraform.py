"""The changes as Terraform, for version 6 of the AWS provider."""

from collections.abc import Callable, Mapping, Sequence

from kubeguides.karpenter.export.hcl import Expression, block, call
from kubeguides.karpenter.export.references import Reference, linked, tags_of
from kubeguides.karpenter.model.target import Target
from kubeguides.karpenter.plan.model import Change, Json

_TYPES: dict[str, tuple[str, Callable[[Json], Json]]] = {
    "ec2:CreateTags": (
        "aws_ec2_tag",
        lambda p: {
            "for_each": call("toset", p["Resources"]),
            "resource_id": Expression("each.key"),
            "key": p["Tags"][0]["Key"],
            "value": p["Tags"][0]["Value"],
        },
    ),
    "iam:CreateRole": (
        "aws_iam_role",
        lambda p: {
            "name": p["RoleName"],
            "description": p.get("Description"),
            "permissions_boundary": p.get("PermissionsBoundary"),
            "assume_role_policy": call("jsonencode", p["AssumeRolePolicyDocument"]),
        },
    ),
    "iam:AttachRolePolicy": (
        "aws_iam_role_policy_attachment",
        lambda p: {"role": p["RoleName"], "policy_arn": p["PolicyArn"]},
    ),
    "iam:PutRolePolicy": (
        "aws_iam_role_policy",
        lambda p: {
            "name": p["PolicyName"],
            "role": p["RoleName"],
            "policy": call("jsonencode", p["PolicyDocument"]),
        },
    ),
    "iam:CreateOpenIDConnectProvider": (
        "aws_iam_openid_connect_provider",
        lambda p: {"url": p["Url"], "client_id_list": p["ClientIDList"]},
    ),
    "iam:CreateServiceLinkedRole": (
        "aws_iam_service_linked_role",
        lambda p: {"aws_service_name": p["AWSServiceName"], "description": p["Description"]},
    ),
    "eks:CreateAddon": (
        "aws_eks_addon",
        lambda p: {"cluster_name": p["clusterName"], "addon_name": p["addonName"]},
    ),
    "eks:CreatePodIdentityAssociation": (
        "aws_eks_pod_identity_association",
        lambda p: {
            "cluster_name": p["clusterName"],
            "namespace": p["namespace"],
            "service_account": p["serviceAccount"],
            "role_arn": p["roleArn"],
        },
    ),
    "eks:CreateAccessEntry": (
        "aws_eks_access_entry",
        lambda p: {
            "cluster_name": p["clusterName"],
            "principal_arn": p["principalArn"],
            "type": p["type"],
        },
    ),
    "sqs:CreateQueue": (
        "aws_sqs_queue",
        lambda p: {
            "name": p["QueueName"],
            "message_retention_seconds": int(p["Attributes"]["MessageRetentionPeriod"]),
            "kms_master_key_id": p["Attributes"].get("KmsMasterKeyId"),
            "sqs_managed_sse_enabled": None if "KmsMasterKeyId" in p["Attributes"] else True,
            "policy": call("jsonencode", p["Attributes"]["Policy"]),
        },
    ),
    "events:PutRule": (
        "aws_cloudwatch_event_rule",
        lambda p: {"name": p["Name"], "event_pattern": call("jsonencode", p["EventPattern"])},
    ),
    "events:PutTargets": (
        "aws_cloudwatch_event_target",
        lambda p: {
            "rule": p["Rule"],
            "target_id": p["Targets"][0]["Id"],
            "arn": p["Targets"][0]["Arn"],
        },
    ),
}


def expresses(change: Change, owned: set[str]) -> bool:
    """Terraform can put a policy of its own on anyone's role, and otherwise needs to own it."""
    ours = not change.amends or change.amends in owned or change.action == "iam:PutRolePolicy"
    return change.action in _TYPES and ours


def resources(changes: Sequence[Change]) -> dict[str, str]:
    """Each change's block, by its key."""
    blocks = {}
    for change, parameters in linked(changes, _expression):
        kind, arguments = _TYPES[change.action]
        body = arguments(parameters) | {"tags": tags_of(change) or None}
        blocks[change.key] = block(f'resource "{kind}" "karpenter_{change.key}"', body)
    return blocks


def module(target: Target, changes: Sequence[Change], existing: Mapping[str, str]) -> str:
    """The resources, a guard on account and region, and an import for each that exists."""
    imports = [
        block("import", {"to": Expression(_address(each)), "id": existing[each.key]})
        for each in changes
        if each.key in existing
    ]
    if imports:
        imports[0] = f"# These exist. An import does nothing once the state holds it.\n{imports[0]}"
    return "\n\n".join([_guard(target), *resources(changes).values(), *imports])


def _guard(target: Target) -> str:
    check = {
        "condition": Expression(f'self.arn == "{target.arn}"'),
        "error_message": f"The AWS provider must use account {target.account} in {target.region}.",
    }
    lifecycle = block("lifecycle", {}, block("postcondition", check))
    return block('data "aws_eks_cluster" "karpenter"', {"name": target.name}, lifecycle)


def _address(change: Change) -> str:
    return f"{_TYPES[change.action][0]}.karpenter_{change.key}"


def _expression(reference: Reference) -> Expression:
    return Expression(f"{_address(reference.change)}.{reference.attribute}")
