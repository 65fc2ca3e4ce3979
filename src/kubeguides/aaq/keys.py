"""AAQ's counting modes, and what each kind of quota key means to it."""

from enum import StrEnum

from kubeguides.errors import KubeguidesError


class Mode(StrEnum):
    """How AAQ counts a VM's launcher pod. The value is what `vmiCalcConfigName` takes."""

    DEDICATED = "DedicatedVirtualResources"
    VIRTUAL = "VirtualResources"
    POD = "VmiPodUsage"
    GUEST = "GuestEffectiveResources"
    IGNORE = "IgnoreVmiCalculator"

    @classmethod
    def _missing_(cls, value: object) -> "Mode":
        raise KubeguidesError(f"{value!r} is not a mode of AAQ. Choose from: {', '.join(cls)}")


GUEST_KEYS: dict[Mode, dict[str, tuple[str, ...]]] = {
    Mode.DEDICATED: {
        "cpu": ("requests.cpu/vmi", "cpu/vmi"),
        "memory": ("requests.memory/vmi", "memory/vmi"),
        "count": ("requests.instances/vmi", "instances/vmi"),
    },
    Mode.VIRTUAL: {
        "cpu": ("requests.cpu", "limits.cpu", "cpu"),
        "memory": ("requests.memory", "limits.memory", "memory"),
        "count": ("pods", "count/pods"),
    },
}
"""All that the two virtual modes charge a VM to. The first key of each group is the one to use."""

VMI_KEYS = tuple(key for keys in GUEST_KEYS[Mode.DEDICATED].values() for key in keys)
SHORT_VMI_KEYS = tuple(key for key in VMI_KEYS if not key.startswith("requests."))
COMPUTE = ("cpu", "memory", "ephemeral-storage")
COMPUTE_KEYS = tuple(side + name for side in ("requests.", "limits.", "") for name in COMPUTE)


def is_extended(resource: str) -> bool:
    """Whether a resource is a device or the like, such as `nvidia.com/gpu`."""
    return "/" in resource and "kubernetes.io/" not in resource


def is_pod_key(key: str) -> bool:
    """Whether Kubernetes takes this for a key of pods. The gate skips a quota that has none."""
    return (
        key in ("pods", "count/pods", *COMPUTE_KEYS)
        or key.startswith(("hugepages-", "requests.hugepages-"))
        or (key.startswith("requests.") and is_extended(key))
    )


def is_schedulable(key: str) -> bool:
    """Whether AAQ keeps the key to itself. It copies every other into a native quota."""
    return key in ("pods", *COMPUTE) or (
        key.startswith(("requests.", "limits.")) and key != "requests.storage"
    )


def is_from_pods(key: str) -> bool:
    """Whether the key's usage follows from pods, and not from claims or other objects."""
    return is_pod_key(key) or is_schedulable(key) or key.endswith(("/vmi", "/vm"))


def charges_vms(key: str, mode: Mode) -> bool:
    """Whether a VM can add to the key in this mode."""
    if mode in GUEST_KEYS:
        return any(key in keys for keys in GUEST_KEYS[mode].values())
    return is_pod_key(key) and key not in VMI_KEYS
