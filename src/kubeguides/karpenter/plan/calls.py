"""The call that creates each thing. Nothing here reads AWS, so the pages use it too."""

import re
from collections.abc import Mapping, Sequence
from hashlib import sha256

from kubeguides.karpenter.model import events, roles
from kubeguides.karpenter.model.permissions import document
from kubeguides.karpenter.model.target import (
    DISCOVERY_TAG,
    NAMESPACE,
    SERVICE_ACCOUNT,
    Target,
    fitted,
)
from kubeguides.karpenter.plan.model import MAP_ROLE, Change, Json, name_in

MARK = "kubeguides/karpenter"
"""The tag by which a later plan knows what an earlier one created. It holds the cluster's ARN."""


def words(name: str) -> list[str]:
    """`create open id connect provider`, from a name in any case style."""
    return [each.lower() for each in re.findall(r"[A-Z]+(?![a-z])\d*|[A-Z]?[a-z0-9]+", name)]


def policy_name(target: Target) -> str:
    return fitted(f"Karpenter-{target.name}-{target.region}", 128)


def rule_name(target: Target, event: events.Event) -> str:
    return fitted(f"Karpenter-{target.name}-{event.name}", 64)


def role_description(target: Target) -> str:
    return f"For Karpenter on {target.arn}"


def tag(target: Target, key: str, ids: Sequence[str]) -> Change:
    """One call for all, so that stopping cannot leave half of them tagged."""
    return Change(
        key,
        f"tag {', '.join(sorted(ids))} with {DISCOVERY_TAG}={target.name}",
        "ec2:CreateTags",
        {"Resources": sorted(ids), "Tags": pairs({DISCOVERY_TAG: target.name})},
    )


def role(target: Target, name: str, trust: Json, *, boundary: str = "") -> Change:
    parameters = {
        "RoleName": name,
        "Description": role_description(target),
        **({"PermissionsBoundary": boundary} if boundary else {}),
        "AssumeRolePolicyDocument": trust,
        "Tags": pairs(_mark(target)),
    }
    arn = target.iam_arn(f"role/{name}")
    return Change(_role_key(target, name), f"create role {name}", "iam:CreateRole", parameters, arn)


def trust(target: Target, name: str, policy: Json, who: str) -> Change:
    return _to_role(
        target,
        name,
        "trust",
        f"add {who} to the trust policy of role {name}",
        "iam:UpdateAssumeRolePolicy",
        PolicyDocument=policy,
    )


def attachment(target: Target, name: str, policy_arn: str) -> Change:
    policy = name_in(policy_arn)
    return _to_role(
        target,
        name,
        "_".join(words(policy)).removeprefix("amazon_"),
        f"attach {policy} to role {name}",
        "iam:AttachRolePolicy",
        PolicyArn=policy_arn,
    )


def inline_policy(target: Target, name: str, policy: Json, what: str = "what it needs") -> Change:
    return _to_role(
        target,
        name,
        "policy",
        f"allow role {name} {what}",
        "iam:PutRolePolicy",
        PolicyName=policy_name(target),
        PolicyDocument=policy,
    )


def cni_ipv6_policy(target: Target, name: str) -> Change:
    """AWS manages no policy for the VPC CNI on IPv6."""
    describe = ["ec2:DescribeInstances", "ec2:DescribeTags"]
    interfaces = f"arn:{target.partition}:ec2:*:*:network-interface/*"
    return _to_role(
        target,
        name,
        "cni_ipv6",
        f"allow role {name} to give pods IPv6 addresses",
        "iam:PutRolePolicy",
        PolicyName=fitted(f"KarpenterIPv6-{target.name}-{target.region}", 128),
        PolicyDocument=document(
            {
                "Effect": "Allow",
                "Action": [*roles.CNI_IPV6_POLICY.actions, *describe],
                "Resource": "*",
            },
            {"Effect": "Allow", "Action": "ec2:CreateTags", "Resource": interfaces},
        ),
    )


def oidc_provider(target: Target, issuer: str) -> Change:
    return Change(
        "oidc_provider",
        "create the IAM OIDC provider for the cluster's issuer",
        "iam:CreateOpenIDConnectProvider",
        {
            "Url": f"https://{issuer}",
            "ClientIDList": [roles.IRSA_AUDIENCE],
            "Tags": pairs(_mark(target)),
        },
        target.iam_arn(f"oidc-provider/{issuer}"),
    )


def oidc_audience(provider_arn: str) -> Change:
    return Change(
        "oidc_audience",
        f"add the audience {roles.IRSA_AUDIENCE} to the cluster's IAM OIDC provider",
        "iam:AddClientIDToOpenIDConnectProvider",
        {"OpenIDConnectProviderArn": provider_arn, "ClientID": roles.IRSA_AUDIENCE},
        amends="oidc_provider",
    )


