"""Make a plan's changes, one at a time, so that it is safe to stop after any of them."""

from collections.abc import Callable
from datetime import timedelta
from functools import partial
from typing import Any

from botocore.exceptions import ClientError

from kubeguides.aws import Aws, error_code, explained
from kubeguides.errors import KubeguidesError
from kubeguides.karpenter.discovery.setup import Setup
from kubeguides.karpenter.plan.aws_auth import add_mapping
from kubeguides.karpenter.plan.calls import words
from kubeguides.karpenter.plan.model import MAP_ROLE, Change, Plan, as_sent
from kubeguides.waiting import wait_for

NOT_YET = {
    "eks:CreateAccessEntry": "InvalidParameterException",
    "eks:CreatePodIdentityAssociation": "InvalidParameterException",
    "iam:AttachRolePolicy": "NoSuchEntity",
    "iam:PutRolePolicy": "NoSuchEntity",
}
"""How each call is refused while a new role has not yet reached all of AWS."""
PATIENCE = timedelta(minutes=2)
PAUSE = timedelta(seconds=2)


def apply_plan(
    setup: Setup, plan: Plan, *, on_done: Callable[[Change], None] = lambda change: None
) -> list[Change]:
    """Make the changes of a fresh plan, and return them.

    It stops at the first that fails. A new plan then holds only what is left.
    """
    if plan.target != setup.target:
        raise KubeguidesError(
            f"the plan is for {plan.target.arn}, not {setup.target.arn}. Make a new plan"
        )
    for done, change in enumerate(plan.changes):
        try:
            if change.action == MAP_ROLE:
                add_mapping(setup.kube, change.parameters)
            else:
                with explained(change.summary):
                    _call(setup.aws, change)
        except KubeguidesError as error:
            raise KubeguidesError(
                f"{error}. {done} of {len(plan.changes)} changes were made, "
                "and running this again makes the rest"
            ) from error
        on_done(change)
    return plan.changes


def _call(aws: Aws, change: Change) -> None:
    method = getattr(aws.client(change.service), "_".join(words(change.operation)))
    send = partial(_send, method, change)
    wait_for(f"AWS to {change.summary}", send, timeout=PATIENCE, interval=PAUSE, retry_on=_NotYet)


class _NotYet(Exception):
    pass


def _send(method: Callable[..., Any], change: Change) -> bool:
    try:
        answer = method(**as_sent(change.parameters))
    except ClientError as error:
        if error_code(error) == NOT_YET.get(change.action):
            raise _NotYet(error) from error
        raise
    # EventBridge reports a target that it refused in a successful answer.
    for refused in answer.get("FailedEntries", []):
        raise KubeguidesError(f"could not {change.summary}: {refused.get('ErrorMessage')}")
    return True
