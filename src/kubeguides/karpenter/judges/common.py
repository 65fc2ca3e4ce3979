"""What the judges share."""

from collections.abc import Callable, Iterator

from kubeguides.findings import Check, Finding
from kubeguides.karpenter.discovery.objects import NodeClass
from kubeguides.karpenter.discovery.setup import Setup
from kubeguides.karpenter.iam import Decision
from kubeguides.karpenter.model.versions import OLDEST

Findings = Iterator[Finding]
Judge = Callable[[Setup], Findings]


def apply(setup: Setup, requirement: str) -> str:
    """The command that meets a requirement."""
    version = f" --karpenter-version {setup.version}" if setup.asked_version else ""
    return f"kubeguides karpenter apply --cluster {setup.name}{version} --only {requirement}"


def absent(setup: Setup, check: Check, subject: str, message: str, fix: str) -> Finding:
    """A failure, unless the cluster's objects, which could point elsewhere, were not seen."""
    if blind := setup.blind:
        return check.unknown(subject, f"{message}, but the cluster was not seen", blind.fix)
    running = setup.controller and setup.controller.version
    if running and running < OLDEST and setup.node_classes[0].planned:
        message += f", but the objects of Karpenter {running} are not read"
        return check.unknown(subject, message, f"Check again after upgrading to {OLDEST.series}")
    return check.fail(subject, message, fix)


def refusal(check: Check, decision: Decision, subject: str, message: str, fix: str) -> Finding:
    """The finding for a request that is not plainly allowed."""
    if decision.refused:
        return check.fail(subject, f"{message}: {decision.reason}", fix)
    return check.unknown(subject, f"cannot be decided: {decision.reason}", "Review that policy")


def about(what: str, node_class: NodeClass) -> str:
    return what if node_class.planned else f"{what} of {node_class.name}"
