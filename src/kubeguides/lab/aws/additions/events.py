"""EventBridge: a disabled rule delivers nothing, and a plain target gets the whole event."""

from typing import Any
from wsgiref.types import WSGIApplication

from moto.events.models import Rule


def extend(app: WSGIApplication) -> WSGIApplication:
    send = Rule.send_to_targets

    def send_to_targets(rule: Any, event: Any, transform_input: bool = True) -> None:
        # Otherwise moto imports a JSONPath library for each target, which the lab does without.
        transformed = any("InputTransformer" in each for each in rule.targets)
        if rule.state != "DISABLED":
            send(rule, event, transform_input and transformed)

    Rule.send_to_targets = send_to_targets
    return app
