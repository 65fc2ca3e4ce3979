"""`kubeguides aaq`."""

from typing import TYPE_CHECKING, Annotated

import typer

from kubeguides.cli.options import (
    AllNamespaces,
    Context,
    Filenames,
    Format,
    InNamespace,
    Kubeconfig,
    Output,
    chosen_namespace,
    group,
    open_source,
)
from kubeguides.cli.output import note, print_json, report
from kubeguides.errors import KubeguidesError

if TYPE_CHECKING:
    from kubeguides.aaq import Mode

app = group("aaq", "Application Aware Quota for KubeVirt.")

_COUNTED = "pods,vmi,vmim,arq,namespaces,aaq,kubevirt"

ModeName = Annotated[
    str | None,
    typer.Option(
        "--mode",
        metavar="NAME",
        help="DedicatedVirtualResources, VirtualResources, VmiPodUsage, GuestEffectiveResources "
        "or IgnoreVmiCalculator. By default, the one that is set.",
    ),
]
HcoVersion = Annotated[
    str | None,
    typer.Option(metavar="VERSION", help="Of HCO (1.15), or of OpenShift Virtualization (4.19)."),
]


def _mode(name: str | None) -> "Mode | None":
    from kubeguides.aaq import Mode

    return Mode(name) if name else None


@app.command()
def enable(
    mode: ModeName = None,
    hco_version: HcoVersion = None,
    standalone: Annotated[
        bool, typer.Option("--standalone", help="Print an AAQ object, for KubeVirt without HCO.")
    ] = False,
    namespace_selector: Annotated[
        str | None,
        typer.Option(
            metavar="LABELS", help="The namespaces to gate, as for kubectl -l; '' is all."
        ),
    ] = None,
    cluster_quotas: Annotated[
        bool, typer.Option("--cluster-quotas", help="Also allow quotas that span namespaces.")
    ] = False,
    filename: Filenames = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    output: Output = Format.table,
) -> None:
    """Print the patch or object that turns AAQ on. It changes nothing itself.

    A mode or selector that is set already stays. Given both --hco-version and --mode, it needs
    no cluster.

    \b
    Examples:
      kubeguides aaq enable --cluster-quotas
      kubeguides aaq enable --hco-version 4.18 --mode VirtualResources
      kubeguides aaq enable --standalone | kubectl apply -f -
    """
    from kubeguides import aaq
    from kubeguides.kube import Files, Source
    from kubeguides.text import printable, to_yaml

    source: Source = Files([])
    named = filename or kubeconfig or context
    try:
        if named or not (hco_version and mode):
            source = open_source(filename, kubeconfig, context, resources="hco")
    except KubeguidesError:
        if named or not (hco_version or standalone):
            raise
        note("There is no cluster to read, so a mode that is set there would be replaced.")
    change = aaq.enable(
        source,
        mode=_mode(mode),
        hco_version=hco_version,
        standalone=standalone,
        selector=namespace_selector,
        cluster_quotas=cluster_quotas,
    )
    for each in change.notes:
        note(each)
    if output is Format.json:
        print_json(change.body)
    else:
        print(f"# Pipe this to:\n# {printable(change.command)}\n{to_yaml(change.body)}", end="")


@app.command()
def usage(
    mode: ModeName = None,
    pods: Annotated[bool, typer.Option("--pods", help="List each pod's charge too.")] = False,
    namespace: InNamespace = None,
    all_namespaces: AllNamespaces = False,
    filename: Filenames = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    output: Output = Format.table,
) -> None:
    """Show used, hard and free for each quota, and who uses it.

    \b
    Examples:
      kubeguides aaq usage -n team-a
      kubectl get pods,vmi,vmim,arq,aaq,kubevirt -A -o json | kubeguides aaq usage -f -
    """
    from kubeguides import aaq
    from kubeguides.cli import aaq_views as views

    chosen = _mode(mode)
    source = open_source(filename, kubeconfig, context, resources=_COUNTED)
    where = chosen_namespace(source, namespace, all_namespaces)
    ledger = aaq.usage(source, namespace=where, mode=chosen)
    if output is Format.json:
        print_json(views.usage_json(ledger))
    else:
        print(views.usage_text(ledger, where, pods=pods))
    for each in ledger.notes:
        note(each)


@app.command()
def explain(
    name: Annotated[
        str | None, typer.Argument(help="vm/NAME or pod/NAME. By default, every waiting pod.")
    ] = None,
    mode: ModeName = None,
    namespace: InNamespace = None,
    all_namespaces: AllNamespaces = False,
    filename: Filenames = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    output: Output = Format.table,
) -> None:
    """Say why a pod or VM waits, and the smallest change that frees it.

    \b
    Examples:
      kubeguides aaq explain vm/db -n team-a
      kubeguides aaq explain -A
    """
    from kubeguides import aaq
    from kubeguides.cli import aaq_views as views

    chosen = _mode(mode)
    source = open_source(filename, kubeconfig, context, resources=_COUNTED)
    where = chosen_namespace(source, namespace, all_namespaces)
    found = aaq.explain(source, name, namespace=where, mode=chosen)
    if output is Format.json:
        print_json(views.explain_json(found))
    else:
        print(views.explain_text(found, where))
    raise typer.Exit(2 if any(each.unknown for each in found) else 0)


@app.command()
def lint(
    mode: ModeName = None,
    hco_version: HcoVersion = None,
    namespace: InNamespace = None,
    all_namespaces: AllNamespaces = False,
    filename: Filenames = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    output: Output = Format.table,
) -> None:
    """Find why a quota is not enforced, on a cluster or in manifests before they are applied.

    \b
    Examples:
      kubeguides aaq lint -A
      kubeguides aaq lint -f tenants/ --mode DedicatedVirtualResources --hco-version 4.19
    """
    from kubeguides import aaq

    chosen = _mode(mode)
    source = open_source(filename, kubeconfig, context, resources="arq,quota,namespaces,aaq")
    where = chosen_namespace(source, namespace, all_namespaces)
    report(aaq.lint(source, namespace=where, mode=chosen, hco_version=hco_version), output)


@app.command()
def preview(
    mode: ModeName = None,
    namespace: InNamespace = None,
    all_namespaces: AllNamespaces = False,
    filename: Filenames = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    output: Output = Format.table,
) -> None:
    """Show what a mode would do to each quota and waiting pod, and what quota the VMs need.

    \b
    Examples:
      kubeguides aaq preview -A --mode VirtualResources
      kubeguides aaq preview -f vms/ -f instancetypes.yaml --mode VmiPodUsage
    """
    from kubeguides import aaq
    from kubeguides.cli import aaq_views as views

    chosen = _mode(mode)
    source = open_source(filename, kubeconfig, context, resources=f"vm,{_COUNTED}")
    where = chosen_namespace(source, namespace, all_namespaces)
    result = aaq.preview(source, namespace=where, mode=chosen)
    if output is Format.json:
        print_json(views.preview_json(result))
    else:
        print(views.preview_text(result))
    for each in result.after.notes:
        note(each)
    unsure = any(each.after == "unknown" for each in result.waiters)
    raise typer.Exit(2 if unsure or any(need.problem for need in result.needs) else 0)
