"""What the two roles share: create one, or add to the trust policy of the one that exists."""

import re
from collections.abc import Iterator

from kubeguides.errors import KubeguidesError
from kubeguides.karpenter.discovery.roles import Role, named_resources, policies
from kubeguides.karpenter.discovery.setup import Setup
from kubeguides.karpenter.iam import Decision
from kubeguides.karpenter.plan import calls
from kubeguides.karpenter.plan.documents import with_statements
from kubeguides.karpenter.plan.model import Change, Choices, Item, Json, Manual, compact

_TRUST_LIMIT = 2048


def creating(setup: Setup, name: str, trust: Json, choices: Choices) -> Change:
    if not re.fullmatch(r"[\w+=,.@][\w+=,.@-]{0,63}", name, re.ASCII):
        raise KubeguidesError(
            f"{name!r} cannot be a role's name, which is up to 64 letters, digits and +=,.@_- "
            "with no path. Correct the EC2NodeClass, the annotation or the option that gives it"
        )
    return calls.role(setup.target, name, trust, boundary=choices.permissions_boundary)


def trusting(setup: Setup, role: Role, decision: Decision, trust: Json, who: str) -> Iterator[Item]:
    if decision.allowed:
        return
    widened = with_statements(role.trust.document, trust["Statement"])
    if decision.verdict != "not allowed":
        yield Manual(f"role {role.name} may not admit {who}: {decision.reason}. Review its trust")
    elif len(compact(widened)) > _TRUST_LIMIT:
        yield Manual(
            f"the trust policy of role {role.name} has no room for {who} in its {_TRUST_LIMIT} "
            "characters. Shorten it, or use another role"
        )
    else:
        yield calls.trust(setup.target, role.name, widened, who)


def refuse_another_clusters(setup: Setup, role: Role, option: str) -> None:
    """IAM's names span all regions, so a cluster of the same name has a role of the same name."""
    owners = [role.tags[calls.MARK]] if calls.MARK in role.tags else []
    owners = owners or named_resources(policies(setup, role.name), "eks:DescribeCluster")
    if owners and setup.target.arn not in owners:
        raise KubeguidesError(
            f"role {role.name} was made for {owners[0]}. Name another with {option}"
        )
