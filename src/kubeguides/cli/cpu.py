"""`kubeguides cpu`."""

import sys
from contextlib import redirect_stdout
from enum import StrEnum
from typing import Annotated

import typer

from kubeguides.cli.options import (
    AllNamespaces,
    Context,
    Filenames,
    Format,
    InNamespace,
    Kubeconfig,
    Output,
    Selector,
    group,
    open_source,
)
from kubeguides.cli.output import note, print_findings, print_json, report
from kubeguides.errors import KubeguidesError

app = group("cpu", "CPU models for KubeVirt on mixed hardware.")

Without = Annotated[
    list[str] | None,
    typer.Option(metavar="NODE", help="Answer as if this node were retired. Repeatable."),
]


class Strategy(StrEnum):
    safe = "safe"
    upstream = "upstream"


def _names(without: list[str] | None) -> set[str]:
    return {name for each in without or () for name in each.split(",") if name}


@app.command()
def recommend(
    guest: Annotated[
        str | None,
        typer.Option(metavar="OS", help="Only models that run rhel9, rhel10 or windows2025."),
    ] = None,
    without: Without = None,
    check: Annotated[
        bool, typer.Option("--check", help="Fail if a VM node lacks the configured default.")
    ] = False,
    strategy: Annotated[
        Strategy, typer.Option(help="upstream is the formula proposed for HyperConverged.")
    ] = Strategy.safe,
    weights: Annotated[
        str | None,
        typer.Option(metavar="LIST", help="Change any of benchmark=50,cpu=20,memory=15,nodes=15."),
    ] = None,
    top: Annotated[int, typer.Option(min=1, help="How many candidates to list.")] = 4,
    selector: Selector = None,
    filenames: Filenames = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    output: Output = Format.table,
) -> None:
    """Recommend a CPU model that lets every VM migrate, and price the alternatives.

    It reads the labels that KubeVirt puts on nodes. -l selects nodes.

    \b
    Examples:
      kubeguides cpu recommend
      kubeguides cpu recommend --guest rhel10 --without old-1 --without old-2
      kubeguides cpu recommend -f nodes.json -f hardware-to-come.json
      kubeguides cpu recommend --check
    """
    from kubeguides import cpu
    from kubeguides.cli.cpu_tables import print_advice, print_upstream
    from kubeguides.findings import exit_status

    if strategy is Strategy.upstream and (guest or weights or check):
        raise KubeguidesError("--strategy upstream is fixed. Drop --guest, --weights and --check")
    if check and guest:
        raise KubeguidesError("--check looks only at the configured default. Run --guest apart")
    parsed = cpu.Weights.parse(weights) if weights else None
    needed = "nodes,kubevirt" if check else "nodes"
    source, retired = open_source(filenames, kubeconfig, context, resources=needed), _names(without)
    if selector:
        note("This answer covers only the nodes that -l selects.")
    if check:
        report(cpu.check_default(source, without=retired, selector=selector), output)
    if strategy is Strategy.upstream:
        ranked = cpu.rank_as_upstream(source, without=retired, selector=selector, top=top)
        if output is Format.json:
            print_json({"recommendedCpuModels": ranked})
        else:
            print_upstream(ranked)
        return
    advice = cpu.recommend(
        source, guest=guest, without=retired, selector=selector, weights=parsed, top=top
    )
    (print_json if output is Format.json else print_advice)(advice)
    raise typer.Exit(exit_status(advice.findings))


@app.command()
def migrations(
    drain: Annotated[
        str | None, typer.Option(metavar="NODE", help="Say whether draining this node would hang.")
    ] = None,
    namespace: InNamespace = None,
    all_namespaces: AllNamespaces = False,
    selector: Selector = None,
    filenames: Filenames = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    output: Output = Format.table,
) -> None:
    """Find the running VMs that cannot migrate, and those that need a restart.

    It compares CPUs; only --drain also weighs a VM's own selectors, taints and room. It covers
    every namespace unless -n names one. -l selects VMs.

    \b
    Examples:
      kubeguides cpu migrations
      kubeguides cpu migrations --drain worker-3
      kubectl get nodes,kubevirt,vm,vmi,pods -A -o json | kubeguides cpu migrations -f -
    """
    from kubeguides.cpu import check_drain, check_migrations

    if drain is not None and (namespace or selector):
        raise KubeguidesError("a drain evicts every VM on the node. Drop -n and -l")
    source = open_source(filenames, kubeconfig, context, resources="nodes,kubevirt,vm,vmi,pods")
    if drain is not None:
        report(check_drain(source, drain), output)
    chosen = None if all_namespaces else namespace
    report(check_migrations(source, namespace=chosen, selector=selector), output)


@app.command()
def patch(
    model: Annotated[
        str | None, typer.Argument(help="The model to set; by default, the recommended one.")
    ] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Print it even if it strands VMs or lowers a level.")
    ] = False,
    without: Without = None,
    api_version: Annotated[
        str | None,
        typer.Option(
            metavar="VERSION",
            help="hco.kubevirt.io/v1, hco.kubevirt.io/v1beta1 or kubevirt.io/v1; by default, "
            "what the cluster has.",
        ),
    ] = None,
    filenames: Filenames = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    output: Output = Format.table,
) -> None:
    """Print the kubectl command that sets the default CPU model. Nothing is changed.

    With -o json, print the merge patch alone.

    \b
    Examples:
      kubeguides cpu patch
      kubeguides cpu patch Haswell-noTSX-IBRS -o json
      kubeguides cpu patch -f nodes.json --api-version hco.kubevirt.io/v1beta1
    """
    from kubeguides.cpu import UnsafeModel, default_patch

    source = open_source(filenames, kubeconfig, context, resources="nodes")
    try:
        made = default_patch(
            source, model, without=_names(without), api_version=api_version, force=force
        )
    except UnsafeModel as refusal:
        note(refusal.summary)
        with redirect_stdout(sys.stderr):
            print_findings(refusal.findings)
        raise typer.Exit(1) from refusal
    for each in made.overruled:
        note(f"warning: {each.subject}: {each.message}")
    if output is Format.json:
        print_json(made.body)
    else:
        given = {"--kubeconfig": kubeconfig, "--context": context}
        print(made.command(*(f"{name}={value}" for name, value in given.items() if value)))
