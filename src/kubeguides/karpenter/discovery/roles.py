"""IAM roles and their policies."""

import json
import re
from collections.abc import Iterable
from datetime import datetime

from msgspec import Struct

from kubeguides.karpenter.discovery.eks import Eks
from kubeguides.karpenter.discovery.reading import Json, Unseen, each, once, prefetch
from kubeguides.karpenter.iam import Policy, listed, names_action


class Role(Struct, frozen=True):
    name: str
    arn: str
    trust: Policy
    tags: dict[str, str]
    boundary_arn: str
    created: datetime | None


def tags(resource: Json) -> dict[str, str]:
    return {tag["Key"]: tag.get("Value", "") for tag in resource.get("Tags") or []}


def parsed(name: str, text: str | None) -> Policy:
    """A policy that AWS returns as text. No text is an empty policy."""
    try:
        document = json.loads(text or "{}")
    except ValueError:
        document = None
    return Policy(name, document if isinstance(document, dict) else None)


def name_in(eks: Eks, arn: str) -> str:
    """The name of the role that an ARN stands for, which must be in the cluster's account."""
    if re.match(r"arn:[\w-]+:iam::\d+:role/", arn) and not arn.startswith(eks.target.iam_arn("")):
        raise Unseen(f"{arn} is in another account", "Check that role by hand in its own account")
    return arn.rpartition("/")[2]


def role(eks: Eks, name: str) -> Role | None:
    answer = re.fullmatch(r"[\w+=,.@-]{1,64}", name) and eks.read("iam", "get_role", RoleName=name)
    if not answer:
        return None
    found = answer["Role"]
    return Role(
        found["RoleName"],
        found["Arn"],
        Policy("the trust policy", found.get("AssumeRolePolicyDocument") or {}),
        tags(found),
        (found.get("PermissionsBoundary") or {}).get("PermissionsBoundaryArn", ""),
        found.get("CreateDate"),
    )


@once
def policies(eks: Eks, name: str) -> list[Policy]:
    """A role's managed and inline policies. One that cannot be read has no document."""

    def attached() -> list[Policy]:
        found = eks.items("iam", "list_attached_role_policies", "AttachedPolicies", RoleName=name)
        return each(lambda policy: _managed(eks, policy["PolicyArn"]), found)

    def inline() -> list[Policy]:
        found = eks.items("iam", "list_role_policies", "PolicyNames", RoleName=name)
        return each(lambda policy: _inline(eks, name, policy), found)

    prefetch(attached, inline)
    return attached() + inline()


def boundary(eks: Eks, of: Role) -> list[Policy]:
    """The role's permissions boundary, if it has one."""
    if not of.boundary_arn:
        return []
    policy = _managed(eks, of.boundary_arn)
    return [Policy(f"the permissions boundary {policy.name}", policy.document, policy.arn)]


def named_resources(held: Iterable[Policy], action: str) -> list[str]:
    """The ARNs, without wildcards, on which policies allow an action."""
    arns = [
        arn
        for policy in held
        for statement in policy.statements
        if statement.get("Effect") == "Allow" and names_action(statement, action)
        for arn in listed(statement.get("Resource"))
        if f":{action.partition(':')[0]}:" in arn and not re.search(r"[*?$]", arn)
    ]
    return list(dict.fromkeys(arns))


def _managed(eks: Eks, arn: str) -> Policy:
    name = arn.rpartition("/")[2]
    try:
        head = eks.read("iam", "get_policy", PolicyArn=arn)
        version = head and eks.read(
            "iam", "get_policy_version", PolicyArn=arn, VersionId=head["Policy"]["DefaultVersionId"]
        )
    except Unseen as error:
        return Policy(f"{name} ({error.cause})", None, arn)
    return Policy(name, version["PolicyVersion"]["Document"] if version else None, arn)


def _inline(eks: Eks, role_name: str, name: str) -> Policy:
    try:
        found = eks.read("iam", "get_role_policy", RoleName=role_name, PolicyName=name)
    except Unseen as error:
        return Policy(f"{name} ({error.cause})", None)
    return Policy(name, found["PolicyDocument"] if found else None)
