"""From the controller's service account to its IAM role."""

from contextlib import suppress
from typing import Literal

from msgspec import Struct

from kubeguides.karpenter import iam
from kubeguides.karpenter.discovery import roles
from kubeguides.karpenter.discovery.objects import DaemonSet, ServiceAccount
from kubeguides.karpenter.discovery.reading import Json, Unseen, each, once, prefetch
from kubeguides.karpenter.discovery.roles import Role
from kubeguides.karpenter.discovery.setup import Setup
from kubeguides.karpenter.model import roles as model

Kind = Literal["pod-identity", "irsa"]


class Identity(Struct, frozen=True):
    kind: Kind | None
    """None if nothing gives the service account a role."""
    role_name: str
    """The conventional name, if no role was found."""
    role: Role | None
    association: Json | None = None
    named_arn: str = ""
    """The role's ARN as the annotation or the association spells it."""


@once
def identity(setup: Setup) -> Identity:
    prefetch(lambda: setup.associations, lambda: setup.blind)
    controller = setup.controller
    if controller and any(map(controller.sets, ("AWS_ACCESS_KEY_ID", "AWS_ROLE_ARN"))):
        raise Unseen(
            f"{controller.path} has AWS credentials of its own in its environment",
            "Use Pod Identity or IRSA to have the role checked",
        )
    where = setup.namespace, setup.service_account
    # IRSA comes first in the SDK's chain, so it wins over an association.
    if arn := "" if setup.blind else annotated_role(setup, *where):
        return _linked(setup, "irsa", arn, None)
    linked = association(setup, *where)
    if linked and not (setup.on_fargate and _prepared_for_irsa(setup)):
        return _linked(setup, "pod-identity", linked["roleArn"], linked)
    role = _unlinked_role(setup)
    kind: Kind | None = "irsa" if _prepared_for_irsa(setup) else None
    name = setup.asked_controller_role or setup.target.controller_role_name
    return Identity(kind, role.name if role else name, role, linked)


def acting_role(setup: Setup) -> Role | None:
    """The role whose policies count. An association can pass on to a second role."""
    found = identity(setup)
    onward = found.kind == "pod-identity" and (found.association or {}).get("targetRoleArn")
    return roles.role(setup, roles.name_in(setup, onward)) if onward else found.role


def granted_resources(setup: Setup, action: str) -> list[str]:
    """The names of the resources that the controller's policies single out for an action.

    None if the role serves another cluster, since they may then be that one's.
    """
    role = acting_role(setup)
    held = roles.policies(setup, role.name) if role else []
    if set(roles.named_resources(held, "eks:DescribeCluster")) - {setup.target.arn}:
        return []
    arns = roles.named_resources(held, action)
    ours = [arn for arn in arns if arn.split(":")[4:5] == [setup.target.account]]
    return [arn.rpartition(":")[2].rpartition("/")[2] for arn in ours]


def annotated_role(setup: Setup, namespace: str, name: str) -> str:
    account = setup.object(ServiceAccount, name, namespace)
    return account.metadata.annotations.get(model.IRSA_ANNOTATION, "") if account else ""


def association(setup: Setup, namespace: str, name: str) -> Json | None:
    for summary in setup.associations:
        if (summary["namespace"], summary["serviceAccount"]) == (namespace, name):
            found = setup.read(
                "eks",
                "describe_pod_identity_association",
                clusterName=setup.name,
                associationId=summary["associationId"],
            )
            return found and dict(found["association"])
    return None


def agent_add_on(setup: Setup) -> Json | None:
    name = model.POD_IDENTITY_AGENT
    found = setup.read("eks", "describe_addon", clusterName=setup.name, addonName=name)
    return found and dict(found["addon"])


def has_agent(setup: Setup) -> bool:
    """Whether the Pod Identity agent is there, as an add-on or from its own chart."""
    return bool(agent_add_on(setup)) or any(
        model.POD_IDENTITY_AGENT in each.name for each in setup.objects(DaemonSet)
    )


def sends_session_tags(setup: Setup) -> bool:
    return not (identity(setup).association or {}).get("disableSessionTags")


def trusts(setup: Setup, role: Role, kind: Kind) -> iam.Decision:
    """Whether the role lets the controller's service account assume it in this way."""
    if kind == "irsa":
        return _trusts_token(setup, role)
    target = setup.target
    tags = model.session_tags(target, setup.namespace, setup.service_account)
    tags |= dict.fromkeys(("kubernetes-pod-name", "kubernetes-pod-uid"), iam.ANY)
    context = {"aws:SourceAccount": target.account, "aws:SourceArn": target.arn}
    if tagged := sends_session_tags(setup):
        context |= {f"aws:RequestTag/{key}": value for key, value in tags.items()}
    principal = ("Service", model.POD_IDENTITY_SERVICE)
    for action in model.POD_IDENTITY_ACTIONS[: 2 if tagged else 1]:
        request = iam.Request(action, role.arn, context, ("aws:RequestTag/",), principal)
        decision = iam.decide(request, [role.trust])
        if not decision.allowed:
            return iam.Decision(decision.verdict, f"{action}: {decision.reason}")
    return decision


def _trusts_token(setup: Setup, role: Role) -> iam.Decision:
    request = iam.Request(
        "sts:AssumeRoleWithWebIdentity",
        role.arn,
        model.token_claims(setup.issuer, setup.namespace, setup.service_account),
        complete=("oidc.", "arn:", "https:"),
        principal=("Federated", setup.target.iam_arn(f"oidc-provider/{setup.issuer}")),
    )
    return iam.decide(request, [role.trust])


def _linked(setup: Setup, kind: Kind, arn: str, linked: Json | None) -> Identity:
    name = roles.name_in(setup, arn)
    return Identity(kind, name, roles.role(setup, name), linked, arn)


def _prepared_for_irsa(setup: Setup) -> bool:
    """Whether a role waits only for the annotation that Helm is going to add."""
    role = None if setup.controller else _unlinked_role(setup)
    return bool(role and _trusts_token(setup, role).allowed)


@once
def _unlinked_role(setup: Setup) -> Role | None:
    """A role that was made for the controller, though nothing gives it to its service account."""
    if setup.asked_controller_role:
        return roles.role(setup, setup.asked_controller_role)
    names = [setup.target.controller_role_name, f"{setup.name}-karpenter"]
    prefetch(lambda: setup.irsa_roles, lambda: each(lambda name: roles.role(setup, name), names))
    conventional = [role for name in names if (role := roles.role(setup, name))]
    # A search that was denied does not matter when the role has been found anyway.
    with suppress(*[Unseen] * bool(conventional)):
        if name := setup.irsa_roles.get((setup.namespace, setup.service_account)):
            return roles.role(setup, name)
    return conventional[0] if conventional else None
