"""What earlier plans and exports created, as the calls that would create it as it is now.

Terraform and CloudFormation destroy whatever leaves their files. So this goes by the mark, and not
by what is needed today, which changes with the release, the options and the cluster's objects.
"""

import json
from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from kubeguides.karpenter.discovery import identity, interruption, network, nodes, reading, roles
from kubeguides.karpenter.discovery.setup import Setup
from kubeguides.karpenter.model.events import EVENTS, TARGET_ID, Event
from kubeguides.karpenter.model.roles import NODE_POLICIES, POD_IDENTITY_AGENT, SPOT_ROLE
from kubeguides.karpenter.model.target import DISCOVERY_TAG, Target
from kubeguides.karpenter.plan import calls
from kubeguides.karpenter.plan.model import Change, Json, name_in
from kubeguides.karpenter.plan.network import SECURITY_GROUP, SUBNET

_QUEUE_SETTINGS = ("MessageRetentionPeriod", "KmsMasterKeyId")


class Made(NamedTuple):
    change: Change
    id: str
    """What Terraform imports it by. Empty where creating it again does no harm."""


def inventory(setup: Setup) -> list[Made]:
    in_iam, in_eks = (_oidc_provider, _roles, _spot_role), (_agent, _associations, _access_entries)
    found = reading.each(lambda part: list(part(setup)), [_tags, *in_iam, *in_eks, _queues, _rules])
    return [made for part in found for made in part]


def marked_rule(setup: Setup, event: Event) -> Made | None:
    rule = calls.rule(setup.target, event)
    name = rule.parameters["Name"]
    if not (found := setup.read("events", "describe_rule", Name=name)):
        return None
    tags = network.tags(_read(setup, "events", "list_tags_for_resource", ResourceARN=found["Arn"]))
    if not _marked(setup, tags):
        return None
    return Made(_now(_tagged(rule, tags), EventPattern=json.loads(found["EventPattern"])), name)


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
        provider = _tagged(calls.oidc_provider(setup.target, setup.issuer), network.tags(found))
        yield Made(_now(provider, ClientIDList=found["ClientIDList"]), provider.arn)


def _roles(setup: Setup) -> Iterator[Made]:
    # A listing has no tags. Our description, or a name or a trust policy, narrows it down.
    listed = setup.items("iam", "list_roles", "Roles")
    likely = {role["RoleName"] for role in listed if "karpenter" in str(role).lower()}
    in_use = [identity.acting_role(setup), *(each.role for each in nodes.node_roles(setup))]
    names = sorted(likely | {role.name for role in in_use if role})
    for made in reading.each(lambda name: list(_role(setup, name)), names):
        yield from made


def _role(setup: Setup, name: str) -> Iterator[Made]:
    target, found = setup.target, _read(setup, "iam", "get_role", RoleName=name).get("Role", {})
    if _marked(setup, network.tags(found)):
        boundary = found.get("PermissionsBoundary", {}).get("PermissionsBoundaryArn", "")
        role = calls.role(target, name, found["AssumeRolePolicyDocument"], boundary=boundary)
        yield Made(_tagged(role, network.tags(found)), name)
        attachable = [target.managed_policy_arn(each.name) for each in NODE_POLICIES]
        for policy in roles.policies(setup, name):
            if policy.arn in attachable:
                yield Made(calls.attachment(target, name, policy.arn), f"{name}/{policy.arn}")
    for made in (calls.inline_policy(target, name, {}), calls.cni_ipv6_policy(target, name)):
        which = {key: made.parameters[key] for key in ("RoleName", "PolicyName")}
        if inline := setup.read("iam", "get_role_policy", **which):
            made = _now(made, PolicyDocument=inline["PolicyDocument"])
            yield Made(made, ":".join(which.values()))


def _agent(setup: Setup) -> Iterator[Made]:
    found = identity.agent_add_on(setup)
    if found and _marked(setup, found.get("tags")):
        agent = _tagged(calls.agent(setup.target), found["tags"])
        yield Made(agent, f"{setup.name}:{POD_IDENTITY_AGENT}")


def _associations(setup: Setup) -> Iterator[Made]:
    accounts = [(each["namespace"], each["serviceAccount"]) for each in setup.associations]
    for found in reading.each(lambda account: identity.association(setup, *account), accounts):
        if found and _marked(setup, found.get("tags")):
            made = calls.association(
                setup.target, found["namespace"], found["serviceAccount"], found["roleArn"]
            )
            yield Made(_tagged(made, found["tags"]), f"{setup.name},{found['associationId']}")


def _access_entries(setup: Setup) -> Iterator[Made]:
    if setup.authentication_mode == "CONFIG_MAP":
        return
    arns = setup.items("eks", "list_access_entries", "accessEntries", clusterName=setup.name)
    for found in reading.each(lambda arn: nodes.access_entry(setup, arn), arns):
        if found and _marked(setup, found.get("tags")):
            made = calls.access_entry(setup.target, found["principalArn"], found["type"])
            yield Made(_tagged(made, found["tags"]), f"{setup.name}:{found['principalArn']}")


def _rules(setup: Setup) -> Iterator[Made]:
    for event in EVENTS:
        if rule := marked_rule(setup, event):
            yield rule
            for each in setup.items("events", "list_targets_by_rule", "Targets", Rule=rule.id):
                if each["Id"].startswith(TARGET_ID):
                    made = calls.rule_target(setup.target, event, name_in(each["Arn"]))
                    yield Made(made, f"{rule.id}/{each['Id']}")


def _queues(setup: Setup) -> Iterator[Made]:
    targets = [t for made in _rules(setup) for t in made.change.parameters.get("Targets", [])]
    names = {setup.target.queue_name, interruption.queue_name(setup)} - {""}
    for name in sorted(names | {name_in(each["Arn"]) for each in targets}):
        url = _read(setup, "sqs", "get_queue_url", QueueName=name).get("QueueUrl")
        tags = _read(setup, "sqs", "list_queue_tags", QueueUrl=url).get("Tags", {}) if url else {}
        if not url or not _marked(setup, tags):
            continue
        read = _read(setup, "sqs", "get_queue_attributes", QueueUrl=url, AttributeNames=["All"])
        now, made = read["Attributes"], _tagged(calls.queue(setup.target, name), tags)
        attributes = made.parameters["Attributes"] | {
            k: now[k] for k in _QUEUE_SETTINGS if now.get(k)
        }
        if now.get("Policy"):
            attributes["Policy"] = json.loads(now["Policy"])
        if "KmsMasterKeyId" in attributes:
            del attributes["SqsManagedSseEnabled"]
        yield Made(_now(made, Attributes=attributes), _public_url(setup.target, name))


def _public_url(target: Target, queue: str) -> str:
    """SQS answers with the address that it was asked at. Terraform imports only this one."""
    domain = "amazonaws.com.cn" if target.partition == "aws-cn" else "amazonaws.com"
    return f"https://sqs.{target.region}.{domain}/{target.account}/{queue}"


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


def _tagged(change: Change, tags: dict[str, str]) -> Change:
    """With the tags that it has now, but for AWS's own, which nobody else may write."""
    kept = {key: tags[key] for key in sorted(tags) if not key.startswith("aws:")}
    return (
        _now(change, tags=kept)
        if "tags" in change.parameters
        else _now(change, Tags=calls.pairs(kept))
    )
