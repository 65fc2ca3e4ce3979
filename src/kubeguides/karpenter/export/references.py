"""What Terraform and CloudFormation share: a name or ARN that a file creates is a reference."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal, NamedTuple

from kubeguides.karpenter.plan.model import Change, Json, name_in

_NAMING = frozenset(["RoleName", "Rule"])


class Reference(NamedTuple):
    change: Change
    attribute: Literal["arn", "name"]


def linked(
    changes: Sequence[Change], write: Callable[[Reference], object]
) -> Iterator[tuple[Change, Json]]:
    """Each change and its parameters, with references to earlier ones, which gives the order."""
    arns: dict[str, Change] = {}
    names: dict[str, Change] = {}

    def link(value: Any, key: str = "") -> Any:
        if isinstance(value, dict):
            return {name: link(each, name) for name, each in value.items()}
        if isinstance(value, list):
            return [link(each) for each in value]
        if key in _NAMING and value in names:
            return write(Reference(names[value], "name"))
        return write(Reference(arns[value], "arn")) if value in arns else value

    for change in changes:
        yield change, link(change.parameters)
        if change.arn:
            arns[change.arn] = names[name_in(change.arn)] = change


def tags_of(change: Change) -> dict[str, str]:
    """The tags of what a change creates. Each service spells them in its own way."""
    if change.action == "ec2:CreateTags":
        return {}
    pairs = {tag["Key"]: tag["Value"] for tag in change.parameters.get("Tags", [])}
    return pairs or change.parameters.get("tags", {})
