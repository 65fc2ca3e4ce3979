"""`kubeguides topology`."""

import sys
import time
from enum import StrEnum
from typing import Annotated

import typer

from kubeguides.cli import options
from kubeguides.cli.options import Format, group, open_source
from kubeguides.cli.output import confirmed, note, print_json, progress
from kubeguides.errors import KubeguidesError

app = group("topology", "EC2 network topology labels and placement.")


class Target(StrEnum):
    kueue = "kueue"
    volcano = "volcano"
    slurm = "slurm"
    metrics = "metrics"


def _many(flag: str, metavar: str, text: str) -> object:
    return typer.Option(flag, metavar=metavar, help=f"{text} Repeat it, or use commas.")


def _split(values: list[str] | None) -> list[str]:
    return [word for each in values or () for word in map(str.strip, each.split(",")) if word]


@app.command()
def label(
    yes: options.Yes = False,
    rate: Annotated[float, typer.Option(metavar="N", help="The most EC2 calls a second.")] = 1.0,
    only_types: Annotated[
        list[str] | None, _many("--only-types", "TYPE", "Ask only about these exact types.")
    ] = None,
    only_regions: Annotated[
        list[str] | None, _many("--only-regions", "NAME", "Ask only in these exact regions.")
    ] = None,
    every: Annotated[
        int | None, typer.Option(min=1, metavar="SECONDS", help="Keep going, with this pause.")
    ] = None,
    filenames: options.Filenames = None,
    selector: options.Selector = None,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    profile: options.Profile = None,
    region: options.Region = None,
    output: options.Output = Format.table,
) -> None:
    """Compare each node's topology labels with EC2, and patch the difference.

    With -f the nodes come from a dump: EC2 is still asked, and nothing can be patched.

    \b
    Examples:
      kubeguides topology label
      kubeguides topology label --yes
      kubeguides topology label --yes --every 300 --only-types p5.48xlarge,p5en.48xlarge
    """
    from kubeguides.aws import Aws
    from kubeguides.cli import topology_output as render
    from kubeguides.findings import exit_status
    from kubeguides.kube import Cluster
    from kubeguides.text import plural
    from kubeguides.topology import Labeller

    if filenames and (yes or every):
        raise KubeguidesError("a dump cannot be patched or followed. Drop -f, or --yes and --every")
    source = open_source(filenames, kubeconfig, context, resources="nodes")
    labeller = Labeller(
        Aws(profile=profile, region=region),
        rate=rate,
        instance_types=_split(only_types),
        regions=_split(only_regions),
    )

    def once() -> int:
        with progress("Asking EC2") as update:
            plan = labeller.plan(source, selector=selector, progress=update)
        findings, for_people = plan.findings, output is Format.table
        if for_people:
            render.changes(plan.changes)
        if for_people and not yes:
            render.node_findings(findings, plan.calls)
        question = f"Patch {plural(len(plan.changes), 'node')} in {source.name}?"
        applied = False
        if plan.changes and isinstance(source, Cluster) and (yes or for_people):
            applied = confirmed(question, yes=yes)
            if applied:
                with progress("Patching nodes") as update:
                    findings = plan.apply(source, progress=update)
        if not for_people:
            made = {"changes": plan.changes, "applied": applied, "calls": plan.calls}
            print_json({"findings": findings, **made})
        elif yes or applied:
            render.node_findings(findings, plan.calls)
        return exit_status(findings)

    status = once()
    while every:
        sys.stdout.flush()
        time.sleep(every)
        try:
            once()
        except KubeguidesError as error:
            note(f"error: {error}")
    raise typer.Exit(status)


@app.command()
def show(
    resources: Annotated[
        list[str] | None,
        _many("--resources", "NAME", "What to count; by default accelerators, CPU and memory."),
    ] = None,
    filenames: options.Filenames = None,
    selector: options.Selector = None,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    output: options.Output = Format.table,
) -> None:
    """Show the tree of switches, with what is free under each.

    Cordoned and unready nodes count as full. Exit status 1 if the labels contradict each other.

    \b
    Examples:
      kubeguides topology show
      kubeguides topology show -f dump.json --resources nvidia.com/gpu,vpc.amazonaws.com/efa
    """
    from kubeguides.cli import topology_output as render
    from kubeguides.findings import exit_status
    from kubeguides.topology import read_tree

    source = open_source(filenames, kubeconfig, context, resources="nodes,pods")
    tree = read_tree(source, selector=selector)
    findings = tree.findings()
    render.tree(tree, _split(resources), findings, output)
    raise typer.Exit(exit_status(findings))


