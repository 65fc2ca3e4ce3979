"""The labels that KubeVirt writes on nodes. A family's prefix is followed by a name."""

from collections.abc import Mapping

MODEL = "cpu-model.node.kubevirt.io/"
"""The only family that says that a named model can run on the node."""
MIGRATION_MODEL = "cpu-model-migration.node.kubevirt.io/"
HOST_MODEL = "host-model-cpu.node.kubevirt.io/"
REQUIRED_FEATURE = "host-model-required-features.node.kubevirt.io/"
FEATURE = "cpu-feature.node.kubevirt.io/"
VENDOR = "cpu-vendor.node.kubevirt.io/"
SCHEDULABLE = "kubevirt.io/schedulable"
OBSOLETE_HOST_MODEL = "node-labeller.kubevirt.io/obsolete-host-model"
ARCH = "kubernetes.io/arch"
HOST_TRAITS = (
    "scheduling.node.kubevirt.io/",
    "hyperv.node.kubevirt.io/",
    "machine-type.node.kubevirt.io/",
)
"""A TSC frequency, Hyper-V features and a machine type: what a VM needs whatever its model."""


def names(labels: Mapping[str, str], family: str) -> list[str]:
    """The names that the labels list in one family."""
    keys = (key for key in labels if key.startswith(family) and labels[key] == "true")
    return [key.removeprefix(family) for key in keys if key != family]
