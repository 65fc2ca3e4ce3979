"""A plan, and the changes that it is made of. Each change is one call that only adds."""

import json
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from msgspec import Struct

from kubeguides.karpenter.model.target import Target
from kubeguides.text import printable

Json = dict[str, Any]
IdentityKind = Literal["pod-identity", "irsa"]

MAP_ROLE = "kubernetes:MapRole"
"""The one action that is not AWS's: add an item to `mapRoles` in the aws-auth ConfigMap."""

DOCUMENTS = frozenset(["AssumeRolePolicyDocument", "EventPattern", "Policy", "PolicyDocument"])
"""Parameters that AWS takes as JSON text. A plan holds them as data."""


class Change(Struct, frozen=True):
    """One API call."""

    key: str
    """Its name in Terraform and CloudFormation, which stays the same from export to export."""
    summary: str
    action: str
    """Such as `iam:CreateRole`."""
    parameters: Json
    arn: str = ""
    """Of what it creates, where that is known beforehand."""
    amends: str = ""
    """The key of the role, queue or rule that it adds to."""

    @property
    def service(self) -> str:
        return self.action.partition(":")[0]

    @property
    def operation(self) -> str:
        return self.action.partition(":")[2]


class Manual(NamedTuple):
    """Something that is wrong, and that adding cannot mend. The text says what to do."""

    text: str


class Note(NamedTuple):
    text: str


Item = Change | Manual | Note


class Choices(Struct, frozen=True, kw_only=True):
    """What to use where something has to be created."""

    identity: IdentityKind | None = None
    """By default the kind in use, else IRSA on Fargate and Pod Identity elsewhere."""
    subnets: Sequence[str] = ()
    """Ids. By default the cluster's private subnets."""
    security_groups: Sequence[str] = ()
    """Ids. By default the cluster security group."""
    permissions_boundary: str = ""
    """The ARN of a policy, for each new role."""


class Plan(Struct, frozen=True, kw_only=True):
    """What is missing, in the order in which it can be made."""

    target: Target
    context: str | None
    """The kubeconfig context that was read. None unless it is this cluster."""
    changes: list[Change]
    manual: list[str]
    """What is wrong and cannot be mended by adding something, each with what to do."""
    notes: list[str]

    def __str__(self) -> str:
        lines = [f"+ {each.summary}" for each in self.changes] or ["No changes."]
        lines += [f"to do: {each}" for each in self.manual]
        lines += [f"note: {each}" for each in self.notes]
        return "\n".join(map(printable, lines))


def compact(document: Json) -> str:
    """JSON with no white space, which is what IAM's size limits count."""
    return json.dumps(document, separators=(",", ":"))


def as_sent(parameters: Json) -> Json:
    """The parameters as AWS takes them, with each document as text."""
    sent = {key: compact(each) if key in DOCUMENTS else each for key, each in parameters.items()}
    return sent | (
        {"Attributes": as_sent(parameters["Attributes"])} if "Attributes" in sent else {}
    )


def name_in(arn: str) -> str:
    """`b` for `arn:aws:iam::1:role/a/b` and for `arn:aws:sqs:r:1:b`."""
    return arn.rpartition(":")[2].rpartition("/")[2]
