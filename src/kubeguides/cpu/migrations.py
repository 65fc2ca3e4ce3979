"""Can each running VM migrate, and will a drain finish?"""

from collections.abc import Iterable, Sequence

from kubeguides.cpu import checks
from kubeguides.cpu.config import read_config
from kubeguides.cpu.drain import drain_findings, why_not_migratable
from kubeguides.cpu.hosts import host_of, require_labels
from kubeguides.cpu.restarts import restart_findings
from kubeguides.cpu.room import Room
from kubeguides.cpu.running import LAUNCHERS, Instance, launchers, running
from kubeguides.cpu.targets import Targets
from kubeguides.errors import KubeguidesError
from kubeguides.findings import Finding
from kubeguides.kube import Node, Pod, Source
from kubeguides.text import some


def check_migrations(
    source: Source, *, namespace: str | None = None, selector: str | None = None
) -> list[Finding]:
    """For each running VM, whether its CPU fits another node, and if not, what is missing.

    It also lists the VMs that need a restart to take up the default model. Selectors, taints and
    room are left to `check_drain`.
    """
    nodes, vm_nodes = _read_nodes(source)
    vmis = source.list(Instance, namespace=namespace, selector=selector)
    vms = running(vmis, nodes, source.list(Pod, namespace=namespace, selector=LAUNCHERS))
    targets = Targets(vm_nodes)
    findings = []
    for vm in vms:
        finding = targets.judge(vm).finding
        if finding.status != "fail" and (cause := why_not_migratable(vm)):
            fix = "Remove the cause, or plan to stop the VM for each drain"
            finding = checks.NOT_MIGRATABLE.warn(vm.vmi.path, cause, fix)
        findings.append(finding)
    if default := read_config(source).default_model:
        findings += restart_findings(source, vms, vm_nodes, default, namespace)
    return findings


def check_drain(source: Source, node: str) -> list[Finding]:
    """What draining the node would do to each of its VMs. A `fail` means that the drain hangs."""
    nodes, vm_nodes = _read_nodes(source)
    if node not in nodes:
        raise KubeguidesError(f"{source.name} has no node {node}. List them with kubectl get nodes")
    vmis, pods = source.list(Instance), source.list(Pod)
    vms = running(vmis, nodes, pods)
    unseen = {vm.vmi.status.node_name for vm in vms if vm.pod is None}
    findings = drain_findings(
        [vm for vm in vms if vm.vmi.status.node_name == node],
        Targets(vm_nodes),
        Room(nodes, pods, unseen),
        read_config(source),
    )
    on_node = [path for path, where in launchers(pods) if where == node]
    return [*findings, *_unlisted(on_node, vmis)] or [checks.DRAIN.ok(node, "runs no VM")]


def _unlisted(paths: Iterable[str], vmis: Sequence[Instance]) -> list[Finding]:
    """A dump of one namespace's VMIs can hold every namespace's pods."""
    missing = sorted(set(paths) - {vmi.path for vmi in vmis})
    message = "has a pod on the node, and its VMI is not in the input"
    fix = "Add the VMIs of all namespaces to the dump"
    return [checks.DRAIN.unknown(some(missing), message, fix)] if missing else []


def _read_nodes(source: Source) -> tuple[dict[str, Node], dict[str, Node]]:
    """All nodes by name, and those that run VMs."""
    source.require(Node.KIND)
    nodes = {node.name: node for node in source.list(Node)}
    hosts = [host_of(node) for node in nodes.values()]
    require_labels(source, hosts)
    source.require(Instance.KIND)
    return nodes, {host.name: nodes[host.name] for host in hosts if host.runs_vms}
