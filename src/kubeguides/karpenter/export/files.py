"""Put each format's file together: what it holds, and a heading that says what it cannot."""

from collections.abc import Callable, Iterable, Sequence
from textwrap import wrap
from typing import Literal, get_args

from msgspec import Struct
from msgspec.structs import replace

from kubeguides.errors import KubeguidesError
from kubeguides.karpenter.discovery.setup import Setup
from kubeguides.karpenter.export import cloudformation, install, script, terraform
from kubeguides.karpenter.model.target import Target
from kubeguides.karpenter.plan import calls
from kubeguides.karpenter.plan.inventory import inventory
from kubeguides.karpenter.plan.making import make_plan
from kubeguides.karpenter.plan.model import MAP_ROLE, Change, Choices, Json
from kubeguides.text import printable, to_yaml

Format = Literal["cli", "terraform", "cloudformation", "helm-values", "manifests"]

EXPRESSES: dict[str, Callable[[Change, set[str]], bool]] = {
    "cli": script.expresses,
    "terraform": terraform.expresses,
    "cloudformation": cloudformation.expresses,
}
_ORDER = (
    "ec2:CreateTags",
    "iam:CreateOpenIDConnectProvider",
    "iam:CreateRole",
    "iam:UpdateAssumeRolePolicy",
    "iam:AttachRolePolicy",
    "sqs:CreateQueue",
    "sqs:SetQueueAttributes",
    "iam:PutRolePolicy",
    "events:PutRule",
    "events:PutTargets",
    "iam:AddClientIDToOpenIDConnectProvider",
    "iam:CreateServiceLinkedRole",
    "eks:CreateAddon",
    "eks:CreatePodIdentityAssociation",
    "eks:CreateAccessEntry",
    MAP_ROLE,
)
"""Each after whatever it can refer to, and the same whether or not some of it exists."""


class Export(Struct, frozen=True):
    """A file to commit."""

    format: Format
    text: str
    notes: list[str]
    """What to know before using it."""
    unexpressed: list[Change] = []
    """Changes that the format cannot make. The file's heading has the command for each."""


def export_plan(setup: Setup, format: Format, *, choices: Choices | None = None) -> Export:
    """What is missing, and all that earlier plans created, so that applying it destroys nothing.

    `helm-values` and `manifests` name the role, queue and tags that are in place or planned.
    """
    if format not in get_args(Format):
        raise KubeguidesError(
            f"there is no format {format!r}. Choose from: {', '.join(get_args(Format))}"
        )
    choices = choices or Choices()
    if format not in EXPRESSES:
        write = install.helm_values if format == "helm-values" else install.manifests
        # For its refusals, and for what it says of subnets that the tag cannot select.
        plan = make_plan(setup, "subnets", "security-groups", choices=choices)
        heading, documents = write(setup, choices)
        return Export(
            format, f"{comment(heading)}\n{to_yaml(*documents)}", plan.notes + plan.manual
        )
    plan = make_plan(setup, choices=choices)
    made = inventory(setup)
    changes = _merged(plan.target, [each.change for each in made], plan.changes)
    owned = {each.key for each in changes}
    held = [each for each in changes if EXPRESSES[format](each, owned)]
    # A role or queue that the file owns is written with its amendments.
    covered = {
        e.key for e in changes if e in held or (e.action in _AMENDMENTS and e.amends in owned)
    }
    unexpressed = [each for each in plan.changes if each.key not in covered]
    existing = {each.change.key: each.id for each in made if each.id}
    heading = [
        f"Prerequisites of Karpenter {setup.version.series} for {plan.target.arn}.",
        "Written by `kubeguides karpenter export`. It leaves out what others have set up.",
    ]
    if format == "cli":
        body = script.script(plan.target, held)
    elif format == "terraform":
        body = terraform.module(plan.target, held, existing)
    else:
        body = cloudformation.template(plan.target, held)
        heading.append(cloudformation.deployment(plan.target, some_exist=bool(existing)))
    heading += by_hand(plan.target, unexpressed)
    heading += [f"\nStill to do: {each}." for each in plan.manual]
    start = "#!/usr/bin/env bash\n" if format == "cli" else ""
    notes = [f"{format} cannot {each.summary}. See the file's heading" for each in unexpressed]
    text = f"{start}{comment(heading)}\n\n{body}\n"
    return Export(format, text, notes + plan.manual + plan.notes, unexpressed)


def by_hand(target: Target, changes: Sequence[Change]) -> Iterable[str]:
    for each in changes:
        yield f"\nThis format cannot {printable(each.summary)}. Do it with:"
        if each.action == MAP_ROLE:
            yield f"  kubeguides karpenter apply --cluster {target.name} --only node-access"
            yield "or add this item with `kubectl edit -n kube-system configmap/aws-auth`:"
            yield from (f"  {line}" for line in to_yaml([each.parameters]).splitlines())
        else:
            yield from (f"  {line}" for line in script.command(each).splitlines())


def comment(paragraphs: Iterable[str]) -> str:
    """Lines that start with `#`. An indented line is a command, and is not wrapped."""
    lines = [printable(line) for each in paragraphs for line in each.splitlines()]
    wrapped = [
        [line]
        if line[:1] in " "
        else wrap(line, 98, break_on_hyphens=False, break_long_words=False)
        for line in lines
    ]
    return "\n".join(f"# {line}".rstrip() for each in wrapped for line in each)


def _merged(target: Target, made: Sequence[Change], missing: Sequence[Change]) -> list[Change]:
    """Both, once each. What exists takes on the amendments that the plan has for it."""
    merged = {each.key: each for each in made}
    for each in missing:
        new = each.parameters
        old = merged.get(each.key if each.action == "ec2:CreateTags" else each.amends)
        if old and each.action == "ec2:CreateTags":
            ids = sorted({*old.parameters["Resources"], *new["Resources"]})
            each = calls.tag(target, each.key, ids)
        elif old and each.action in _AMENDMENTS:
            amended = old.parameters | _AMENDMENTS[each.action](old.parameters, new)
            merged[old.key] = replace(old, parameters=amended)
        merged[each.key] = each
    return sorted(merged.values(), key=lambda each: (_ORDER.index(each.action), each.key))


_AMENDMENTS: dict[str, Callable[[Json, Json], Json]] = {
    "iam:UpdateAssumeRolePolicy": lambda old, new: {
        "AssumeRolePolicyDocument": new["PolicyDocument"]
    },
    "iam:AddClientIDToOpenIDConnectProvider": lambda old, new: {
        "ClientIDList": [*old["ClientIDList"], new["ClientID"]]
    },
    "sqs:SetQueueAttributes": lambda old, new: {
        "Attributes": old["Attributes"] | new["Attributes"]
    },
}
