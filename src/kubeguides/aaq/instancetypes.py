"""The instance that a VirtualMachine would start, with its instancetype and preference."""

from copy import deepcopy
from functools import cache

from msgspec import field

from kubeguides.errors import KubeguidesError
from kubeguides.kube import Kind, Record, Source, format_quantity, milli
from kubeguides.kube.decoding import convert
from kubeguides.kube.quantity import Quantity
from kubeguides.kube.source import Json
from kubeguides.kubevirt.settings import dig
from kubeguides.kubevirt.vms import Vm

_REVISION = Kind("apps", "v1", "ControllerRevision", "controllerrevisions")
_PREFERRED = {
    "preferredTPM": "tpm",
    "preferredAutoattachGraphicsDevice": "autoattachGraphicsDevice",
    "preferredAutoattachSerialConsole": "autoattachSerialConsole",
    "preferredAutoattachPodInterface": "autoattachPodInterface",
}


class _Cpu(Record, frozen=True):
    guest: int
    dedicated: bool = field(default=False, name="dedicatedCPUPlacement")
    isolate_emulator_thread: bool = False


class _Memory(Record, frozen=True):
    guest: Quantity
    hugepages: Json | None = None
    overcommit_percent: int = 0


class _Instancetype(Record, frozen=True):
    cpu: _Cpu
    memory: _Memory
    gpus: list[Json] = []
    host_devices: list[Json] = []
    launch_security: Json | None = None
    io_threads: Json | None = None


class Expander:
    """Looks up each kind of instancetype and preference at most once."""

    def __init__(self, source: Source, namespace: str | None) -> None:
        self._source, self._namespace = source, namespace
        self._objects = cache(self._read)

    def instance(self, vm: Json, namespace: str, *, with_preference: bool) -> Json:
        """The VMI of a VM. Raises an error if something that it refers to cannot be seen."""
        convert(vm, Vm, origin="its manifest")  # Refuses fields of the wrong type.
        template = deepcopy(dig(vm, "spec.template")) or {}
        spec = template.get("spec") or {}
        domain = spec["domain"] = spec.get("domain") or {}
        devices = domain["devices"] = domain.get("devices") or {}
        if (found := self._referred(vm, namespace, "instancetype")) is not None:
            _apply(convert(found, _Instancetype, origin="its instancetype"), domain)
        if with_preference and (found := self._referred(vm, namespace, "preference")):
            for theirs, ours in _PREFERRED.items():
                if devices.get(ours) is None:
                    devices[ours] = dig(found, f"devices.{theirs}")
        return {"metadata": template.get("metadata") or {}, "spec": spec}

    def _referred(self, vm: Json, namespace: str, what: str) -> Json | None:
        matcher = dig(vm, f"spec.{what}")
        if not matcher:
            return None
        name = dig(matcher, "name")
        # A VM keeps the copy that was made when it was created, whatever became of the original.
        revision = dig(matcher, "revisionName") or dig(
            vm, f"status.{what}Ref.controllerRevisionRef.name"
        )
        if revision and (kept := self._objects(_REVISION).get((namespace, revision))):
            return dig(kept, "data.spec") or {}
        if not name:
            raise KubeguidesError(f"its {what} is inferred from a volume. Name it in the manifest")
        local = str(dig(matcher, "kind")).lower() in (
            f"virtualmachine{what}",
            f"virtualmachine{what}s",
        )
        title = f"VirtualMachine{'' if local else 'Cluster'}{what.title()}"
        kind = Kind("instancetype.kubevirt.io", "", title, f"{title.lower()}s", local)
        objects = self._objects(kind)
        found = objects.get((namespace, name)) or objects.get(("", name))
        if found is None:
            raise KubeguidesError(
                f"{title} {name} was not found. Add it with -f, from: "
                f"kubectl get {kind.plural} {'-A ' * local}-o yaml"
            )
        return dig(found, "spec") or {}

    def _read(self, kind: Kind) -> dict[tuple[str, str], Json]:
        return {
            (dig(each, "metadata.namespace") or "", dig(each, "metadata.name")): each
            for each in self._source.raw(kind, namespace=self._namespace)
        }


def _apply(size: _Instancetype, domain: Json) -> None:
    domain["cpu"] = {
        "sockets": size.cpu.guest,
        "dedicatedCpuPlacement": size.cpu.dedicated,
        "isolateEmulatorThread": size.cpu.isolate_emulator_thread,
    }
    domain["memory"] = {"guest": size.memory.guest, "hugepages": size.memory.hugepages}
    if percent := size.memory.overcommit_percent:
        request = milli(size.memory.guest) // 1000 * (100 - percent) // 100 * 1000
        domain["resources"] = {"requests": {"memory": format_quantity(request)}}
    devices = {"gpus": size.gpus, "hostDevices": size.host_devices}
    domain["devices"] |= {name: value for name, value in devices.items() if value}
    more = {"launchSecurity": size.launch_security, "ioThreads": size.io_threads}
    domain |= {name: value for name, value in more.items() if value}
