"""The nodes' security groups, and the traffic that they must let through."""

from kubeguides.karpenter import checks
from kubeguides.karpenter.discovery import network
from kubeguides.karpenter.discovery.objects import NodeClass
from kubeguides.karpenter.discovery.reading import Json, prefetch
from kubeguides.karpenter.discovery.setup import Setup
from kubeguides.karpenter.judges.common import Findings, about, absent
from kubeguides.karpenter.judges.controller import dns_on_fargate
from kubeguides.karpenter.judges.subnets import ids, strays, unmatched
from kubeguides.text import plural


def selection(setup: Setup) -> Findings:
    prefetch(lambda: network.all_security_groups(setup), lambda: setup.blind)
    check, tag = checks.SECURITY_GROUPS, setup.target.cluster_tag
    for node_class in setup.node_classes:
        subject = about("security groups", node_class)
        found = network.security_groups(setup, node_class)
        terms = node_class.spec.security_group_selector_terms
        tagged = [each for each in found if tag in network.tags(each)]
        if not found:
            yield unmatched(setup, check, subject, terms, network.all_security_groups(setup))
        elif stray := strays(setup, check, subject, found):
            yield stray
        elif len(found) > 1 and len(tagged) != 1:
            which = f"{ids(tagged)} all have" if tagged else f"none of {ids(found)} has"
            yield checks.CLUSTER_TAG.warn(
                subject,
                f"{which} the tag {tag}, so load balancers cannot register these nodes",
                "Select exactly one group with that tag",
            )
        else:
            own = any(each["GroupId"] == setup.vpc.get("clusterSecurityGroupId") for each in found)
            note = ", with the cluster security group" if own else ""
            alone = "the cluster security group" if own and len(found) == 1 else ""
            yield check.ok(subject, alone or plural(len(found), "group") + note)


def traffic(setup: Setup) -> Findings:
    prefetch(
        lambda: network.all_security_groups(setup),
        lambda: network.all_subnets(setup),
        lambda: setup.blind,
    )
    for node_class in setup.node_classes:
        found = network.security_groups(setup, node_class)
        if groups := [each for each in found if each.get("VpcId") == setup.vpc.get("vpcId")]:
            yield from _paths(setup, node_class, groups)


def _paths(setup: Setup, node_class: NodeClass, groups: list[Json]) -> Findings:
    check, subject = checks.TRAFFIC, about("security groups", node_class)
    own = setup.vpc.get("clusterSecurityGroupId")
    every = network.all_security_groups(setup)
    cluster_group = [each for each in every if each["GroupId"] == own]
    extra = [each for each in every if each["GroupId"] in setup.vpc.get("securityGroupIds", ())]
    sides = {
        "the nodes": (groups, network.subnets(setup, node_class)),
        "the control plane": (cluster_group + extra, network.cluster_subnets(setup)),
        "CoreDNS on Fargate": (cluster_group, []),
    }
    paths = [("the control plane", "the nodes", "tcp", 10250)]
    if setup.vpc.get("endpointPrivateAccess") is not False:
        paths.append(("the nodes", "the control plane", "tcp", 443))
    if not setup.blind and dns_on_fargate(setup):
        paths += [("the nodes", "CoreDNS on Fargate", each, 53) for each in ("udp", "tcp")]
    for source, to, protocol, port in paths:
        is_open = network.admits(sides[to][0], protocol, port, *sides[source])
        path = f"{protocol.upper()} {port} from {source} to {to}"
        fix = f"Select the cluster security group, or open that port in {ids(sides[to][0])}"
        if is_open is None:
            yield check.unknown(subject, f"{path} depends on address ranges not read here", fix)
        elif not is_open:
            yield absent(setup, check, subject, f"no rule allows {path}", fix)
