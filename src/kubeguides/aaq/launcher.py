"""Estimate the launcher pod that KubeVirt makes for a VM that has none yet."""

from msgspec.structs import replace

from kubeguides.aaq.overhead import Sizing, default_vcpus, guaranteed, memory_overhead, whole
from kubeguides.kube import Record, format_quantity, milli
from kubeguides.kube.decoding import convert
from kubeguides.kube.quantity import Amounts, amounts
from kubeguides.kube.resources import add
from kubeguides.kube.source import Json
from kubeguides.kubevirt.vms import Cpu, Domain, Vmi, VmiSpec

_IMAGE = "quay.io/kubevirt/virt-launcher"
_EVEN_PARITY = "alpha.kubevirt.io/EmulatorThreadCompleteToEvenParity"
_CONSOLE_LOG = ({"cpu": "5m", "memory": "35M"}, {"cpu": "15m", "memory": "60M"})
_CONTAINER_DISK = (
    {"cpu": "1m", "memory": "1M", "ephemeral-storage": "50M"},
    {"cpu": "10m", "memory": "40M"},
)


class AutoLimits(Record, frozen=True):
    """The limits that KubeVirt adds in a namespace, mostly for a native quota's sake."""

    cpu: bool = False
    memory_ratio: float = 0


def launcher_spec(vmi: Json, kubevirt: Json | None, auto: AutoLimits | None = None) -> Json:
    """The `containers` and `initContainers` of a VMI's launcher pod, with their resources."""
    record = convert(vmi, Vmi, origin="a VirtualMachineInstance")
    sizing = Sizing.of(kubevirt)
    spec = with_defaults(record.spec, sizing)
    even_parity = _EVEN_PARITY in record.metadata.annotations
    compute = _compute(spec, sizing, auto or AutoLimits(), even_parity=even_parity)
    containers = [_container("compute", _IMAGE, *compute)]
    sidecars = []

    def helper(name: str, image: str, size: tuple[dict[str, str], dict[str, str]]) -> Json:
        requests, limits = map(amounts, size)
        return _container(
            name, image, requests | (limits if guaranteed(spec.domain) else {}), limits
        )

    for volume in spec.volumes:
        if volume.container_disk:
            image = volume.container_disk.image
            containers.append(helper(f"volume{volume.name}", image, _CONTAINER_DISK))
    devices = spec.domain.devices
    logged = (
        sizing.console_log if devices.log_serial_console is None else devices.log_serial_console
    )
    if logged and devices.autoattach_serial_console:
        console = helper("guest-console-log", _IMAGE, _CONSOLE_LOG)
        if sizing.version >= (1, 6):
            sidecars.append(console | {"restartPolicy": "Always"})
        else:
            containers.append(console)
    return {"containers": containers, "initContainers": sidecars}


def with_defaults(spec: VmiSpec, sizing: Sizing) -> VmiSpec:
    """The spec as KubeVirt stores it: with a CPU topology, and requests copied from lone limits."""
    domain = spec.domain
    cpu = domain.cpu or Cpu()
    if not cpu.vcpus:
        cpu = replace(cpu, sockets=default_vcpus(domain))
    requests = domain.resources.limits | domain.resources.requests
    if sizing.version < (1, 7):
        requests.setdefault("memory", format_quantity(_base_memory(domain, sizing)))
    resources = replace(domain.resources, requests=requests)
    return replace(spec, domain=replace(domain, cpu=cpu, resources=resources))


def _base_memory(domain: Domain, sizing: Sizing) -> int:
    memory = domain.memory
    guest = milli(memory.guest or (memory.hugepages and memory.hugepages.page_size) or 0)
    asked = (domain.resources.limits | domain.resources.requests).get("memory", 0)
    return milli(asked) or whole(guest) * 100 // sizing.memory_overcommit * 1000


def _compute(
    spec: VmiSpec, sizing: Sizing, auto: AutoLimits, *, even_parity: bool
) -> tuple[Amounts, Amounts]:
    domain, cpu = spec.domain, spec.domain.cpu or Cpu()
    requests, limits = amounts(domain.resources.requests), amounts(domain.resources.limits)
    add(requests, {"ephemeral-storage": milli("50M")})

    threads = cpu.vcpus + domain.io_threads.supplemental_pool_thread_count
    requests.setdefault("cpu", threads * 1000 // sizing.cpu_ratio)
    if cpu.dedicated_cpu_placement:
        emulator = 2 if even_parity and threads % 2 == 0 else 1
        requests["cpu"] = limits["cpu"] = (threads + emulator * cpu.isolate_emulator_thread) * 1000
    elif auto.cpu:
        limits.setdefault("cpu", max(cpu.vcpus * 1000, requests["cpu"]))

    reserve = whole(milli(domain.memory.reserved_overhead.added_overhead))
    overhead = memory_overhead(spec, sizing, added=reserve) * 1000
    base = _base_memory(domain, sizing)
    if pages := domain.memory.hugepages:
        backed = min(base, milli(domain.memory.guest or 0) or base)
        requests[f"hugepages-{pages.page_size}"] = limits[f"hugepages-{pages.page_size}"] = backed
        requests["memory"] = base - backed + overhead
        if "memory" in limits:
            limits["memory"] += overhead - backed
    else:
        requests["memory"] = base + (0 if domain.resources.overcommit_guest_overhead else overhead)
        if "memory" in limits:
            limits["memory"] += overhead
    if cpu.dedicated_cpu_placement:
        limits["memory"] = requests["memory"]
    elif auto.memory_ratio:
        limits.setdefault("memory", int(whole(requests["memory"]) * auto.memory_ratio) * 1000)

    devices = _devices(domain)
    return requests | devices, limits | devices


def _devices(domain: Domain) -> Amounts:
    devices = domain.devices
    models = [each.model or "virtio" for each in devices.interfaces]
    if not models and devices.autoattach_pod_interface:
        models = ["virtio"]
    needed = {"kvm": True, "tun": bool(models), "vhost-net": "virtio" in models}
    total = {f"devices.kubevirt.io/{name}": 1000 for name, wanted in needed.items() if wanted}
    for each in devices.gpus + devices.host_devices:
        if each.device_name:
            add(total, {each.device_name: 1000})
    return total


def _container(name: str, image: str, requests: Amounts, limits: Amounts) -> Json:
    resources = {
        side: {key: format_quantity(value, key) for key, value in values.items()}
        for side, values in (("requests", requests), ("limits", limits))
    }
    return {"name": name, "image": image, "resources": resources}
