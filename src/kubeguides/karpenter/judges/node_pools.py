"""NodePools, their EC2NodeClasses, and the images that those name."""

from kubeguides.karpenter import checks
from kubeguides.karpenter.discovery.reading import each
from kubeguides.karpenter.discovery.setup import Setup
from kubeguides.karpenter.judges.common import Findings
from kubeguides.karpenter.model import images


def pools(setup: Setup) -> Findings:
    if setup.blind:
        raise setup.blind
    check = checks.NODE_POOL
    classes = {found.name: found for found in setup.node_classes if not found.planned}
    if not setup.node_pools:
        export = f"kubeguides karpenter export --cluster {setup.name} --format manifests"
        yield check.ok("NodePool", "none yet", export)
    for pool in setup.node_pools:
        subject, name = f"NodePool {pool.name}", pool.node_class.name
        if name not in classes:
            message = f"there is no EC2NodeClass {name}"
            yield check.fail(subject, message, "Create it, or correct nodeClassRef")
            continue
        unmet = [c for c in classes[name].status.conditions if c.status == "False"]
        for found in [c for c in unmet if c.type != "Ready"] or unmet:
            message = (
                f"EC2NodeClass {name} has {found.type}=False ({found.reason}): {found.message}"
            )
            fix = "Mend the cause, then change any annotation of the EC2NodeClass to retry"
            if found.reason.endswith("AuthCheckFailed"):
                fix = "If the role's permissions pass, look for a service control policy"
            yield check.fail(subject, message, fix)
        if not unmet:
            yield check.ok(subject, f"uses the EC2NodeClass {name}")


def aliases(setup: Setup) -> Findings:
    named = sorted({found.alias for found in setup.node_classes if found.alias})
    for findings in each(lambda alias: list(_alias(setup, alias)), named):
        yield from findings


def _alias(setup: Setup, alias: str) -> Findings:
    check, minor = checks.AMI, setup.kubernetes_minor
    name = images.parameter(alias, minor)
    if alias.startswith("al2@") and minor > images.LAST_KUBERNETES_WITH_AL2:
        message = f"Amazon Linux 2 has no images for Kubernetes 1.{minor}"
        yield check.fail(alias, message, "Use al2023 or bottlerocket")
    elif not name:
        yield check.unknown(alias, "its family is not known here", "Read the AMIsReady condition")
    elif setup.read("ssm", "get_parameter", Name=name):
        yield check.ok(alias, f"is published for Kubernetes 1.{minor}")
    else:
        message = f"is not published for Kubernetes 1.{minor}: there is no {name}"
        yield check.fail(alias, message, "Pin a release that exists for this version")
