"""The options that the `karpenter` commands share."""

from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from kubeguides.karpenter import Setup

ClusterName = Annotated[str, typer.Option("--cluster", metavar="NAME", help="The EKS cluster.")]
KarpenterVersion = Annotated[
    str | None,
    typer.Option(
        "--karpenter-version",
        metavar="V",
        help="The release to prepare for. By default the installed one, or else the newest LTS.",
    ),
]
ControllerNamespace = Annotated[
    str | None,
    typer.Option(
        "--namespace", "-n", metavar="NAME", help="The controller's namespace, before installing."
    ),
]
ServiceAccount = Annotated[
    str | None,
    typer.Option("--service-account", metavar="NAME", help="Its service account, likewise."),
]
NodeRoleName = Annotated[
    str | None,
    typer.Option("--node-role", metavar="NAME", help="The node role, if nothing names one yet."),
]
ControllerRoleName = Annotated[
    str | None,
    typer.Option("--controller-role", metavar="NAME", help="The controller's role, likewise."),
]


def open_setup(
    cluster: str,
    version: str | None,
    kubeconfig: str | None,
    context: str | None,
    profile: str | None,
    region: str | None,
    namespace: str | None,
    service_account: str | None,
    node_role: str | None,
    controller_role: str | None,
) -> "Setup":
    from kubeguides.aws import Aws
    from kubeguides.karpenter import discover
    from kubeguides.kube import connect

    return discover(
        cluster,
        aws=Aws(profile=profile, region=region),
        kube=lambda: connect(kubeconfig=kubeconfig, context=context),
        version=version,
        namespace=namespace,
        service_account=service_account,
        node_role=node_role,
        controller_role=controller_role,
    )