def agent(target: Target) -> Change:
    return Change(
        "pod_identity_agent",
        f"install the add-on {roles.POD_IDENTITY_AGENT}",
        "eks:CreateAddon",
        _in_cluster(target, addonName=roles.POD_IDENTITY_AGENT),
    )


def association(target: Target, namespace: str, account: str, role_arn: str) -> Change:
    who = f"{namespace}/{account}"
    return Change(
        "association" + _unless(who, f"{NAMESPACE}/{SERVICE_ACCOUNT}"),
        f"associate service account {who} with role {name_in(role_arn)}",
        "eks:CreatePodIdentityAssociation",
        _in_cluster(target, namespace=namespace, serviceAccount=account, roleArn=role_arn),
    )


def queue(target: Target, name: str) -> Change:
    arn = target.queue_arn(name)
    attributes = events.QUEUE_ATTRIBUTES | {"Policy": events.queue_policy(arn)}
    return Change(
        _queue_key(target, name),
        f"create queue {name}, which EventBridge may write to",
        "sqs:CreateQueue",
        {"QueueName": name, "Attributes": attributes, "tags": _mark(target)},
        arn,
    )


def queue_policy(target: Target, name: str, url: str, policy: Json) -> Change:
    key = _queue_key(target, name)
    return Change(
        f"{key}_policy",
        f"add EventBridge to the policy of queue {name}",
        "sqs:SetQueueAttributes",
        {"QueueUrl": url, "Attributes": {"Policy": policy}},
        amends=key,
    )


def rule(target: Target, event: events.Event) -> Change:
    name = rule_name(target, event)
    return Change(
        "_".join(words(event.name)),
        f"create rule {name}",
        "events:PutRule",
        {"Name": name, "EventPattern": event.pattern, "Tags": pairs(_mark(target))},
        f"arn:{target.partition}:events:{target.region}:{target.account}:rule/{name}",
    )


def rule_target(target: Target, event: events.Event, queue_name: str) -> Change:
    key, other = rule(target, event).key, _unless(queue_name, target.queue_name)
    receiver = {"Id": events.TARGET_ID + other, "Arn": target.queue_arn(queue_name)}
    return Change(
        f"{key}_target{other}",
        f"send {event.name} events to queue {queue_name}",
        "events:PutTargets",
        {"Rule": rule_name(target, event), "Targets": [receiver]},
        amends=key,
    )


def spot_role(target: Target) -> Change:
    """A service-linked role cannot be created with tags, so its description is its mark."""
    return Change(
        "spot_role",
        f"create the service-linked role {roles.SPOT_ROLE}",
        "iam:CreateServiceLinkedRole",
        {"AWSServiceName": roles.SPOT_SERVICE, "Description": role_description(target)},
    )


def access_entry(target: Target, role_arn: str, kind: str = "EC2_LINUX") -> Change:
    name = name_in(role_arn)
    return Change(
        f"{_role_key(target, name)}_access",
        f"create an access entry of type {kind} for role {name}",
        "eks:CreateAccessEntry",
        _in_cluster(target, principalArn=role_arn, type=kind),
    )


def map_role(target: Target, role_arn: str, *, windows: bool = False) -> Change:
    name = name_in(role_arn)
    return Change(
        f"{_role_key(target, name)}_mapping",
        f"add role {name} to mapRoles in the ConfigMap kube-system/aws-auth",
        MAP_ROLE,
        roles.aws_auth_entry(role_arn, windows=windows),
    )


def _to_role(
    target: Target, name: str, part: str, summary: str, action: str, **parameters: object
) -> Change:
    key = _role_key(target, name)
    return Change(f"{key}_{part}", summary, action, {"RoleName": name, **parameters}, amends=key)


def _role_key(target: Target, name: str) -> str:
    usual = {target.node_role_name: "node_role", target.controller_role_name: "controller_role"}
    return usual.get(name) or "role" + _unless(name, "")


def _queue_key(target: Target, name: str) -> str:
    return "queue" + _unless(name, target.queue_name)


def _unless(name: str, usual: str) -> str:
    """What sets a key apart: nothing for the usual name, else a digest of the name."""
    return "" if name == usual else f"_{sha256(name.encode()).hexdigest()[:8]}"


def _in_cluster(target: Target, **parameters: str) -> Json:
    return {"clusterName": target.name, **parameters, "tags": _mark(target)}


def _mark(target: Target) -> dict[str, str]:
    return {MARK: target.arn}


def pairs(tags: Mapping[str, str]) -> list[Json]:
    return [{"Key": key, "Value": value} for key, value in tags.items()]
