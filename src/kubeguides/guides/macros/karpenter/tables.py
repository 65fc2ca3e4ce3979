"""Tables of the requirements."""

from collections.abc import Iterable

from kubeguides.guides.macros.blocks import markdown_table, plain
from kubeguides.karpenter.model.charts import CRDS
from kubeguides.karpenter.model.events import EVENTS
from kubeguides.karpenter.model.permissions import (
    DEFAULT_FEATURES,
    NODE_ROLES,
    PERMISSIONS,
    QUEUE,
    Permission,
)
from kubeguides.karpenter.model.roles import NODE_POLICIES
from kubeguides.karpenter.model.versions import OLDEST, Version

_SCOPES = {
    NODE_ROLES: "the node role",
    QUEUE: "the queue",
    "sent": "requests with this cluster's tags",
    **dict.fromkeys(("held", "both", "added"), "what has this cluster's tags"),
}
_BY_CONDITION = {"aws:RequestedRegion": "this region", "arc-zonal-shift": "this cluster"}


def node_policy_table() -> str:
    rows = [(f"`{each.name}`", plain(each.purpose)) for each in NODE_POLICIES]
    return markdown_table(["AWS managed policy", "Why"], rows)


def permission_table(*, optional: bool = False) -> str:
    """The statements that this guide grants; or those of features that it leaves off."""
    rows = [
        (
            plain(each.purpose)
            + _since(each.since)
            + (f", for {each.feature}" if optional else ""),
            _lines(each.actions),
            _scope(each),
        )
        for each in PERMISSIONS
        if optional == (each.feature not in (None, *DEFAULT_FEATURES))
    ]
    return markdown_table(["To", "Actions", "Limited to"], rows)


def event_table() -> str:
    rows = [
        (f"`{each.source}`", f"`{each.detail_type}`", plain(each.use) + _since(each.since))
        for each in EVENTS
    ]
    return markdown_table(["`source`", "`detail-type`", "What the controller does"], rows)


def crd_table() -> str:
    rows = [
        (
            f"`{each.name}`",
            (f"With the feature gate {each.gate}" if each.gate else "Always") + _since(each.since),
        )
        for each in CRDS
    ]
    return markdown_table(["CRD", "Needed"], rows)


def _scope(permission: Permission) -> str:
    if scope := _SCOPES.get(permission.tags or permission.resources[0]):
        return scope
    for start, scope in _BY_CONDITION.items():
        if any(each.key.startswith(start) for each in permission.conditions):
            return scope
    kinds = [arn.split(":", 5)[-1].replace("{name}", "NAME") for arn in permission.resources]
    return "no limit" if kinds == ["*"] else _lines(kinds)


def _since(version: Version) -> str:
    return "" if version == OLDEST else f" (since {version.series})"


def _lines(names: Iterable[str]) -> str:
    return "<br>".join(f"`{each}`" for each in names)
