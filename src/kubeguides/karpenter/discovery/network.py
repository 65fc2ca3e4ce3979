"""The subnets and security groups that an EC2NodeClass selects, and where they lead."""

from collections.abc import Sequence
from ipaddress import IPv4Network
from typing import Literal

from kubeguides.karpenter import iam
from kubeguides.karpenter.discovery.objects import NodeClass, Term
from kubeguides.karpenter.discovery.reading import Json, Unseen
from kubeguides.karpenter.discovery.roles import tags as tags
from kubeguides.karpenter.discovery.setup import Setup


def all_subnets(setup: Setup) -> list[Json]:
    """Those of the whole region, which is what selectors search."""
    found = setup.items("ec2", "describe_subnets", "Subnets")
    return sorted(found, key=lambda each: (each["AvailabilityZone"], each.get("CidrBlock", "")))


def all_security_groups(setup: Setup) -> list[Json]:
    return setup.items("ec2", "describe_security_groups", "SecurityGroups")


def vpc_subnets(setup: Setup) -> list[Json]:
    return [each for each in all_subnets(setup) if each["VpcId"] == setup.vpc.get("vpcId")]


def cluster_subnets(setup: Setup) -> list[Json]:
    """Those that the control plane was given."""
    return [each for each in all_subnets(setup) if each["SubnetId"] in setup.vpc["subnetIds"]]


def subnets(setup: Setup, node_class: NodeClass) -> list[Json]:
    return _selected(all_subnets(setup), node_class.spec.subnet_selector_terms)


def security_groups(setup: Setup, node_class: NodeClass) -> list[Json]:
    return _selected(all_security_groups(setup), node_class.spec.security_group_selector_terms)


def id_of(resource: Json) -> str:
    return str(resource.get("SubnetId") or resource["GroupId"])


def route_tables(setup: Setup) -> list[Json]:
    return setup.items("ec2", "describe_route_tables", "RouteTables", Filters=_in_vpc(setup))


def routes(setup: Setup, subnet: Json) -> list[Json]:
    """The live routes of the subnet's own table, or else of the VPC's main one."""
    for field, value in (("SubnetId", subnet["SubnetId"]), ("Main", True)):
        for table in route_tables(setup):
            if any(each.get(field) == value for each in table.get("Associations") or []):
                return [each for each in table["Routes"] if each.get("State") != "blackhole"]
    raise Unseen(
        f"the route table of {subnet['SubnetId']} is not visible",
        "Ask the VPC's owner whether the subnet has a way out",
    )


def egress(setup: Setup, subnet: Json) -> Literal["nat", "internet", "none"]:
    """Where the default route goes. `nat` is any way out that needs no public address."""
    for route in routes(setup, subnet):
        if route.get("DestinationCidrBlock") in ("0.0.0.0/0", "0.0.0.0/1"):
            return "internet" if route.get("GatewayId", "").startswith("igw-") else "nat"
    return "none"


def leads_to_other_networks(setup: Setup, subnet: Json) -> bool:
    """Whether endpoints or a proxy in another VPC, or on premises, could be reached."""
    ways = ("TransitGatewayId", "VpcPeeringConnectionId", "CoreNetworkArn")
    return any(
        any(map(route.get, ways)) or route.get("GatewayId", "").startswith("vgw-")
        for route in routes(setup, subnet)
    )


def endpoints(setup: Setup) -> dict[str, Json]:
    """The VPC's working endpoints, by the end of their service's name: `ec2`, `ecr.api`."""
    found = setup.items("ec2", "describe_vpc_endpoints", "VpcEndpoints", Filters=_in_vpc(setup))
    return {
        each["ServiceName"]
        .partition("com.amazonaws.")[2]
        .removeprefix(f"{setup.aws.region}."): each
        for each in sorted(found, key=resolves)
        if each.get("State", "").lower() == "available"
    }


def resolves(endpoint: Json) -> bool:
    """Whether the service's usual name leads through the endpoint."""
    return endpoint.get("VpcEndpointType") == "Gateway" or bool(endpoint.get("PrivateDnsEnabled"))


def admits(
    groups: Sequence[Json], protocol: str, port: int, peers: Sequence[Json], within: Sequence[Json]
) -> iam.Maybe:
    """Whether the groups let in traffic from members of `peers` in the subnets `within`."""
    rules = [
        rule
        for group in groups
        for rule in group.get("IpPermissions") or []
        if rule["IpProtocol"] == "-1"
        or (rule["IpProtocol"] == protocol and rule["FromPort"] <= port <= rule["ToPort"])
    ]
    named = {pair.get("GroupId") for rule in rules for pair in rule.get("UserIdGroupPairs") or []}
    ranges = [IPv4Network(r["CidrIp"], False) for rule in rules for r in rule.get("IpRanges") or []]
    sources = [IPv4Network(each["CidrBlock"]) for each in within if each.get("CidrBlock")]
    if named & set(map(id_of, peers)) or (
        sources and all(any(map(source.subnet_of, ranges)) for source in sources)
    ):
        return True
    opaque = any(rule.get("PrefixListIds") or rule.get("Ipv6Ranges") for rule in rules)
    return None if opaque or (ranges and not sources) else False


def _in_vpc(setup: Setup) -> list[Json]:
    return [{"Name": "vpc-id", "Values": [setup.vpc.get("vpcId", "")]}]


def _selected(resources: list[Json], terms: Sequence[Term]) -> list[Json]:
    def matches(resource: Json, term: Term) -> bool:
        if term.id:
            return term.id == id_of(resource)
        if term.name:
            return iam.like(term.name, resource.get("GroupName", ""))
        held = tags(resource)
        return bool(term.tags) and all(
            key in held and iam.like(value, held[key]) for key, value in term.tags.items()
        )

    return [each for each in resources if any(matches(each, term) for term in terms)]
