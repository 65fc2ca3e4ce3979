"""Which subnets and security groups to tag. A tag that names another cluster is never taken."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from kubeguides.errors import KubeguidesError
from kubeguides.karpenter.discovery import network
from kubeguides.karpenter.discovery.network import id_of
from kubeguides.karpenter.discovery.objects import Term
from kubeguides.karpenter.discovery.setup import Setup
from kubeguides.karpenter.model.target import DISCOVERY_TAG
from kubeguides.karpenter.plan import calls
from kubeguides.karpenter.plan.model import Choices, Item, Json, Manual, Note


class Selection(NamedTuple):
    """What to do for one kind of resource, and the selector terms that then find it."""

    items: list[Item]
    terms: Sequence[Term]


class _Kind(NamedTuple):
    noun: str
    default: str
    option: str
    terms_field: str
    selected: Callable[..., list[Json]]
    in_vpc: Callable[[Setup], list[Json]]
    defaults: Callable[[Setup], list[Json]]

    @property
    def key(self) -> str:
        return f"{self.noun.replace(' ', '_')}s"


def subnets(setup: Setup, choices: Choices) -> list[Item]:
    return select_subnets(setup, choices).items


def security_groups(setup: Setup, choices: Choices) -> list[Item]:
    return select_security_groups(setup, choices).items


def select_subnets(setup: Setup, choices: Choices) -> Selection:
    return _select(setup, SUBNET, choices.subnets)


def select_security_groups(setup: Setup, choices: Choices) -> Selection:
    return _select(setup, SECURITY_GROUP, choices.security_groups)


def _select(setup: Setup, kind: _Kind, ids: Sequence[str]) -> Selection:
    by_tag = Term(tags={DISCOVERY_TAG: setup.target.name})
    terms = {each.name: getattr(each.spec, kind.terms_field) for each in setup.node_classes}
    unserved = [
        each.name
        for each in setup.node_classes
        if not any(found["VpcId"] == setup.vpc["vpcId"] for found in kind.selected(setup, each))
    ]
    items: list[Item] = [
        Manual(
            f"EC2NodeClass {name} selects no {kind.noun} in the cluster's VPC, and does not "
            f"look for the tag {DISCOVERY_TAG}={setup.target.name}. Correct its selector"
        )
        for name in unserved
        if by_tag not in terms[name]
    ]
    # No tag is added that nothing asks for: it could widen a selection that works.
    if not ids and len(items) == len(unserved):
        return Selection(items, [by_tag] if unserved else next(iter(terms.values())))
    chosen = _given(setup, kind, ids) if ids else kind.defaults(setup)
    if not chosen:
        advice = f"Name those for nodes with {kind.option}"
        return Selection([*items, Manual(f"the cluster has no {kind.default}. {advice}")], [by_tag])
    obstacles = {id_of(each): why for each in chosen if (why := _obstacle(setup, each))}
    free = [each for each in chosen if id_of(each) not in obstacles]
    if untagged := [id_of(each) for each in free if DISCOVERY_TAG not in network.tags(each)]:
        items.append(calls.tag(setup.target, kind.key, untagged))
    if free and not ids:
        items += _left_alone(kind, obstacles, Note, "To use it too, select it by id")
        return Selection(items, [by_tag])
    items += _left_alone(kind, obstacles, Manual, "Select it by id, as exported manifests do")
    by_id = [Term(id=each) for each in obstacles]
    return Selection(items, [by_tag, *by_id] if free else by_id)


def _left_alone(
    kind: _Kind, obstacles: dict[str, str], item: type[Manual | Note], advice: str
) -> Iterator[Item]:
    for key, why in obstacles.items():
        yield item(f"{kind.noun} {key} is not tagged, as {why}. {advice}")


def _obstacle(setup: Setup, resource: Json) -> str:
    value = network.tags(resource).get(DISCOVERY_TAG, setup.target.name)
    if value != setup.target.name:
        return f"its {DISCOVERY_TAG} tag already says {value!r}"
    if resource.get("OwnerId", setup.target.account) != setup.target.account:
        return f"account {resource['OwnerId']} owns it"
    return ""


def _given(setup: Setup, kind: _Kind, ids: Sequence[str]) -> list[Json]:
    known = {id_of(each): each for each in kind.in_vpc(setup)}
    for each in ids:
        if each not in known:
            raise KubeguidesError(
                f"there is no {kind.noun} {each!r} in the cluster's VPC, {setup.vpc['vpcId']}. "
                f"Correct {kind.option}"
            )
    return [known[each] for each in dict.fromkeys(ids)]


def _private_subnets(setup: Setup) -> list[Json]:
    """Those of the cluster with a NAT route; or with no way out, if the whole VPC has none.

    Many clusters keep small subnets with no way out for the control plane alone.
    """
    every = network.vpc_subnets(setup)
    way = "nat" if any(network.egress(setup, each) == "nat" for each in every) else "none"
    return [each for each in network.cluster_subnets(setup) if network.egress(setup, each) == way]


def _vpc_groups(setup: Setup) -> list[Json]:
    return [e for e in network.all_security_groups(setup) if e.get("VpcId") == setup.vpc["vpcId"]]


def _cluster_group(setup: Setup) -> list[Json]:
    its_own = setup.vpc.get("clusterSecurityGroupId")
    return [each for each in _vpc_groups(setup) if each["GroupId"] == its_own]


SUBNET = _Kind(
    "subnet",
    "private subnet of its own",
    "--subnet-id",
    "subnet_selector_terms",
    network.subnets,
    network.vpc_subnets,
    _private_subnets,
)
SECURITY_GROUP = _Kind(
    "security group",
    "cluster security group",
    "--security-group-id",
    "security_group_selector_terms",
    network.security_groups,
    _vpc_groups,
    _cluster_group,
)
