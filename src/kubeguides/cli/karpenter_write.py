"""`karpenter apply` and `karpenter export`."""

import sys
from enum import StrEnum
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from kubeguides.cli.karpenter_options import (
    ClusterName,
    ControllerNamespace,
    ControllerRoleName,
    KarpenterVersion,
    NodeRoleName,
    ServiceAccount,
    open_setup,
)
from kubeguides.cli.options import Context, Format, Kubeconfig, Output, Profile, Region, Yes
from kubeguides.cli.output import confirmed, note, print_json, styled
from kubeguides.errors import KubeguidesError

if TYPE_CHECKING:
    from kubeguides.karpenter import Change, Choices, Plan, Setup


class IdentityName(StrEnum):
    pod_identity = "pod-identity"
    irsa = "irsa"


class FileFormat(StrEnum):
    cli = "cli"
    terraform = "terraform"
    cloudformation = "cloudformation"
    helm_values = "helm-values"
    manifests = "manifests"


Identity = Annotated[
    IdentityName | None,
    typer.Option(
        help="How the controller gets its role. By default the way in use, "
        "else irsa on Fargate and pod-identity elsewhere."
    ),
]
SubnetIds = Annotated[
    list[str] | None,
    typer.Option(
        "--subnet-id", metavar="ID", help="Tag this, not the cluster's private subnets. Repeatable."
    ),
]
SecurityGroupIds = Annotated[
    list[str] | None,
    typer.Option(
        "--security-group-id",
        metavar="ID",
        help="Tag this, not the cluster security group. Repeatable.",
    ),
]
Boundary = Annotated[
    str, typer.Option(metavar="ARN", help="A permissions boundary for each new role.")
]
Only = Annotated[
    list[str] | None,
    typer.Option(
        metavar="REQUIREMENT",
        help="Plan only this: subnets, security-groups, node-role, controller-role, permissions, "
        "queue, rules, spot-role or node-access. Repeatable.",
    ),
]


def apply(
    cluster: ClusterName,
    karpenter_version: KarpenterVersion = None,
    only: Only = None,
    identity: Identity = None,
    subnet_ids: SubnetIds = None,
    security_group_ids: SecurityGroupIds = None,
    permissions_boundary: Boundary = "",
    namespace: ControllerNamespace = None,
    service_account: ServiceAccount = None,
    node_role: NodeRoleName = None,
    controller_role: ControllerRoleName = None,
    yes: Yes = False,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    profile: Profile = None,
    region: Region = None,
    output: Output = Format.table,
) -> None:
    """Create what is missing in AWS and in aws-auth, after showing the plan.

    It never deletes, and can be run again after stopping at any point. The exit status is 1 if
    something is left for you to do.

    \b
    Examples:
      kubeguides karpenter apply --cluster demo
      kubeguides karpenter apply --cluster demo --identity irsa --yes
      kubeguides karpenter apply --cluster demo --only permissions --karpenter-version 1.15
    """
    from kubeguides.karpenter.plan import apply_plan, make_plan
    from kubeguides.text import plural

    look = partial(
        open_setup,
        *(cluster, karpenter_version, kubeconfig, context, profile, region),
        *(namespace, service_account, node_role, controller_role),
    )
    choices = _choices(identity, subnet_ids, security_group_ids, permissions_boundary)
    setup = _seen(look(), named=bool(kubeconfig or context))
    plan = make_plan(setup, *only or (), choices=choices)
    as_json = output is Format.json
    if not (as_json and (yes or not plan.changes)):
        print(_described(plan), file=sys.stderr if as_json else sys.stdout, flush=True)
    count = plural(len(plan.changes), "change")
    applied = bool(plan.changes) and confirmed(f"Make {count}?", yes=yes)
    if applied:
        # Policies are written whole, so an edit made while the prompt waited would be lost.
        if not yes and make_plan(look(), *only or (), choices=choices).changes != plan.changes:
            raise KubeguidesError(
                "the account changed meanwhile. Nothing was changed: run this again"
            )
        apply_plan(setup, plan)
    if as_json:
        print_json(
            {**_summary(plan), "changes": list(map(_shown, plan.changes)), "applied": applied}
        )
    elif applied:
        print(f"\nMade {count}. Next: kubeguides karpenter check --cluster {plan.target.name}")
    raise typer.Exit(1 if plan.manual else 0)


def export(
    cluster: ClusterName,
    format: Annotated[FileFormat, typer.Option(help="What to write.")],
    karpenter_version: KarpenterVersion = None,
    identity: Identity = None,
    subnet_ids: SubnetIds = None,
    security_group_ids: SecurityGroupIds = None,
    permissions_boundary: Boundary = "",
    namespace: ControllerNamespace = None,
    service_account: ServiceAccount = None,
    node_role: NodeRoleName = None,
    controller_role: ControllerRoleName = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    profile: Profile = None,
    region: Region = None,
    output: Output = Format.table,
) -> None:
    """Print the plan as a file to commit, or the Helm values or manifests that fit it.

    It changes nothing. A later export still holds all that an earlier one created.

    \b
    Examples:
      kubeguides karpenter export --cluster demo --format terraform > karpenter.tf
      kubeguides karpenter export --cluster demo --format helm-values > values.yaml
      kubeguides karpenter export --cluster demo --format manifests > nodepool.yaml
    """
    from kubeguides.karpenter.export import export_plan
    from kubeguides.text import printable

    setup = open_setup(
        *(cluster, karpenter_version, kubeconfig, context, profile, region),
        *(namespace, service_account, node_role, controller_role),
    )
    choices = _choices(identity, subnet_ids, security_group_ids, permissions_boundary)
    setup = _seen(setup, named=bool(kubeconfig or context))
    file = export_plan(setup, format.value, choices=choices)
    if output is Format.json:
        print_json(file)
        return
    print(file.text, end="", flush=True)
    for each in file.notes:
        note(f"note: {printable(each)}")


def _seen(setup: "Setup", *, named: bool) -> "Setup":
    """A context that was asked for must be this cluster. The default one may be left unread."""
    if named and setup.blind:
        raise setup.blind
    return setup


def _choices(
    identity: IdentityName | None,
    subnets: list[str] | None,
    groups: list[str] | None,
    boundary: str,
) -> "Choices":
    from kubeguides.karpenter.plan import Choices

    return Choices(
        identity=identity.value if identity else None,
        subnets=subnets or (),
        security_groups=groups or (),
        permissions_boundary=boundary,
    )


def _summary(plan: "Plan") -> dict[str, object]:
    return {
        "cluster": plan.target.name,
        "account": plan.target.account,
        "region": plan.target.region,
        "context": plan.context,
        "manual": plan.manual,
        "notes": plan.notes,
    }


def _shown(change: "Change") -> dict[str, object]:
    return {"summary": change.summary, "action": change.action, "parameters": change.parameters}


def _described(plan: "Plan") -> str:
    from kubeguides.text import printable

    target = plan.target
    context = f"context {printable(plan.context)}" if plan.context else "no kubeconfig context"
    where = f"Cluster {target.name}, account {target.account}, region {target.region}, {context}"
    return f"{styled(where, bold=True)}\n\n{plan}"
