"""The memory that KubeVirt adds to a guest's own, for the processes that run it."""

import math
import re

from kubeguides.errors import KubeguidesError
from kubeguides.kube import Record, milli
from kubeguides.kube.decoding import convert
from kubeguides.kube.objects import Resources
from kubeguides.kube.quantity import amounts
from kubeguides.kube.source import Json
from kubeguides.kubevirt.settings import dig, setting
from kubeguides.kubevirt.vms import Domain, VmiSpec

MI = 2**20
Version = tuple[int, int]

AAQ_FORMULA: Version = (1, 9)
"""The KubeVirt whose figures AAQ's own copy of the formula has; also assumed when none is known."""

_FIXED_MI = {(0, 0): 210, (1, 5): 220, (1, 10): 240}
_GRAPHICS_MI = {(0, 0): 16, (1, 6): 32}


class Sizing(Record, frozen=True):
    """The settings of KubeVirt that decide how large a launcher pod is."""

    version: Version = AAQ_FORMULA
    cpu_ratio: int = 10
    memory_overcommit: int = 100
    overhead_ratio: float = 1
    plugins: dict[str, Resources] = {}
    console_log: bool = True

    @staticmethod
    def of(kubevirt: Json | None) -> "Sizing":
        """From a KubeVirt object; of a HyperConverged, only the CPU ratio is read."""
        config = dig(kubevirt, "spec.configuration")
        ratio = dig(config, "additionalGuestMemoryOverheadRatio") or 1
        if not re.fullmatch(r"\d{1,3}(\.\d+)?", str(ratio)):
            raise KubeguidesError(
                f"additionalGuestMemoryOverheadRatio is {ratio!r}. Write a number, such as 1.5"
            )
        plugins = convert(dig(config, "network.binding") or {}, Json, origin="network.binding")
        fields = {
            "version": minor_version(dig(kubevirt, "status.observedKubeVirtVersion"))
            or minor_version(dig(kubevirt, "status.operatorVersion")),
            "cpuRatio": setting(kubevirt or {}, "cpu_allocation_ratio") or None,
            "memoryOvercommit": dig(config, "developerConfiguration.memoryOvercommit") or None,
            "overheadRatio": float(ratio),
            "plugins": {
                name: dig(plugin, "computeResourceOverhead") for name, plugin in plugins.items()
            },
            "consoleLog": dig(config, "virtualMachineOptions.disableSerialConsoleLog") is None,
        }
        return convert(fields, Sizing, origin="the KubeVirt settings")


def minor_version(text: object) -> Version | None:
    """`(1, 6)` for `v1.6.2-rc.1`."""
    found = re.match(r"v?(\d{1,3})\.(\d{1,3})(?:$|[.+-])", str(text))
    return (int(found[1]), int(found[2])) if found else None


def whole(value: int) -> int:
    """Thousandths as whole units, rounded up."""
    return -(-value // 1000)


def default_vcpus(domain: Domain) -> int:
    """The vCPUs of a guest, by KubeVirt's defaults where it gives no topology."""
    resources = domain.resources
    asked = whole(milli(resources.limits.get("cpu") or resources.requests.get("cpu") or 0))
    return (domain.cpu and domain.cpu.vcpus) or asked or 1


def guaranteed(domain: Domain) -> bool:
    """Whether the launcher gets the Guaranteed QoS class."""
    requests, limits = amounts(domain.resources.requests), amounts(domain.resources.limits)
    return bool(domain.cpu and domain.cpu.dedicated_cpu_placement) or all(
        requests.get(name) and requests[name] == limits.get(name) for name in ("cpu", "memory")
    )


def memory_overhead(spec: VmiSpec, sizing: Sizing, *, added: int = 0) -> int:
    """The overhead in bytes. `added` is the VM's own reserve, of which AAQ's copy knows nothing."""
    domain, devices = spec.domain, spec.domain.devices
    vcpus = (domain.cpu.vcpus or 1) if domain.cpu else default_vcpus(domain)
    probes = sum(each.exec is not None for each in (spec.liveness_probe, spec.readiness_probe))
    sriov = any(each.sriov is not None for each in devices.interfaces)
    security = domain.launch_security
    terms: list[tuple[object, int]] = [
        (True, _for_version(_FIXED_MI, sizing.version) + 8 * vcpus + 8),
        (devices.autoattach_graphics_device, _for_version(_GRAPHICS_MI, sizing.version)),
        (spec.architecture == "arm64", 128),
        (devices.gpus or devices.host_devices or sriov, 1024),
        (security.sev or security.snp, 256),
        (devices.tpm and devices.tpm.enabled, 53),
        (any(each.downward_metrics for each in spec.volumes), 1),
        (probes, 100 + 10 * probes),
        (guaranteed(domain), 100),
    ]
    page_tables = whole(whole(milli(domain.resources.requests.get("memory", 0)))) * 1000 // 512
    total = page_tables + added + MI * sum(size for applies, size in terms if applies)
    total += math.trunc(whole(total) * (sizing.overhead_ratio - 1)) * 1000
    plugins = {each.binding.name for each in devices.interfaces if each.binding}
    return total + sum(
        whole(milli(sizing.plugins[name].requests.get("memory", 0)))
        for name in plugins & sizing.plugins.keys()
    )


def _for_version(figures: dict[Version, int], version: Version) -> int:
    return figures[max(since for since in figures if since <= version)]