@app.command()
def place(
    pods: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="How many pods; a Job says so itself.")
    ] = None,
    requests: Annotated[
        list[str] | None, _many("--requests", "NAME=AMOUNT", "What each pod asks for.")
    ] = None,
    template: Annotated[
        str | None,
        typer.Option(metavar="PATH", help="A Job, StatefulSet, Deployment, PodTemplate or Pod."),
    ] = None,
    tolerate: Annotated[
        list[str] | None, _many("--tolerate", "KEY", "With --requests, another taint to tolerate.")
    ] = None,
    per_node: Annotated[
        int | None,
        typer.Option(
            min=1, metavar="N", help="The most pods on one node. The affinity cannot enforce it."
        ),
    ] = None,
    any_zone: Annotated[bool, typer.Option("--any-zone", help="The job may span zones.")] = False,
    any_type: Annotated[
        bool, typer.Option("--any-type", help="The job may mix instance types.")
    ] = False,
    preferred: Annotated[
        bool, typer.Option("--preferred", help="Give a weighted affinity, not a required one.")
    ] = False,
    pin: Annotated[
        bool, typer.Option("--pin", help="Name the nodes in the affinity, to match the host list.")
    ] = False,
    filenames: options.Filenames = None,
    selector: options.Selector = None,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    output: options.Output = Format.table,
) -> None:
    """Choose the nodes that put a job under the fewest switches. Changes nothing.

    Prints the hosts in rank order, and an affinity to paste. Exit status 1 if it does not fit.
    With --requests, the pods tolerate the taints named after their devices, as on EKS.

    \b
    Examples:
      kubeguides topology place --pods 8 --requests nvidia.com/gpu=8
      kubeguides topology place --template job.yaml --preferred
      kubeguides topology place --template job.yaml --pin -o json | jq -r '.hosts[]' > hostfile
    """
    from msgspec.structs import replace

    from kubeguides import topology
    from kubeguides.cli import topology_output as render
    from kubeguides.kube import read_files

    if template and not (requests or tolerate):
        workload = topology.Workload.read(read_files(template, resources="jobs"), count=pods)
    elif requests and pods and not template:
        workload = topology.Workload.of_size(pods, _amounts(requests), tolerate=_split(tolerate))
    else:
        raise KubeguidesError(
            "describe the job in one way: --pods 8 --requests nvidia.com/gpu=8 (with any "
            "--tolerate), or --template job.yaml"
        )
    workload = replace(workload, per_node=workload.per_node or per_node)
    source = open_source(filenames, kubeconfig, context, resources="nodes,pods")
    tree = topology.read_tree(source, selector=selector)
    placement = topology.place(
        tree, workload, any_zone=any_zone, any_type=any_type, preferred=preferred, pin=pin
    )
    render.placement(placement, output)
    raise typer.Exit(0 if placement.fits else 1)


def _amounts(requests: list[str]) -> dict[str, str]:
    pairs = [each.partition("=") for each in _split(requests)]
    if not pairs or not all(all(pair) for pair in pairs):
        raise KubeguidesError(
            f"cannot read --requests {','.join(requests)!r}. Write it like nvidia.com/gpu=8,cpu=96"
        )
    return {name.strip(): amount for name, _, amount in pairs}


@app.command()
def export(
    target: Annotated[Target, typer.Argument(help="Whose format to print.")],
    metric: Annotated[
        str | None,
        typer.Option(metavar="PROMQL", help="For metrics: what to sum. It needs a node label."),
    ] = None,
    layer: Annotated[
        int | None, typer.Option(metavar="N", help="For metrics: the layer to sum by.")
    ] = None,
    filenames: options.Filenames = None,
    selector: options.Selector = None,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    output: options.Output = Format.table,
) -> None:
    """Print the tree for Kueue, Volcano or Slurm, or what Prometheus needs to sum by switch.

    \b
    Examples:
      kubeguides topology export kueue > kueue.yaml
      kubeguides topology export slurm > topology.conf
      kubeguides topology export metrics --layer 2 --metric node:gpu_power:sum
    """
    from kubeguides import topology
    from kubeguides.cli import topology_output as render

    if target is not Target.metrics and (metric or layer is not None):
        raise KubeguidesError(f"--metric and --layer are for metrics. Drop them for {target}")
    source = open_source(filenames, kubeconfig, context, resources="nodes")
    tree = topology.read_tree(source, selector=selector, with_pods=False)
    findings = tree.findings()
    if target is Target.metrics:
        render.metrics(topology.metrics(tree, metric=metric, layer=layer), output)
    elif target is Target.slurm:
        render.slurm(topology.slurm_conf(tree), output)
    elif target is Target.volcano:
        render.manifests(topology.volcano_objects(tree), output)
    else:
        objects, more = topology.kueue_objects(tree)
        render.manifests(objects, output)
        findings += more
    render.notes(findings, unlabelled=tree.unlabelled)
