"""What earlier plans and exports created, as the calls that would create it as it is now.

Terraform and CloudFormation destroy whatever leaves their files. So this goes by the mark, and not
by what is needed today, which changes with the release, the options and the cluster's objects.
"""

import json
from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from kubeguides.karpenter.discovery import identity, interruption, network, nodes, roles
from kubeguides.karpenter.discovery.setup import Setup
from kubeguides.karpenter.model.events import EVENTS, TARGET_ID, Event
from kubeguides.karpenter.model.roles import NODE_POLICIES, POD_IDENTITY_AGENT, SPOT_ROLE
from kubeguides.karpenter.model.target import DISCOVERY_TAG
from kubeguides.karpenter.plan import calls
from kubeguides.karpenter.plan.model import Change, Json, name_in
from kubeguides.karpenter.plan.network import SECURITY_GROUP, SUBNET

_QUEUE_SETTINGS = ("MessageRetentionPeriod", "KmsMasterKeyId")


class Made(NamedTuple):
    change: Change
    id: str
    """What Terraform imports it by. Empty where creating it again does no harm."""


def inventory(setup: Setup) -> list[Made]:
    parts = (_tags, _oidc_provider, _roles, _pod_identity, _queues_and_rules, _spot_role)
    return [made for part in parts for made in part(setup)]


def marked_rule(setup: Setup, event: Event) -> Made | None:
    rule = calls.rule(setup.target, event)
    name = rule.parameters["Name"]
    if not (found := setup.read("events", "describe_rule", Name=name)):
        return None
    tags = _read(setup, "events", "list_tags_for_resource", ResourceARN=found["Arn"])
    if not _marked(setup, network.tags(tags)):
        return None
    return Made(_now(rule, Tags=tags["Tags"], EventPattern=json.loads(found["EventPattern"])), name)


def _tags(setup: Setup) -> Iterator[Made]:
    """A tag cannot be marked, so each that names this cluster counts."""
    for kind in (SUBNET, SECURITY_GROUP):
        tagged = [
            network.id_of(each)
            for each in kind.in_vpc(setup)
            if network.tags(each).get(DISCOVERY_TAG) == setup.target.name
        ]
        if tagged:
            yield Made(calls.tag(setup.target, kind.key, tagged), "")


def _oidc_provider(setup: Setup) -> Iterator[Made]:
    found = setup.oidc_provider
    if found and _marked(setup, network.tags(found)):
        provider = calls.oidc_provider(setup.target, setup.issuer)
        yield Made(
            _now(provider, ClientIDList=found["ClientIDList"], Tags=found["Tags"]), provider.arn
        )


def _roles(setup: Setup) -> Iterator[Made]:
    target = setup.target
    # A listing has no tags, so the description narrows it down.
    described = {
        each["RoleName"]
        for each in _read(setup, "iam", "list_roles")["Roles"]
        if each.get("Description") == calls.role_description(target)
    }
    in_use = [identity.acting_role(setup), *(each.role for each in nodes.node_roles(setup))]
    usual = {target.node_role_name, target.controller_role_name, *(e.name for e in in_use if e)}
    for name in sorted(described | usual):
        if found := _read(setup, "iam", "get_role", RoleName=name).get("Role"):
            yield from _role(setup, found)


def _role(setup: Setup, found: Json) -> Iterator[Made]:
    target, name = setup.target, found["RoleName"]
    ours = _marked(setup, network.tags(found))
    if ours:
        boundary = found.get("PermissionsBoundary", {}).get("PermissionsBoundaryArn", "")
        role = calls.role(target, name, found["AssumeRolePolicyDocument"], boundary=boundary)
        yield Made(_now(role, Tags=found["Tags"]), name)
    attachable = [target.managed_policy_arn(each.name) for each in NODE_POLICIES]
    for policy in roles.policies(setup, name):
        if ours and policy.arn in attachable:
            yield Made(calls.attachment(target, name, policy.arn), f"{name}/{policy.arn}")
    for made in (calls.inline_policy(target, name, {}), calls.cni_ipv6_policy(target, name)):
        which = {key: made.parameters[key] for key in ("RoleName", "PolicyName")}
        if inline := setup.read("iam", "get_role_policy", **which):
            made = _now(made, PolicyDocument=inline["PolicyDocument"])
            yield Made(made, ":".join(which.values()))


