"""The nodes' subnets, and the way from them to AWS's services."""

from collections.abc import Sequence

from kubeguides.findings import Check, Finding
from kubeguides.karpenter import checks
from kubeguides.karpenter.discovery import identity, network
from kubeguides.karpenter.discovery.objects import NodeClass, Term
from kubeguides.karpenter.discovery.reading import Json, prefetch
from kubeguides.karpenter.discovery.setup import Setup
from kubeguides.karpenter.judges.common import Findings, about, absent, apply
from kubeguides.karpenter.model.endpoints import ENDPOINTS
from kubeguides.karpenter.model.permissions import Feature
from kubeguides.karpenter.model.versions import ISOLATED_SKIPS_IAM
from kubeguides.text import plural, some

_FEW_ADDRESSES = 16


def ids(resources: Sequence[Json]) -> str:
    return some(map(network.id_of, resources), limit=3)


def unmatched(
    setup: Setup, check: Check, subject: str, terms: Sequence[Term], candidates: Sequence[Json]
) -> Finding:
    """The finding for a selector that matches nothing, with its near miss."""
    message = f"nothing matches {' or '.join(map(str, terms)) or 'an empty selector'}"
    ours = [each for each in candidates if each.get("VpcId") == setup.vpc.get("vpcId")]
    keys = {key for term in terms for key in term.tags}
    near = sorted({f"{k}={v}" for each in ours for k, v in network.tags(each).items() if k in keys})
    fix = apply(setup, check.id.partition(".")[2])
    if near:
        message += f"; the VPC has {some(near, limit=3)}"
        fix = "Select by id or by another key. Overwriting a tag takes it from whoever uses it"
    elif any(each.get("OwnerId", setup.target.account) != setup.target.account for each in ours):
        message += "; the VPC is shared from another account, whose tags are not visible here"
        fix = "Select by id"
    elif not setup.node_classes[0].planned:
        fix = "Correct the selector, or tag what it should select"
    return absent(setup, check, subject, message, fix)


def strays(setup: Setup, check: Check, subject: str, selected: Sequence[Json]) -> Finding | None:
    found = [each for each in selected if each.get("VpcId") != setup.vpc.get("vpcId")]
    if not found:
        return None
    message = f"{ids(found)} in {found[0].get('VpcId')} also matches, outside the cluster's VPC"
    return absent(setup, check, subject, message, "Narrow the selector, or remove the tag there")


def selection(setup: Setup) -> Findings:
    prefetch(lambda: network.all_subnets(setup), lambda: setup.blind)
    check = checks.SUBNETS
    for node_class in setup.node_classes:
        subject, found = about("subnets", node_class), network.subnets(setup, node_class)
        terms = node_class.spec.subnet_selector_terms
        room = [each.get("AvailableIpAddressCount", _FEW_ADDRESSES) for each in found]
        if not found:
            yield unmatched(setup, check, subject, terms, network.all_subnets(setup))
        elif stray := strays(setup, check, subject, found):
            yield stray
        elif max(room) < _FEW_ADDRESSES:
            message = f"the roomiest has {plural(max(room), 'free address', 'free addresses')}"
            yield check.finding("warn" if max(room) else "fail", subject, message, "Add subnets")
        else:
            zones = ", ".join(sorted({each["AvailabilityZone"] for each in found}))
            yield check.ok(subject, f"{plural(len(found), 'subnet')} in {zones}")


def egress(setup: Setup) -> Findings:
    prefetch(lambda: network.route_tables(setup), lambda: _selected(setup, *setup.node_classes))
    for node_class in setup.node_classes:
        subject, found = about("subnets", node_class), _selected(setup, node_class)
        ways = [network.egress(setup, each) for each in found]
        public = node_class.spec.public_address
        stranded = [
            each
            for each, way in zip(found, ways, strict=True)
            if way == "internet" and not (each["MapPublicIpOnLaunch"] if public is None else public)
        ]
        if stranded:
            yield absent(
                setup,
                checks.EGRESS,
                subject,
                f"nodes get no public address in {ids(stranded)}, behind an internet gateway",
                "Select private subnets, or set associatePublicIPAddress: true",
            )
        elif found and "none" not in ways:
            yield checks.EGRESS.ok(subject, "each has a way out")


def endpoints(setup: Setup) -> Findings:
    check, subject = checks.ENDPOINTS, "VPC endpoints"
    selected = _selected(setup, *setup.node_classes)
    closed = [each for each in selected if network.egress(setup, each) == "none"]
    if not closed:
        return
    if setup.vpc.get("endpointPrivateAccess") is False:
        message = "the subnets have no way out, and the cluster's private endpoint is off"
        yield absent(
            setup, check, subject, message, "Turn on the cluster's private endpoint access"
        )
    # The controller runs on other nodes, which have a way out only if some subnet has one.
    sealed = all(network.egress(setup, each) != "nat" for each in network.vpc_subnets(setup))
    wanted = [each for each in ENDPOINTS if _uses(setup)[each.when]]
    held = network.endpoints(setup)
    missing = [each for each in wanted if each.service not in held]
    unnamed = [
        e.service for e in wanted if e not in missing and not network.resolves(held[e.service])
    ]
    message = f"with no way out, the VPC lacks {', '.join(each.service for each in missing)}"
    if missing and any(network.leads_to_other_networks(setup, each) for each in closed):
        fix = "Confirm that the connected network has these endpoints, or a proxy"
        yield check.unknown(subject, f"{message}; another network may have them", fix)
    elif missing:
        certain = sealed or any(each.user == "nodes" for each in missing)
        fix = f"Create each as com.amazonaws.{setup.target.region}.NAME, or add a NAT route"
        yield (
            absent(setup, check, subject, message, fix)
            if certain
            else check.warn(subject, message, fix)
        )
    elif unnamed:
        message = f"private DNS is off for {', '.join(unnamed)}"
        yield check.warn(subject, message, "Turn it on, unless your own DNS zone points at them")
    else:
        yield check.ok(subject, f"the VPC has {', '.join(each.service for each in wanted)}")
    if sealed and "iam" not in held:
        yield from _calls_to_iam(setup)


def _calls_to_iam(setup: Setup) -> Findings:
    check, message = checks.ENDPOINTS, "the controller calls IAM, which it cannot reach"
    if Feature.PROFILES in setup.features:
        fix = "Create an instance profile, and name it in spec.instanceProfile"
        yield check.warn("spec.role", message, fix)
    if setup.controller and Feature.PROFILE_CLEAN_UP in setup.features:
        fix = f"Set settings.isolatedVPC=true, on Karpenter {ISOLATED_SKIPS_IAM} or newer"
        yield check.warn("isolatedVPC", message, fix)


def _uses(setup: Setup) -> dict[str, bool]:
    kind = identity.identity(setup).kind or ("irsa" if setup.on_fargate else "pod-identity")
    return {
        "always": True,
        "IRSA": kind == "irsa",
        "Pod Identity": kind == "pod-identity",
        "an AMI alias": any(each.alias or each.planned for each in setup.node_classes),
        "the queue": Feature.QUEUE in setup.features,
    }


def _selected(setup: Setup, *classes: NodeClass) -> list[Json]:
    found = [each for node_class in classes for each in network.subnets(setup, node_class)]
    return [each for each in found if each["VpcId"] == setup.vpc.get("vpcId")]
