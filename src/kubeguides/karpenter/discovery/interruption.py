"""From an event, through a rule and a queue, to the controller."""

import re
from collections.abc import Iterable
from contextlib import suppress

from msgspec import Struct

from kubeguides.karpenter import iam
from kubeguides.karpenter.discovery import identity, roles
from kubeguides.karpenter.discovery.reading import Json, Unseen, each, once, prefetch
from kubeguides.karpenter.discovery.setup import Setup
from kubeguides.karpenter.model.events import (
    EVENTS,
    EVENTS_SERVICE,
    Event,
    events,
)
from kubeguides.karpenter.model.target import QUEUE_PREFIX
from kubeguides.karpenter.patterns import matches


class Queue(Struct, frozen=True):
    name: str
    url: str
    arn: str
    attributes: dict[str, str]
    policy: iam.Policy


class Rule(Struct, frozen=True):
    """A rule on the default bus that has the queue as a target."""

    name: str
    arn: str
    enabled: bool
    pattern: Json
    transformed: bool
    """Whether the queue gets something other than the whole event."""
    role_arn: str = ""
    """The role that it delivers as, if it does not deliver as EventBridge itself."""


def configured_name(setup: Setup) -> str:
    """The controller's `INTERRUPTION_QUEUE`, as it is written."""
    controller = setup.controller
    if not controller:
        return ""
    name = controller.setting("INTERRUPTION_QUEUE")
    if not name and controller.program.env_from:
        raise Unseen(
            f"{controller.path} may take INTERRUPTION_QUEUE from envFrom, which is not read",
            "Set settings.interruptionQueue to have the queue checked",
        )
    return name


@once
def queue_name(setup: Setup) -> str:
    """The queue that the controller should read; empty if it is installed to do without one."""
    configured = re.split("[:/]", configured_name(setup))[-1]
    if configured and _named(setup, configured):
        return configured
    usual = [setup.target.queue_name]
    # Upstream's template names it after the cluster, but such a name could be another's queue.
    if not setup.name.startswith(QUEUE_PREFIX):
        usual.append(setup.name)
    prefetch(lambda: each(lambda name: _named(setup, name), usual), lambda: _granted(setup))
    # A queue that only shares the cluster's name may be an application's, which must stay unread.
    prepared = [name for name in usual if (found := _named(setup, name)) and _fits(setup, found)]
    granted = []
    with suppress(*[Unseen] * bool(prepared or configured)):
        granted = _granted(setup)
    if existing := [name for name in granted if _named(setup, name)] or prepared:
        return existing[0]
    return configured if setup.controller else [*granted, setup.target.queue_name][0]


def queue(setup: Setup) -> Queue | None:
    return _named(setup, queue_name(setup))


def rules(setup: Setup) -> list[Rule]:
    return _rules_to(setup, setup.target.queue_arn(queue_name(setup))) if queue_name(setup) else []


def delivery(setup: Setup, rule_arn: str) -> iam.Request:
    """EventBridge's request to write a rule's event to the queue."""
    target = setup.target
    context = {
        "aws:SourceArn": rule_arn,
        "aws:SourceAccount": target.account,
        "aws:SecureTransport": "true",
        "aws:PrincipalIsAWSService": "true",
        "aws:PrincipalServiceName": EVENTS_SERVICE,
    }
    arn = target.queue_arn(queue_name(setup))
    return iam.Request("sqs:SendMessage", arn, context, principal=("Service", EVENTS_SERVICE))


def accepts_events(setup: Setup, planned: Iterable[str] = ()) -> iam.Decision:
    """Whether the queue lets in the events of each rule, or of any rule if there is none yet.

    `planned` holds the ARNs of rules that are about to send to it.
    """
    found, target = queue(setup), setup.target
    if not found:
        return iam.Decision("not allowed", "there is no queue")

    def decide(rule_arn: str, role_arn: str) -> iam.Decision:
        request = delivery(setup, rule_arn)
        if not role_arn:
            return iam.decide(request, [found.policy])
        held = roles.policies(setup, roles.name_in(setup, role_arn))
        context = {"aws:SecureTransport": "true"}
        request = iam.Request(request.action, found.arn, context, principal=("AWS", role_arn))
        return iam.decide(request, [found.policy, *held])

    future = f"arn:{target.partition}:events:{target.region}:{target.account}:rule/Karpenter"
    ours = [rule for rule in rules(setup) if _is_for_karpenter(setup, rule)]
    senders = [(rule.arn, rule.role_arn) for rule in ours] + [(arn, "") for arn in planned]
    return iam.worst(decide(*sender) for sender in senders or [(future, "")])


def matches_all(setup: Setup, patterns: list[Json], event: Event) -> iam.Maybe:
    """Whether these patterns between them match every form of the event."""
    return iam.every(
        iam.either(matches(pattern, sample) for pattern in patterns)
        for sample in event.samples(setup.target)
    )


def delivered(setup: Setup, event: Event) -> iam.Maybe:
    working = [rule.pattern for rule in rules(setup) if rule.enabled and not rule.transformed]
    return matches_all(setup, working, event)


def missing_events(setup: Setup) -> list[Event]:
    return [event for event in events(setup.version) if delivered(setup, event) is False]


def _granted(setup: Setup) -> list[str]:
    return identity.granted_resources(setup, "sqs:ReceiveMessage")


def _named(setup: Setup, name: str) -> Queue | None:
    valid = re.fullmatch(r"[\w-]{1,80}|[\w-]{1,75}\.fifo", name)
    address = valid and setup.read("sqs", "get_queue_url", QueueName=name)
    if not address:
        return None
    url = address["QueueUrl"]
    found = setup.read("sqs", "get_queue_attributes", QueueUrl=url, AttributeNames=["All"])
    if not found:
        return None
    attributes = found["Attributes"]
    policy = roles.parsed("the queue policy", attributes.get("Policy"))
    return Queue(name, url, attributes["QueueArn"], attributes, policy)


def _fits(setup: Setup, found: Queue) -> bool:
    return found.name == setup.target.queue_name or any(
        _is_for_karpenter(setup, rule) for rule in _rules_to(setup, found.arn)
    )


def _is_for_karpenter(setup: Setup, rule: Rule) -> bool:
    samples = [sample for event in EVENTS for sample in event.samples(setup.target)]
    # A pattern that names no source could be any application's.
    named = {"source", "detail-type", "$or"} & rule.pattern.keys()
    return bool(named) and any(matches(rule.pattern, each) is not False for each in samples)


@once
def _rules_to(setup: Setup, arn: str) -> list[Rule]:
    def describe(name: str) -> Rule | None:
        def head() -> Json | None:
            return setup.read("events", "describe_rule", Name=name)

        def targets() -> list[Json]:
            return setup.items("events", "list_targets_by_rule", "Targets", Rule=name)

        prefetch(head, targets)
        rule, ours = head(), [target for target in targets() if target["Arn"] == arn]
        if not rule or not rule.get("EventPattern") or not ours:
            return None
        return Rule(
            name,
            rule["Arn"],
            enabled=rule.get("State", "").startswith("ENABLED"),
            pattern=roles.parsed(name, rule["EventPattern"]).document or {},
            transformed=all(
                target.get("Input") or target.get("InputTransformer") or _narrowed(target)
                for target in ours
            ),
            role_arn=ours[0].get("RoleArn") or "",
        )

    names = setup.items("events", "list_rule_names_by_target", "RuleNames", TargetArn=arn)
    return [rule for rule in each(describe, sorted(names)) if rule]


def _narrowed(target: Json) -> bool:
    return target.get("InputPath") not in (None, "", "$")
