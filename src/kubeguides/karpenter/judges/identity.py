"""Whether the controller's pods get credentials."""

from kubeguides.karpenter import checks, iam
from kubeguides.karpenter.discovery import identity
from kubeguides.karpenter.discovery.roles import Role
from kubeguides.karpenter.discovery.setup import Setup
from kubeguides.karpenter.judges.common import Findings, absent, apply, refusal
from kubeguides.karpenter.model import roles as model

_NAMES = {"irsa": "IRSA", "pod-identity": "Pod Identity"}


def link(setup: Setup) -> Findings:
    check, found = checks.CONTROLLER_ROLE, identity.identity(setup)
    account, fix = f"{setup.namespace}/{setup.service_account}", apply(setup, "controller-role")
    subject = "controller role"
    if found.kind != "irsa" and (found.kind or setup.controller) and setup.on_fargate:
        message = f"{account} has no IRSA role, and Pod Identity does not work on Fargate"
        yield absent(setup, check, subject, message, f"{fix}, then annotate the service account")
    elif not found.kind:
        message = f"no association or annotation gives {account} a role"
        others = [
            f"{each['namespace']}/{each['serviceAccount']}"
            for each in setup.associations
            if "karpenter" in each["serviceAccount"]
        ]
        if others:
            message += f"; there is one for {others[0]}"
            fix = "Install in that namespace with that serviceAccount.name, or add an association"
        elif found.role and identity.trusts(setup, found.role, "irsa").allowed:
            fix = f"Annotate it with {model.IRSA_ANNOTATION}={found.role.arn}, and restart the pods"
        yield absent(setup, check, subject, message, fix)
    elif not found.role or not identity.acting_role(setup):
        name = (found.role and (found.association or {}).get("targetRoleArn")) or found.role_name
        yield check.fail(subject, f"{account} is given {name}, which does not exist", fix)
    elif found.kind == "irsa" and found.named_arn not in ("", found.role.arn):
        message = f"{account} is annotated with {found.named_arn}"
        yield check.fail(subject, message, f"Annotate it with {found.role.arn}")
    else:
        yield check.ok(found.role.name, f"is for {account}, by {_NAMES[found.kind]}")


def trust(setup: Setup) -> Findings:
    check, found = checks.TRUST, identity.identity(setup)
    if not found.role or not found.kind:
        return
    decision = identity.trusts(setup, found.role, found.kind)
    if decision.allowed:
        yield check.ok(found.role.name, "trusts that service account")
    else:
        if found.kind == "irsa" and decision.refused:
            decision = iam.Decision(decision.verdict, _side_by_side(setup, found.role))
        fix = f"{apply(setup, 'controller-role')}, then restart the pods"
        yield refusal(check, decision, found.role.name, "does not trust the service account", fix)
    if (onward := identity.acting_role(setup)) and onward.arn != found.role.arn:
        message = (
            f"the association passes on to it, and its trust in {found.role.name} is not judged"
        )
        yield check.unknown(onward.name, message, "Review both roles' rights to sts:AssumeRole")


def agent(setup: Setup) -> Findings:
    check, name = checks.AGENT, model.POD_IDENTITY_AGENT
    if identity.identity(setup).kind != "pod-identity" or setup.on_fargate:
        return
    status = (identity.agent_add_on(setup) or {}).get("status", "ACTIVE")
    if not identity.has_agent(setup):
        fix = f"{apply(setup, 'controller-role')}, then restart the pods"
        yield check.fail(name, "is not installed, so nothing hands out credentials", fix)
    elif status in ("ACTIVE", "UPDATING"):
        yield check.ok(name, "is installed")
    else:
        yield check.warn(
            name, f"the add-on is {status}", "See its health in aws eks describe-addon"
        )


def oidc_provider(setup: Setup) -> Findings:
    check, fix = checks.OIDC_PROVIDER, apply(setup, "controller-role")
    if identity.identity(setup).kind != "irsa":
        return
    if not setup.oidc_provider:
        yield check.fail("OIDC provider", "IAM has none for the cluster's issuer", fix)
    elif model.IRSA_AUDIENCE not in setup.oidc_provider.get("ClientIDList", ()):
        yield check.fail("OIDC provider", f"lacks the client id {model.IRSA_AUDIENCE}", fix)
    else:
        yield check.ok("OIDC provider", "IAM has one for the cluster's issuer")


def _side_by_side(setup: Setup, role: Role) -> str:
    """What the pod's token says, beside what the trust policy asks for."""
    claims = model.token_claims(setup.issuer, setup.namespace, setup.service_account)
    conditions = [
        (key, value)
        for statement in role.trust.statements
        for tests in (statement.get("Condition") or {}).values()
        for key, values in tests.items()
        for value in map(str, iam.listed(values))
    ]
    wrong = [(k, v) for k, v in conditions if k not in claims or not iam.like(v, claims[k])]
    if not wrong:
        return identity.trusts(setup, role, "irsa").reason
    key, value = max(wrong, key=lambda each: (each[0] in claims, each[0].endswith(":sub")))
    sent = key if key in claims else f"{setup.issuer}:sub"
    return f"the token has {sent}={claims[sent]}, and the policy asks for {key}={value}"
