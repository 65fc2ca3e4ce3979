"""The controller's role: who may assume it, how its pods get it, and what it may do."""

from collections.abc import Iterator

from kubeguides.errors import KubeguidesError
from kubeguides.karpenter.discovery import grants, identity, interruption, nodes
from kubeguides.karpenter.discovery.setup import Setup
from kubeguides.karpenter.model.permissions import statement
from kubeguides.karpenter.model.roles import (
    IRSA_ANNOTATION,
    IRSA_AUDIENCE,
    irsa_trust,
    pod_identity_trust,
)
from kubeguides.karpenter.plan import calls
from kubeguides.karpenter.plan.documents import with_statements
from kubeguides.karpenter.plan.model import Choices, IdentityKind, Item, Manual, Note, compact
from kubeguides.karpenter.plan.roles import creating, refuse_another_clusters, trusting
from kubeguides.text import some

INLINE_LIMIT = 10_240
"""For all of a role's inline policies. A managed policy's 6,144 would be too few."""


def identity_kind(setup: Setup, choices: Choices) -> IdentityKind:
    if setup.on_fargate and choices.identity == "pod-identity":
        raise KubeguidesError(
            "a Fargate profile selects the controller's pods, and Fargate has no Pod Identity. "
            "Drop --identity"
        )
    if choices.identity or setup.on_fargate:
        return choices.identity or "irsa"
    return identity.identity(setup).kind or "pod-identity"


def role_arn(setup: Setup) -> str:
    found = identity.identity(setup)
    return found.role.arn if found.role else setup.target.iam_arn(f"role/{found.role_name}")


def role(setup: Setup, choices: Choices) -> Iterator[Item]:
    target, found, kind = setup.target, _own_identity(setup), identity_kind(setup, choices)
    pods = setup.namespace, setup.service_account
    if kind == "irsa":
        trust = irsa_trust(target, setup.issuer, *pods)
        yield from _oidc_provider(setup)
    else:
        trust = pod_identity_trust(target, *pods)
        if not (identity.agent_add_on(setup) if setup.blind else identity.has_agent(setup)):
            yield calls.agent(target)
    if found.role:
        decision = identity.trusts(setup, found.role, kind)
        yield from trusting(setup, found.role, decision, trust, f"service account {'/'.join(pods)}")
    else:
        yield creating(setup, found.role_name, trust, choices)
    if kind == "pod-identity" and not identity.association(setup, *pods):
        yield calls.association(target, *pods, role_arn(setup))
        if setup.controller:
            yield Note(
                "restart the controller afterwards: pods get credentials as they are created"
            )
    if setup.controller and (kind == "irsa") != (found.kind == "irsa"):
        yield Manual(
            f"{'add' if kind == 'irsa' else 'remove'} the annotation {IRSA_ANNOTATION} on the "
            "service account: upgrade the chart with the values of `export --format helm-values`"
        )


def permissions(setup: Setup, choices: Choices) -> Iterator[Item]:
    """One inline policy, which holds only what the role's other policies do not allow."""
    target, found = setup.target, _own_identity(setup)
    acting = identity.acting_role(setup)
    if found.role and not acting:
        yield Manual("the association's target role does not exist. Create it, and run this again")
        return
    name = acting.name if acting else found.role_name
    if acting:
        yield from _incurable(setup, name)
    if not (missing := grants.missing_permissions(setup)):
        return
    passed = [each.arn for each in nodes.node_roles(setup)]
    queue = interruption.queue_name(setup)
    new = [statement(each, target, node_roles=passed, queue=queue) for each in missing]
    # Written whole, so it must have been read.
    ours = acting and setup.read(
        "iam", "get_role_policy", RoleName=name, PolicyName=calls.policy_name(target)
    )
    inline = {each.name: each.document or {} for each in grants.held(setup) if not each.arn}
    inline.pop(calls.policy_name(target), None)
    document = with_statements(ours["PolicyDocument"] if ours else None, new)
    if sum(len(compact(each)) for each in (document, *inline.values())) > INLINE_LIMIT:
        yield Manual(
            f"role {name} lacks permissions, and its inline policies have no room for "
            f"them in {INLINE_LIMIT} characters. Make one of them a managed policy"
        )
        return
    actions = list(dict.fromkeys(action for each in missing for action in each.actions))
    what = some(actions) if len(actions) <= 5 else f"the {len(actions)} actions that it lacks"
    yield calls.inline_policy(target, name, document, what)
    if setup.controller:
        yield Note("restart the controller afterwards: it does not retry every refused call")


def _incurable(setup: Setup, name: str) -> Iterator[Manual]:
    by_reason: dict[str, list[str]] = {}
    for gap in grants.gaps(setup):
        if gap.needed and gap.decision.verdict != "not allowed":
            by_reason.setdefault(gap.decision.reason, []).append(gap.request.action)
    for reason, actions in by_reason.items():
        yield Manual(
            f"no added policy is sure to give role {name} {some(dict.fromkeys(actions))}: "
            f"{reason}. Review that policy"
        )


def _own_identity(setup: Setup) -> identity.Identity:
    found = identity.identity(setup)
    if found.role and not found.kind:
        refuse_another_clusters(setup, found.role, "--controller-role")
    return found


def _oidc_provider(setup: Setup) -> Iterator[Item]:
    wanted = calls.oidc_provider(setup.target, setup.issuer)
    if not (provider := setup.oidc_provider):
        yield wanted
    elif IRSA_AUDIENCE not in provider.get("ClientIDList", []):
        yield calls.oidc_audience(wanted.arn)
