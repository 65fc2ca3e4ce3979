"""The node selectors that KubeVirt gives a VM's pod: when it starts, and when it migrates."""

from collections.abc import Mapping

from kubeguides.cpu import labels
from kubeguides.kube.objects import Requirement
from kubeguides.kubevirt.vms import VmiSpec

HOST_MODEL = "host-model"
HOST_PASSTHROUGH = "host-passthrough"


def model_in_force(spec: VmiSpec, default: str | None = None) -> str:
    """The VM's own model, else the cluster's default, which never reaches arm64."""
    if spec.domain.cpu and spec.domain.cpu.model:
        return spec.domain.cpu.model
    return HOST_PASSTHROUGH if spec.architecture == "arm64" else default or HOST_MODEL


def start_selector(spec: VmiSpec) -> dict[str, str]:
    """The labels that a node needs to start the VM."""
    wanted = [labels.SCHEDULABLE, *_features(spec, "require", "")]
    model = model_in_force(spec)
    if model not in (HOST_MODEL, HOST_PASSTHROUGH):
        wanted.append(labels.MODEL + model)
    arch = {labels.ARCH: spec.architecture} if spec.architecture else {}
    return arch | spec.node_selector | dict.fromkeys(wanted, "true")


def forbidden_labels(spec: VmiSpec) -> list[Requirement]:
    """What KubeVirt adds to each term of the pod's node affinity."""
    keys = _features(spec, "forbid")
    if model_in_force(spec) == HOST_MODEL:
        keys.append(labels.OBSOLETE_HOST_MODEL)
    return [Requirement(key, "DoesNotExist") for key in keys]


def migration_selector(
    spec: VmiSpec, source_node: Mapping[str, str], source_pod: Mapping[str, str]
) -> dict[str, str]:
    """The labels that a target needs, given the source node's labels and its pod's selector."""
    wanted = [key for key in spec.node_selector if key.startswith(labels.VENDOR)] or [
        labels.VENDOR + name for name in labels.names(source_node, labels.VENDOR)
    ]
    if model_in_force(spec) == HOST_MODEL:
        # Such a selector on the pod is taken to mean that the VM has moved before.
        kept = [k for k in source_pod if k.startswith((labels.FEATURE, labels.MIGRATION_MODEL))]
        wanted += kept or _host_model_labels(source_node)
    return start_selector(spec) | dict.fromkeys(wanted, "true")


def _host_model_labels(node: Mapping[str, str]) -> list[str]:
    return [
        *(labels.MIGRATION_MODEL + name for name in labels.names(node, labels.HOST_MODEL)),
        *(labels.FEATURE + name for name in labels.names(node, labels.REQUIRED_FEATURE)),
    ]


def _features(spec: VmiSpec, *policies: str) -> list[str]:
    features = spec.domain.cpu.features if spec.domain.cpu else ()
    return [labels.FEATURE + each.name for each in features if each.policy in policies]
