"""Whether the controller's role allows what the controller does."""

from collections import defaultdict

from kubeguides.findings import Finding
from kubeguides.karpenter import checks, iam
from kubeguides.karpenter.discovery import grants, identity, keys
from kubeguides.karpenter.discovery.grants import Gap
from kubeguides.karpenter.discovery.reading import prefetch
from kubeguides.karpenter.discovery.setup import Setup
from kubeguides.karpenter.judges.common import Findings, absent, apply, refusal
from kubeguides.karpenter.model.versions import OLDEST
from kubeguides.karpenter.requests import resource_type
from kubeguides.text import some


def requests(setup: Setup) -> Findings:
    check, role = checks.PERMISSIONS, identity.acting_role(setup)
    if not role:
        message = "there is no controller role to hold them"
        yield absent(setup, check, "permissions", message, apply(setup, "permissions"))
        return
    gaps = grants.gaps(setup)
    alike: dict[object, list[Gap]] = defaultdict(list)
    for gap in gaps:
        if gap.needed:
            # One policy that cannot be read leaves every request in doubt, for the same reason.
            kind = gap.permission.sid if gap.decision.refused else gap.decision.reason
            alike[kind, gap.decision.verdict].append(gap)
    yield from (_finding(setup, role.name, each) for each in alike.values())
    if not alike:
        yield check.ok(role.name, f"allows what Karpenter {setup.version.series} asks of AWS")
    # An upgrade should hear of all that it adds. Otherwise, what is off is not worth a line.
    for permission in dict.fromkeys(
        g.permission for g in gaps if not g.needed and g.decision.refused
    ):
        if setup.asked_version and permission.since > OLDEST:
            unmet = _what([gap for gap in gaps if gap.permission is permission])
            message = f"lacks {unmet} (since {permission.since.series})"
            yield check.ok(role.name, f"{message}, needed only with {permission.feature}")


def service_control_policies(setup: Setup) -> Findings:
    yield checks.SCP.unknown(
        "SCPs",
        "service control policies were not seen, and can deny what the role allows",
        "After installing, read the EC2NodeClass's ValidationSucceeded condition",
    )


def volume_keys(setup: Setup) -> Findings:
    prefetch(lambda: keys.default_volume_key(setup), lambda: setup.blind)
    check = checks.KMS
    for name in keys.volume_keys(setup):
        key = keys.key(setup, name)
        if not key or not key.enabled:
            message = "encrypts the nodes' volumes, and is missing or not enabled"
            yield absent(setup, check, name, message, "Enable it, or choose another key")
        elif not key.customer:
            continue
        elif (decision := keys.controller_may_use(setup, key, "ec2", keys.FOR_VOLUMES)).allowed:
            yield check.ok(name, "the controller may use this key for volumes")
        else:
            fix = "Allow the controller's role in the key policy, through EC2 (kms:ViaService)"
            yield refusal(check, decision, name, "the controller may not use this key", fix)


def _finding(setup: Setup, role: str, gaps: list[Gap]) -> Finding:
    permission, decision = gaps[0].permission, gaps[0].decision
    passing = all(gap.request.action == "iam:PassRole" for gap in gaps)
    check = checks.PASS_ROLE if passing else checks.PERMISSIONS
    if not decision.refused:
        actions = some(dict.fromkeys(gap.request.action for gap in gaps), limit=3)
        doubt = iam.Decision("unknown", f"for {actions}, {decision.reason}")
        return refusal(check, doubt, role, "", "")
    since = f" (since {permission.since.series})" if permission.since > OLDEST else ""
    plain = decision.reason == iam.NO_POLICY
    message = f"lacks {_what(gaps)}{since}" + ("" if plain else f": {decision.reason}")
    fix = apply(setup, "permissions")
    if decision.verdict == "denied":
        fix = "Change that policy. More Allow statements do not help"
    if permission.without:
        return check.warn(role, f"{message}, so {permission.without}", fix)
    if permission.feature or passing or not identity.identity(setup).kind:
        return absent(setup, check, role, message, fix)
    return check.fail(role, message, fix)


def _what(gaps: list[Gap]) -> str:
    """The refused actions, and what they act on."""
    asked = [gap.request for gap in gaps]
    actions = ", ".join(dict.fromkeys(each.action for each in asked))
    if actions == "iam:PassRole":
        passes = [f"{each.resource} to {each.context['iam:PassedToService']}" for each in asked]
        return f"{actions} of {some(passes, limit=3)}"
    kinds = [resource_type(each.resource) for each in asked if each.resource != "*"]
    return f"{actions} on {', '.join(dict.fromkeys(kinds))}" if kinds else actions
