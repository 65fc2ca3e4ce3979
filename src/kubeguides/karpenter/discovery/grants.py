"""Put the controller's requests to its role's policies, and keep those that are not allowed."""

from contextlib import suppress

from msgspec import Struct
from msgspec.structs import replace

from kubeguides.karpenter import iam
from kubeguides.karpenter.discovery import identity, interruption, nodes, roles
from kubeguides.karpenter.discovery.reading import Unseen, once, prefetch
from kubeguides.karpenter.discovery.setup import Setup
from kubeguides.karpenter.model.permissions import NODE_ROLES, QUEUE, Permission, permissions
from kubeguides.karpenter.model.roles import session_tags
from kubeguides.karpenter.model.versions import Version
from kubeguides.karpenter.requests import Caller, Launch, requests

_DRY_RUNS_SINCE = Version(1, 3)


class Gap(Struct, frozen=True):
    permission: Permission
    request: iam.Request
    decision: iam.Decision
    needed: bool
    """False if the permission serves a feature that is off."""


@once
def gaps(setup: Setup) -> list[Gap]:
    prefetch(
        lambda: held(setup),
        lambda: limits(setup),
        lambda: nodes.node_roles(setup),
        lambda: interruption.queue(setup),
    )
    needed = permissions(setup.version, setup.features)
    return [
        Gap(permission, request, decision, permission in needed)
        for permission in permissions(setup.version)
        for request, decision in _decisions(setup, permission)
        if not decision.allowed
    ]


def missing_permissions(setup: Setup) -> list[Permission]:
    """The statements that are needed, and that it would help to add."""
    curable = [gap for gap in gaps(setup) if gap.needed and gap.decision.verdict == "not allowed"]
    return list(dict.fromkeys(gap.permission for gap in curable))


def held(setup: Setup) -> list[iam.Policy]:
    role = identity.acting_role(setup)
    return roles.policies(setup, role.name) if role else []


def limits(setup: Setup) -> list[iam.Policy]:
    """The role's boundary and the association's session policy, where they exist."""
    role, found = identity.acting_role(setup), identity.identity(setup)
    text = (found.association or {}).get("policy") if found.kind == "pod-identity" else None
    session = [roles.parsed("the association's session policy", text)] if text else []
    return (roles.boundary(setup, role) if role else []) + session


@once
def caller(setup: Setup) -> Caller:
    """The controller, apart from its node roles and its queue."""
    found, role = identity.identity(setup), identity.acting_role(setup)
    tags = role.tags if role else {}
    if found.kind != "irsa" and identity.sends_session_tags(setup):
        tags = tags | session_tags(setup.target, setup.namespace, setup.service_account)
    launches = [
        Launch(pool, node_class.name or iam.ANY, node_class.spec.tags)
        for node_class in setup.node_classes
        for pool in [p.name for p in setup.node_pools if p.node_class.name == node_class.name]
        or [iam.ANY]
    ]
    skips_dry_runs = setup.controller and setup.controller.enabled("DISABLE_DRY_RUN")
    return Caller(
        target=setup.target,
        version=setup.version,
        role_arn=role.arn if role else setup.target.iam_arn(f"role/{found.role_name}"),
        principal_tags=tags,
        node_roles=(),
        queue="",
        launches=launches,
        dry_runs=setup.version >= _DRY_RUNS_SINCE and not skips_dry_runs,
    )


def _decisions(setup: Setup, permission: Permission) -> list[tuple[iam.Request, iam.Decision]]:
    who, policies = caller(setup), held(setup)
    try:
        if NODE_ROLES in permission.resources:
            who = replace(who, node_roles=[each.arn for each in nodes.node_roles(setup)])
        if QUEUE in permission.resources:
            who = replace(who, queue=_queue_name(setup))
            # The queue's own policy can grant or deny too, if it can be read.
            with suppress(Unseen):
                if queue := interruption.queue(setup):
                    policies = [*policies, queue.policy]
    except Unseen as error:
        doubt = iam.Decision("unknown", error.cause)
        return [(iam.Request(action), doubt) for action in permission.actions]
    bounds = limits(setup)
    return [(each, iam.decide(each, policies, limits=bounds)) for each in requests(permission, who)]


def _queue_name(setup: Setup) -> str:
    try:
        return interruption.queue_name(setup) or setup.target.queue_name
    except Unseen:
        if name := interruption.configured_name(setup):
            return name
        raise
