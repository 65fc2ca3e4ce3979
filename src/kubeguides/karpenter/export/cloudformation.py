"""The changes as a CloudFormation template."""

from collections.abc import Callable, Sequence

from kubeguides.karpenter.export.references import Reference, linked, tags_of
from kubeguides.karpenter.model.target import Target, fitted
from kubeguides.karpenter.plan.model import Change, Json
from kubeguides.text import to_yaml


def _capitalised(parameters: Json) -> Json:
    return {key[0].upper() + key[1:]: value for key, value in parameters.items()}


def _queue(parameters: Json) -> Json:
    attributes = parameters["Attributes"]
    key = attributes.get("KmsMasterKeyId")
    return {
        "QueueName": parameters["QueueName"],
        "MessageRetentionPeriod": int(attributes["MessageRetentionPeriod"]),
        **({"KmsMasterKeyId": key} if key else {"SqsManagedSseEnabled": True}),
    }


_TYPES: dict[str, tuple[str, Callable[[Json], Json]]] = {
    "iam:CreateRole": ("AWS::IAM::Role", dict),
    "iam:PutRolePolicy": ("AWS::IAM::RolePolicy", dict),
    "iam:CreateOpenIDConnectProvider": (
        "AWS::IAM::OIDCProvider",
        lambda p: {"Url": p["Url"], "ClientIdList": p["ClientIDList"]},
    ),
    "iam:CreateServiceLinkedRole": ("AWS::IAM::ServiceLinkedRole", dict),
    "eks:CreateAddon": ("AWS::EKS::Addon", _capitalised),
    "eks:CreatePodIdentityAssociation": ("AWS::EKS::PodIdentityAssociation", _capitalised),
    "eks:CreateAccessEntry": ("AWS::EKS::AccessEntry", _capitalised),
    "sqs:CreateQueue": ("AWS::SQS::Queue", _queue),
    "events:PutRule": ("AWS::Events::Rule", dict),
}
_PROPERTIES: dict[str, tuple[str, Callable[[Json], object]]] = {
    "iam:AttachRolePolicy": ("ManagedPolicyArns", lambda p: p["PolicyArn"]),
    "events:PutTargets": ("Targets", lambda p: p["Targets"][0]),
}
"""Calls that CloudFormation writes as a list on the resource that they add to."""
_SHARED = ("AWS::IAM::OIDCProvider", "AWS::IAM::ServiceLinkedRole", "AWS::EKS::Addon")
"""Other workloads come to rely on these, so they outlive the stack."""


def expresses(change: Change, owned: set[str]) -> bool:
    return change.action in _TYPES or (change.action in _PROPERTIES and change.amends in owned)


def deployment(target: Target, *, some_exist: bool) -> str:
    """How to deploy the template."""
    stack = fitted(f"karpenter-{target.name.replace('_', '-')}", 128)
    command = (
        f"  aws cloudformation deploy --region {target.region} --stack-name {stack} \\\n"
        "    --capabilities CAPABILITY_NAMED_IAM --template-file FILE"
    )
    caution = (
        "\nSome of it exists. Update the stack that created it; if no stack did, import those "
        "resources first, as creating them again fails."
    )
    return f"Deploy it in account {target.account}:\n{command}{caution if some_exist else ''}"


def template(target: Target, changes: Sequence[Change]) -> str:
    head = {
        "AWSTemplateFormatVersion": "2010-09-09",
        "Description": f"Prerequisites of Karpenter for {target.arn}",
    }
    # A template must have a resource. This one makes nothing.
    nothing = {"Nothing": {"Type": "AWS::CloudFormation::WaitConditionHandle"}}
    return to_yaml(head | {"Resources": resources(changes) or nothing}).rstrip()


def resources(changes: Sequence[Change]) -> Json:
    made: Json = {}
    for change, parameters in linked(changes, _intrinsic):
        if change.action in _PROPERTIES:
            name, item = _PROPERTIES[change.action]
            made[_id(change.amends)]["Properties"].setdefault(name, []).append(item(parameters))
            continue
        kind, properties = _TYPES[change.action]
        kept = ("DeletionPolicy", "UpdateReplacePolicy") if kind in _SHARED else ()
        tags = [{"Key": key, "Value": value} for key, value in tags_of(change).items()]
        made[_id(change.key)] = {
            "Type": kind,
            **dict.fromkeys(kept, "Retain"),
            "Properties": properties(parameters) | ({"Tags": tags} if tags else {}),
        }
        if kind == "AWS::SQS::Queue":
            made[f"{_id(change.key)}Policy"] = {
                "Type": "AWS::SQS::QueuePolicy",
                "Properties": {
                    "Queues": [{"Ref": _id(change.key)}],
                    "PolicyDocument": parameters["Attributes"]["Policy"],
                },
            }
    return made


def _id(key: str) -> str:
    return key.title().replace("_", "")


def _intrinsic(reference: Reference) -> Json:
    name = _id(reference.change.key)
    return {"Fn::GetAtt": [name, "Arn"]} if reference.attribute == "arn" else {"Ref": name}
