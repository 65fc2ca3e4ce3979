"""Ask each requirement what it lacks."""

import re
from collections.abc import Callable, Collection, Iterable

from kubeguides.errors import KubeguidesError
from kubeguides.karpenter.checking import check
from kubeguides.karpenter.discovery import interruption, reading
from kubeguides.karpenter.discovery.identity import identity
from kubeguides.karpenter.discovery.nodes import node_roles
from kubeguides.karpenter.discovery.setup import Setup
from kubeguides.karpenter.model.versions import NEWEST, OLDEST
from kubeguides.karpenter.plan import controller, network, nodes, queue
from kubeguides.karpenter.plan.model import Change, Choices, Item, Manual, Note, Plan

PLANNED: dict[str, Callable[[Setup, Choices], Iterable[Item]]] = {
    "subnets": network.subnets,
    "security-groups": network.security_groups,
    "node-role": nodes.role,
    "controller-role": controller.role,
    "permissions": controller.permissions,
    "queue": queue.queue,
    "rules": queue.rules,
    "spot-role": nodes.spot_role,
    "node-access": nodes.access,
}
"""The requirements that a plan can meet, in order. Helm and kubectl bring the rest."""
_NEEDS: dict[str, tuple[str, Callable[[Setup], object]]] = {
    "permissions": ("controller-role", lambda setup: identity(setup).role),
    "rules": (
        "queue",
        lambda setup: interruption.queue(setup) or not interruption.queue_name(setup),
    ),
    "node-access": ("node-role", lambda setup: all(each.role for each in node_roles(setup))),
}
"""The requirement that each builds on, and a test of whether that exists."""


def make_plan(setup: Setup, *requirements: str, choices: Choices | None = None) -> Plan:
    """What is missing for the named requirements, or for all. This only reads.

    Whatever AWS will not show stops it, since a plan from half the facts could make a second
    role or queue.
    """
    choices = choices or Choices()
    _refuse_if_unfit(setup, requirements, choices)
    wanted = [name for name in PLANNED if name in (requirements or PLANNED)]
    parts = reading.each(lambda name: _items(setup, name, choices), wanted)
    items = [item for part in parts for item in part]
    if setup.blind:
        unseen = "The plan assumes that Karpenter is not installed, as Kubernetes was not read"
        items.insert(0, Note(f"{unseen}: {setup.blind}"))
    return Plan(
        target=setup.target,
        context=None if setup.blind else setup.kube.context,
        changes=list({each.key: each for each in items if isinstance(each, Change)}.values()),
        manual=list(dict.fromkeys(each.text for each in items if isinstance(each, Manual))),
        notes=list(dict.fromkeys(each.text for each in items if isinstance(each, Note))),
    )


def _items(setup: Setup, requirement: str, choices: Choices) -> list[Item]:
    """A requirement that fails the check is never passed over because no call would mend it."""
    items = list(PLANNED[requirement](setup, choices))
    if all(isinstance(each, Note) for each in items):
        failed = [each for each in check(setup, requirement) if each.status == "fail"]
        items += [Manual(f"{each.subject}: {each.message}. {each.fix}") for each in failed]
    return items


def _refuse_if_unfit(setup: Setup, requirements: Collection[str], choices: Choices) -> None:
    for name in requirements:
        if name not in PLANNED:
            raise KubeguidesError(f"a plan cannot meet {name!r}. Choose from: {', '.join(PLANNED)}")
    for option, text, pattern in (
        ("--namespace", setup.namespace, r"[a-z0-9][a-z0-9-]{0,62}"),
        ("--service-account", setup.service_account, r"[a-z0-9][a-z0-9.-]{0,252}"),
        (
            "--permissions-boundary",
            choices.permissions_boundary,
            r"(arn:[\w-]+:iam::\w+:policy/\S+)?",
        ),
    ):
        if not re.fullmatch(pattern, text):
            raise KubeguidesError(f"{text!r} is not valid for {option}. Correct it")
    if setup.auto_mode:
        raise KubeguidesError(
            f"cluster {setup.target.name} uses EKS Auto Mode, in which AWS runs Karpenter for you, "
            "so nothing was planned. Create a NodePool for that one, or turn Auto Mode off first"
        )
    if not setup.version.known:
        raise KubeguidesError(
            f"what Karpenter {setup.version} needs is not known here. Pass a --karpenter-version "
            f"from {OLDEST.series} to {NEWEST.series}, and see upstream's upgrade guide"
        )
    for name, (first, exists) in _NEEDS.items():
        if name in requirements and first not in requirements and not exists(setup):
            raise KubeguidesError(
                f"{name} builds on {first}, which is missing. Add --only {first}, or plan it all"
            )
