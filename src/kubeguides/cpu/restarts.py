"""The VMs that still run with an earlier default model."""

import shlex
from collections.abc import Iterator, Mapping, Sequence

from kubeguides.cpu import checks, labels
from kubeguides.cpu.running import Running
from kubeguides.cpu.selectors import HOST_MODEL, HOST_PASSTHROUGH
from kubeguides.findings import Finding
from kubeguides.kube import Kind, Node, Object, Record, Source
from kubeguides.kubevirt.vms import Cpu, Vm

_GROUP = "instancetype.kubevirt.io"


class _Spec(Record, frozen=True):
    cpu: Cpu = Cpu()


class _Instancetype(Object, frozen=True):
    KIND = Kind(_GROUP, "v1beta1", "VirtualMachineInstancetype", "virtualmachineinstancetypes")
    spec: _Spec = _Spec()


class _ClusterInstancetype(_Instancetype, frozen=True):
    KIND = Kind(
        _GROUP,
        "v1beta1",
        "VirtualMachineClusterInstancetype",
        "virtualmachineclusterinstancetypes",
        namespaced=False,
    )


def restart_findings(
    source: Source,
    vms: Sequence[Running],
    nodes: Mapping[str, Node],
    default: str,
    namespace: str | None,
) -> Iterator[Finding]:
    """The default is written into a VMI when it is made, so only its VM shows who chose a model."""
    differing = [vm for vm in vms if vm.model != default and _arch(vm) != "arm64"]
    if not differing:
        return
    chosen = _own_models(source, namespace)
    able = {
        node.labels.get(labels.ARCH, "amd64")
        for node in nodes.values()
        if default in (HOST_MODEL, HOST_PASSTHROUGH) or labels.MODEL + default in node.labels
    }
    for vm in differing:
        subject, own = vm.vmi.path, chosen.get(vm.vmi.path)
        has_vm = any(each.kind == Vm.KIND.name for each in vm.vmi.metadata.owner_references)
        if own is None and (has_vm or subject in chosen):
            message = f"runs {vm.model}, not the default {default}; it may have chosen that itself"
            yield checks.RESTART.unknown(subject, message, "Add VMs and instance types to the dump")
        elif own == "" and _arch(vm) not in able:
            message = f"would not start again: no {_arch(vm)} node lists the default, {default}"
            yield checks.RESTART.fail(subject, message, "Name a model in the VM before it restarts")
        elif own == "":
            yield checks.RESTART.warn(
                subject,
                f"runs {vm.model}, and needs a restart to take up {default}",
                shlex.join(["virtctl", "restart", vm.vmi.name, "-n", vm.vmi.namespace]),
            )


def _own_models(source: Source, namespace: str | None) -> dict[str, str | None]:
    """For each VM, the model that it names: empty if none, None if its instance type is unseen."""
    vms = source.list(Vm, namespace=namespace)
    types: dict[str, str] = {}
    if any(vm.spec.instancetype for vm in vms):
        found = [
            *source.list(_ClusterInstancetype),
            *source.list(_Instancetype, namespace=namespace),
        ]
        types = {each.path: each.spec.cpu.model for each in found}

    def own(vm: Vm) -> str | None:
        cpu, matcher = vm.spec.template.spec.domain.cpu, vm.spec.instancetype
        if cpu and cpu.model:
            return cpu.model
        if matcher is None:
            return ""
        local = matcher.kind.lower().startswith(_Instancetype.KIND.name.lower())
        return types.get(f"{vm.namespace}/{matcher.name}" if local else matcher.name)

    return {vm.path: own(vm) for vm in vms}


def _arch(vm: Running) -> str:
    return vm.vmi.spec.architecture or (vm.node and vm.node.labels.get(labels.ARCH)) or "amd64"
