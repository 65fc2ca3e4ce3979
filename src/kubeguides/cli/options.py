"""Options that several commands share, spelled as kubectl and the AWS CLI spell them."""

from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from kubeguides.errors import KubeguidesError

if TYPE_CHECKING:
    from kubeguides.kube import Source


class Format(StrEnum):
    table = "table"
    json = "json"


Output = Annotated[Format, typer.Option("--output", "-o", help="A table for people, or JSON.")]
Filenames = Annotated[
    list[str] | None,
    typer.Option(
        "--filename",
        "-f",
        metavar="PATH",
        help="Read a dump, a folder or - (standard input), and contact no cluster. Repeatable.",
    ),
]
Kubeconfig = Annotated[str | None, typer.Option(metavar="PATH", help="The kubeconfig to use.")]
Context = Annotated[str | None, typer.Option(metavar="NAME", help="The kubeconfig context to use.")]
InNamespace = Annotated[
    str | None, typer.Option("--namespace", "-n", metavar="NAME", help="Only this namespace.")
]
AllNamespaces = Annotated[bool, typer.Option("--all-namespaces", "-A", help="Every namespace.")]
Selector = Annotated[
    str | None,
    typer.Option("--selector", "-l", metavar="LABELS", help="A label selector, as in kubectl."),
]
Profile = Annotated[str | None, typer.Option(metavar="NAME", help="The AWS profile to use.")]
Region = Annotated[str | None, typer.Option(metavar="NAME", help="The AWS region to use.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Make the changes without asking.")]


def group(name: str, summary: str) -> typer.Typer:
    """A command group. A command's examples go in its docstring, after a `\\b` line."""
    return typer.Typer(name=name, help=summary, no_args_is_help=True)


def open_source(
    filenames: list[str] | None, kubeconfig: str | None, context: str | None, *, resources: str = ""
) -> "Source":
    """The files given with `-f`, or else the cluster. `resources` is what a dump should hold."""
    from kubeguides.kube import connect, read_files

    if not filenames:
        return connect(kubeconfig=kubeconfig, context=context)
    if kubeconfig or context:
        raise KubeguidesError("-f contacts no cluster. Drop -f, or --kubeconfig and --context")
    return read_files(*filenames, resources=resources)


def chosen_namespace(source: "Source", namespace: str | None, every: bool) -> str | None:
    """What `-n` and `-A` select; None means all, which is the default for files."""
    from kubeguides.kube import Cluster

    if every:
        return None
    return namespace or (source.namespace if isinstance(source, Cluster) else None)
