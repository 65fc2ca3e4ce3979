"""The cluster itself, and whether this release of Karpenter suits it."""

from kubeguides.karpenter import checks
from kubeguides.karpenter.discovery.setup import Setup
from kubeguides.karpenter.judges.common import Findings
from kubeguides.karpenter.model import versions


def context(setup: Setup) -> Findings:
    if setup.blind:
        raise setup.blind
    target = setup.target
    message = f"{target.name} in {target.region}, account {target.account}"
    yield checks.CONTEXT.ok("cluster", f"{message}, through context {setup.kube.context}")


def auto_mode(setup: Setup) -> Findings:
    if setup.auto_mode:
        yield checks.AUTO_MODE.warn(
            "cluster",
            "EKS Auto Mode is on, and it contains a Karpenter that AWS manages",
            "Use Auto Mode's NodePools, which need none of these prerequisites",
        )


def unknown_release(setup: Setup) -> str:
    """Why the requirements of the release in question are not known, if they are not."""
    if setup.controller and not setup.controller.version and not setup.asked_version:
        return "the controller's image and labels name no release"
    if setup.version.known:
        return ""
    side = "newer" if setup.version > versions.NEWEST else "older"
    held = f"{versions.OLDEST.series} to {versions.NEWEST.series}"
    return f"Karpenter {setup.version} is {side} than the data held ({held})"


def version(setup: Setup) -> Findings:
    check, release, minor = checks.VERSION, setup.version, setup.kubernetes_minor
    table = versions.LOWEST_FOR_KUBERNETES
    lowest = table.get(minor, versions.OLDEST)
    oldest = max(
        (k for since, k in versions.OLDEST_KUBERNETES.items() if since <= release), default=0
    )
    pair = f"Karpenter {release} on Kubernetes 1.{minor}"
    installed = setup.controller and setup.controller.version
    if why := unknown_release(setup):
        fix = "Read upstream's upgrade guide, or pass a --karpenter-version that is covered"
        yield check.unknown("version", why, fix)
    elif minor > max(table):
        message = f"Kubernetes 1.{minor} is newer than the data held"
        yield check.unknown("version", message, "Read upstream's compatibility table")
    elif release < lowest:
        yield check.fail("version", f"{pair} is not supported", f"Use {lowest} or newer")
    elif minor < oldest:
        yield check.fail("version", f"{pair} is not supported", f"Upgrade to Kubernetes 1.{oldest}")
    elif installed and installed < versions.OLDEST and release[:2] > versions.OLDEST[:2]:
        message = f"{installed} cannot go straight to {release}, which has no v1beta1 APIs"
        yield check.fail("version", message, "Upgrade to 1.0 first")
    elif release in versions.WITHDRAWN:
        message = f"upstream advises against {release}: {versions.WITHDRAWN[release]}"
        yield check.warn("version", message, "Use a later patch")
    else:
        yield check.ok("version", f"{pair} is supported")
