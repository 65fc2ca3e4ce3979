"""Run the judges of each requirement, all at the same time."""

from typing import NamedTuple

from kubeguides.errors import KubeguidesError
from kubeguides.findings import Check, Finding
from kubeguides.karpenter import checks
from kubeguides.karpenter.discovery.reading import Unseen, each, prefetch
from kubeguides.karpenter.discovery.setup import Setup
from kubeguides.karpenter.judges import (
    cluster,
    controller,
    crds,
    identity,
    interruption,
    node_pools,
    nodes,
    permissions,
    security_groups,
    subnets,
)
from kubeguides.karpenter.judges.common import Judge
from kubeguides.karpenter.model.requirements import REQUIREMENTS


class _Step(NamedTuple):
    requirement: str
    judge: Judge
    check: Check
    """The check, and then the subject, to report as unknown if the judge cannot finish."""
    subject: str
    by_release: bool = False


_STEPS = (
    _Step("cluster", cluster.context, checks.CONTEXT, "cluster"),
    _Step("cluster", cluster.auto_mode, checks.AUTO_MODE, "Auto Mode"),
    _Step("cluster", cluster.version, checks.VERSION, "version"),
    _Step("subnets", subnets.selection, checks.SUBNETS, "subnets"),
    _Step("subnets", subnets.egress, checks.EGRESS, "routes"),
    _Step("subnets", subnets.endpoints, checks.ENDPOINTS, "VPC endpoints"),
    _Step("security-groups", security_groups.selection, checks.SECURITY_GROUPS, "security groups"),
    _Step("security-groups", security_groups.traffic, checks.TRAFFIC, "security group rules"),
    _Step("node-role", nodes.role, checks.NODE_ROLE, "node role"),
    _Step("node-role", nodes.policies, checks.NODE_POLICIES, "node policies"),
    _Step("controller-role", identity.link, checks.CONTROLLER_ROLE, "controller role"),
    _Step("controller-role", identity.trust, checks.TRUST, "trust policy"),
    _Step("controller-role", identity.agent, checks.AGENT, "Pod Identity agent"),
    _Step("controller-role", identity.oidc_provider, checks.OIDC_PROVIDER, "OIDC provider"),
    _Step("permissions", permissions.requests, checks.PERMISSIONS, "permissions", by_release=True),
    _Step("permissions", permissions.volume_keys, checks.KMS, "volume keys"),
    _Step("permissions", permissions.service_control_policies, checks.SCP, "SCPs"),
    _Step("queue", interruption.queue, checks.QUEUE, "queue"),
    _Step("queue", interruption.queue_access, checks.QUEUE_ACCESS, "queue policy"),
    _Step("rules", interruption.rules, checks.RULES, "rules", by_release=True),
    _Step("spot-role", nodes.spot_role, checks.SPOT_ROLE, "Spot role"),
    _Step("node-access", nodes.access, checks.NODE_ACCESS, "node access"),
    _Step("crds", crds.installed, checks.CRDS, "CRDs", by_release=True),
    _Step("controller", controller.deployment, checks.CONTROLLER, "controller"),
    _Step("controller", controller.placement, checks.PLACEMENT, "placement"),
    _Step("controller", controller.dns, checks.DNS, "DNS"),
    _Step("node-pool", node_pools.pools, checks.NODE_POOL, "NodePool"),
    _Step("node-pool", node_pools.aliases, checks.AMI, "AMI alias"),
)


def check(setup: Setup, *requirements: str) -> list[Finding]:
    """Judge the named requirements, or all of them, reading only what they need.

    The names are the keys of `REQUIREMENTS`. Nothing is changed. Whatever is denied or out of
    reach gives an `unknown` finding, and the rest is still judged.
    """
    for name in requirements:
        if name not in REQUIREMENTS:
            raise KubeguidesError(
                f"there is no requirement {name!r}. Choose from: {', '.join(REQUIREMENTS)}"
            )
    steps = [step for step in _STEPS if step.requirement in (requirements or REQUIREMENTS)]
    findings = [
        finding
        for found in each(lambda step: _run(setup, step), steps, threads=len(steps))
        for finding in found
    ]
    # A cluster that does not exist is an error, whichever requirement was asked about.
    prefetch(lambda: setup.cluster)
    if _STEPS[0] not in steps and setup.looked and setup.blind:
        return _run(setup, _STEPS[0]) + findings
    return findings


def _run(setup: Setup, step: _Step) -> list[Finding]:
    findings: list[Finding] = []
    try:
        why = cluster.unknown_release(setup) if step.by_release else ""
        if not why:
            findings.extend(step.judge(setup))
        else:
            fix = "Pass --karpenter-version to judge for a release that is covered"
            findings.append(step.check.unknown(step.subject, why, fix))
    except Unseen as error:
        findings.append(step.check.unknown(step.subject, error.cause, error.fix))
    return findings
