"""The objects that configure KubeVirt, and where each keeps a setting."""

from typing import Any

from kubeguides.kube import Kind
from kubeguides.kube.source import Json

HYPERCONVERGED = Kind("hco.kubevirt.io", "", "HyperConverged", "hyperconvergeds")
KUBEVIRT = Kind("kubevirt.io", "v1", "KubeVirt", "kubevirts")

_V1, _V1BETA1 = "hco.kubevirt.io/v1", "hco.kubevirt.io/v1beta1"

FIELD_PATHS = {
    "default_cpu_model": {
        _V1: "spec.virtualization.virtualMachineOptions.defaultCPUModel",
        _V1BETA1: "spec.defaultCPUModel",
        KUBEVIRT.api_version: "spec.configuration.cpuModel",
    },
    "obsolete_cpu_models": {
        _V1: "spec.virtualization.obsoleteCPUModels",
        _V1BETA1: "spec.obsoleteCPUs.cpuModels",
        KUBEVIRT.api_version: "spec.configuration.obsoleteCPUModels",
    },
    "eviction_strategy": {
        _V1: "spec.virtualization.evictionStrategy",
        _V1BETA1: "spec.evictionStrategy",
        KUBEVIRT.api_version: "spec.configuration.evictionStrategy",
    },
    "cpu_allocation_ratio": {
        _V1: "spec.virtualization.vmiCPUAllocationRatio",
        _V1BETA1: "spec.resourceRequirements.vmiCPUAllocationRatio",
        KUBEVIRT.api_version: "spec.configuration.developerConfiguration.cpuAllocationRatio",
    },
    "node_selectors": {
        KUBEVIRT.api_version: "spec.configuration.developerConfiguration.nodeSelectors",
    },
    "aaq_config": {
        _V1: "spec.deployment.applicationAwareConfig",
        _V1BETA1: "spec.applicationAwareConfig",
    },
}
"""Setting, then the object's `apiVersion`, to the setting's dotted path."""


def dig(value: Any, path: str) -> Any:
    """The value at a dotted path, or None."""
    for key in path.split("."):
        value = value.get(key) if isinstance(value, dict) else None
    return value


def nest(path: str, value: object) -> Json:
    """A merge patch that sets one dotted path."""
    key, _, rest = path.partition(".")
    return {key: nest(rest, value) if rest else value}


def setting(owner: Json, name: str) -> Any:
    """A setting of a HyperConverged or KubeVirt object, or None if it is not set."""
    path = FIELD_PATHS[name].get(owner.get("apiVersion", ""))
    return dig(owner, path) if path else None
