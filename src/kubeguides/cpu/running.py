"""Running VMs, each with its node and its launcher pod."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from kubeguides.cpu.selectors import model_in_force
from kubeguides.kube import Node, Pod, Record
from kubeguides.kube.objects import Condition, condition
from kubeguides.kubevirt.vms import Vmi, VmiStatus

LAUNCHERS = "kubevirt.io=virt-launcher"


class _Status(VmiStatus, frozen=True):
    migration_state: Record | None = None


class Instance(Vmi, frozen=True):
    status: _Status = _Status()


@dataclass(frozen=True)
class Running:
    vmi: Instance
    node: Node | None
    pod: Pod | None

    @property
    def model(self) -> str:
        return model_in_force(self.vmi.spec)

    @property
    def live_migratable(self) -> Condition | None:
        return condition(self.vmi.status.conditions, "LiveMigratable")


def launchers(pods: Iterable[Pod]) -> dict[tuple[str, str], Pod]:
    """The pods that run VMs, by their VMI's `namespace/name` and their node."""
    return {
        (f"{pod.namespace}/{owner.name}", pod.spec.node_name): pod
        for pod in pods
        for owner in pod.metadata.owner_references
        if owner.kind == Vmi.KIND.name and not pod.finished
    }


def running(
    vmis: Iterable[Instance], nodes: Mapping[str, Node], pods: Iterable[Pod]
) -> list[Running]:
    """The VMIs that run, in order of namespace and name."""
    found = launchers(pods)
    return [
        Running(vmi, nodes.get(vmi.status.node_name), found.get((vmi.path, vmi.status.node_name)))
        for vmi in sorted(vmis, key=lambda each: (each.namespace, each.name))
        if vmi.status.phase == "Running"
    ]