def _pod_identity(setup: Setup) -> Iterator[Made]:
    target = setup.target
    here = {"clusterName": target.name}
    addon = _read(setup, "eks", "describe_addon", **here, addonName=POD_IDENTITY_AGENT).get("addon")
    if addon and _marked(setup, addon.get("tags")):
        agent = _now(calls.agent(target), tags=addon["tags"])
        yield Made(agent, f"{target.name}:{POD_IDENTITY_AGENT}")
    for each in setup.associations:
        key = each["associationId"]
        found = _read(setup, "eks", "describe_pod_identity_association", **here, associationId=key)
        if _marked(setup, (it := found.get("association", {})).get("tags")):
            made = calls.association(target, it["namespace"], it["serviceAccount"], it["roleArn"])
            yield Made(_now(made, tags=it["tags"]), f"{target.name},{key}")
    if setup.authentication_mode == "CONFIG_MAP":
        return
    for arn in _read(setup, "eks", "list_access_entries", **here)["accessEntries"]:
        found = _read(setup, "eks", "describe_access_entry", **here, principalArn=arn)
        if _marked(setup, (it := found.get("accessEntry", {})).get("tags")):
            made = _now(calls.access_entry(target, arn, it["type"]), tags=it["tags"])
            yield Made(made, f"{target.name}:{arn}")


def _queues_and_rules(setup: Setup) -> Iterator[Made]:
    target = setup.target
    queues = {target.queue_name, interruption.queue_name(setup) or target.queue_name}
    for event in EVENTS:
        if not (rule := marked_rule(setup, event)):
            continue
        yield rule
        for each in _read(setup, "events", "list_targets_by_rule", Rule=rule.id)["Targets"]:
            if each["Id"].startswith(TARGET_ID):
                queues.add(queue := name_in(each["Arn"]))
                yield Made(calls.rule_target(target, event, queue), f"{rule.id}/{each['Id']}")
    for name in sorted(queues):
        if not (url := _read(setup, "sqs", "get_queue_url", QueueName=name).get("QueueUrl")):
            continue
        tags = _read(setup, "sqs", "list_queue_tags", QueueUrl=url).get("Tags")
        if _marked(setup, tags):
            read = _read(setup, "sqs", "get_queue_attributes", QueueUrl=url, AttributeNames=["All"])
            now, made = read["Attributes"], calls.queue(target, name)
            attributes = made.parameters["Attributes"] | {
                key: now[key] for key in _QUEUE_SETTINGS if now.get(key)
            }
            if now.get("Policy"):
                attributes["Policy"] = json.loads(now["Policy"])
            if "KmsMasterKeyId" in attributes:
                del attributes["SqsManagedSseEnabled"]
            yield Made(_now(made, Attributes=attributes, tags=tags), url)


def _spot_role(setup: Setup) -> Iterator[Made]:
    found = _read(setup, "iam", "get_role", RoleName=SPOT_ROLE).get("Role", {})
    if found.get("Description") == calls.spot_role(setup.target).parameters["Description"]:
        yield Made(calls.spot_role(setup.target), found["Arn"])


def _read(setup: Setup, service: str, operation: str, **parameters: object) -> Json:
    return setup.read(service, operation, **parameters) or {}


def _marked(setup: Setup, tags: dict[str, str] | None) -> bool:
    return (tags or {}).get(calls.MARK) == setup.target.arn


def _now(change: Change, **parameters: object) -> Change:
    return replace(change, parameters=change.parameters | parameters)
