"""`kubeguides karpenter`."""

from typing import Annotated

import typer

from kubeguides.cli import karpenter_options as shared
from kubeguides.cli.karpenter_write import apply, export
from kubeguides.cli.options import Context, Format, Kubeconfig, Output, Profile, Region, group
from kubeguides.cli.output import print_json, report

app = group("karpenter", "Karpenter's prerequisites on an existing EKS cluster.")


@app.command()
def check(
    cluster: shared.ClusterName,
    version: shared.KarpenterVersion = None,
    only: Annotated[
        list[str] | None,
        typer.Option(metavar="REQUIREMENT", help="Only this one, such as subnets. Repeatable."),
    ] = None,
    namespace: shared.ControllerNamespace = None,
    service_account: shared.ServiceAccount = None,
    node_role: shared.NodeRoleName = None,
    controller_role: shared.ControllerRoleName = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    profile: Profile = None,
    region: Region = None,
    output: Output = Format.table,
) -> None:
    """Find the prerequisite that is missing, before or after installing. It only reads.

    \b
    Examples:
      kubeguides karpenter check --cluster demo
      kubeguides karpenter check --cluster demo --karpenter-version 1.15
      kubeguides karpenter check --cluster demo --only queue --only rules -o json
    """
    from kubeguides import karpenter

    connection = kubeconfig, context, profile, region
    names = namespace, service_account, node_role, controller_role
    setup = shared.open_setup(cluster, version, *connection, *names)
    report(karpenter.check(setup, *only or ()), output)


app.command()(apply)
app.command()(export)


@app.command()
def policy(
    rbac: Annotated[bool, typer.Option("--rbac", help="Print the ClusterRole instead.")] = False,
    output: Output = Format.table,
) -> None:
    """Print the read-only IAM policy that `check` needs. It contacts nothing.

    \b
    Examples:
      kubeguides karpenter policy > karpenter-check.json
      kubeguides karpenter policy --rbac | kubectl apply -f -
    """
    from kubeguides.karpenter import read_policy, read_role
    from kubeguides.text import to_yaml

    if rbac and output is Format.table:
        print(to_yaml(read_role()), end="")
    else:
        print_json(read_role() if rbac else read_policy())
