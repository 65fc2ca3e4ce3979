"""Whether an interruption event would reach the controller."""

from kubeguides.karpenter import checks
from kubeguides.karpenter.discovery import interruption, keys
from kubeguides.karpenter.discovery.setup import Setup
from kubeguides.karpenter.judges.common import Findings, absent, apply, refusal
from kubeguides.karpenter.model.events import Event, events
from kubeguides.karpenter.model.permissions import Feature


def queue(setup: Setup) -> Findings:
    check, found = checks.QUEUE, interruption.queue(setup)
    name, configured = interruption.queue_name(setup), interruption.configured_name(setup)
    setting = f"Set settings.interruptionQueue={name}"
    if not name:
        yield check.ok("queue", "interruption handling is off, so Spot nodes end undrained")
    elif not found:
        yield absent(setup, check, "queue", f"there is no queue {name}", apply(setup, "queue"))
    elif setup.controller and not configured:
        yield check.warn(f"queue {name}", "exists, but the controller reads no queue", setting)
    elif configured not in ("", name):
        message = f"the controller is told {configured}, which is not the name of a queue"
        yield check.fail(f"queue {name}", message, setting)
    elif name.endswith(".fifo"):
        yield check.warn(
            f"queue {name}", "is a FIFO queue", "Use a standard queue, as upstream does"
        )
    else:
        yield check.ok(f"queue {name}", "the controller reads it" if configured else "exists")


def queue_access(setup: Setup) -> Findings:
    check, found = checks.QUEUE_ACCESS, interruption.queue(setup)
    if not found or Feature.QUEUE not in setup.features:
        return
    subject, decision = f"queue {found.name}", interruption.accepts_events(setup)
    if not decision.allowed:
        message = "EventBridge may not write to it"
        yield refusal(check, decision, subject, message, apply(setup, "queue"))
    if name := found.attributes.get("KmsMasterKeyId"):
        yield from _encryption(setup, subject, name)
    elif decision.allowed:
        yield check.ok(subject, "EventBridge may write to it")


def rules(setup: Setup) -> Findings:
    check = checks.RULES
    if Feature.QUEUE not in setup.features:
        yield check.ok("rules", "not needed, as the controller reads no queue")
    elif not interruption.rules(setup):
        message = f"none sends events to the queue {interruption.queue_name(setup)}"
        yield absent(setup, check, "rules", message, apply(setup, "rules"))
    elif lost := [
        each for each in events(setup.version) if not interruption.delivered(setup, each)
    ]:
        for event in lost:
            yield from _lost(setup, event)
    else:
        yield check.ok("rules", f"all {len(events(setup.version))} kinds of event go to the queue")


def _lost(setup: Setup, event: Event) -> Findings:
    check, subject = checks.RULES, event.detail_type
    if interruption.delivered(setup, event) is None:
        message = "a rule filters it on fields that vary, so some events may be dropped"
        yield check.unknown(subject, message, "Match on source and detail-type alone")
        return
    message, fix = "no rule sends it to the queue", apply(setup, "rules")
    for rule in interruption.rules(setup):
        if interruption.matches_all(setup, [rule.pattern], event):
            if rule.enabled:
                message, fix = f"the rule {rule.name} rewrites it", "Send the whole event"
            else:
                message, fix = f"the rule {rule.name} is disabled", "Enable the rule"
    yield check.finding("fail" if event.essential else "warn", subject, message, fix)


def _encryption(setup: Setup, subject: str, name: str) -> Findings:
    check, key = checks.QUEUE_ACCESS, keys.key(setup, name)
    if not key or not key.customer or not key.enabled:
        message = f"is encrypted with {name}, which EventBridge cannot use"
        yield check.fail(subject, message, "Switch it to SQS-managed encryption")
        return
    users = {
        "EventBridge": keys.events_may_use(setup, key),
        "the controller": keys.controller_may_use(setup, key, "sqs", ("kms:Decrypt",)),
    }
    for user, decision in users.items():
        fix = "Allow that in the key policy, or switch to SQS-managed encryption"
        if decision.allowed:
            yield check.ok(subject, f"{user} may use its key")
        else:
            yield refusal(check, decision, subject, f"{user} may not use its key", fix)
