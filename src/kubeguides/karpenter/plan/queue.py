"""The interruption queue, and the rules that feed it."""

import json
import re
from collections.abc import Iterator

from kubeguides.errors import KubeguidesError
from kubeguides.karpenter.discovery import interruption
from kubeguides.karpenter.discovery.setup import Setup
from kubeguides.karpenter.model.events import queue_policy
from kubeguides.karpenter.plan import calls
from kubeguides.karpenter.plan.documents import with_statements
from kubeguides.karpenter.plan.inventory import marked_rule
from kubeguides.karpenter.plan.model import Choices, Item, Manual, Note, compact


def queue(setup: Setup, choices: Choices) -> Iterator[Item]:
    if not (name := interruption.queue_name(setup)):
        yield Note(
            "no queue is planned, as the controller has interruption handling off. To turn it on, "
            f"set settings.interruptionQueue={setup.target.queue_name} and run this again"
        )
        return
    if setup.controller and interruption.configured_name(setup) != name:
        yield Manual(
            f"the controller does not read queue {name}. Set settings.interruptionQueue={name}"
        )
    if not (found := interruption.queue(setup)):
        if not re.fullmatch(r"\w[\w-]{0,79}", name, re.ASCII):
            raise KubeguidesError(
                f"{name!r} cannot be a standard queue's name. Correct settings.interruptionQueue"
            )
        yield calls.queue(setup.target, name)
        return
    planned = [calls.rule(setup.target, each).arn for each in interruption.missing_events(setup)]
    decision = interruption.accepts_events(setup, planned)
    if decision.verdict == "not allowed":
        allow = queue_policy(found.arn)["Statement"][:1]
        widened = with_statements(found.policy.document, allow)
        yield calls.queue_policy(setup.target, name, found.url, widened)
    elif not decision.allowed:
        yield Manual(f"queue {name} may refuse EventBridge: {decision.reason}. Review its policy")


def rules(setup: Setup, choices: Choices) -> Iterator[Item]:
    if not (name := interruption.queue_name(setup)):
        return
    for event in interruption.missing_events(setup):
        wanted = calls.rule(setup.target, event)
        rule = wanted.parameters["Name"]
        found = setup.read("events", "describe_rule", Name=rule)
        if not found:
            yield wanted
        elif not marked_rule(setup, event):
            yield Manual(f"the name of rule {rule} is taken. Make it send {event.name} events")
            continue
        elif found["State"] == "DISABLED":
            yield Manual(
                f"somebody disabled rule {rule}. Run `aws events enable-rule --name {rule}`"
            )
            continue
        elif not interruption.matches_all(setup, [json.loads(found["EventPattern"])], event):
            yield Manual(
                f"somebody changed rule {rule}. Give it back the pattern {compact(event.pattern)}"
            )
            continue
        yield calls.rule_target(setup.target, event, name)
