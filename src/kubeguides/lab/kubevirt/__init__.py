"""A stand-in for KubeVirt and its operator. It makes KubeVirt's pods; no guest ever runs."""

from kubeguides.lab.kubevirt.controller import STAND_INS
from kubeguides.lab.kubevirt.install import CRDS, install_kubevirt, vm_worker

__all__ = ["CRDS", "STAND_INS", "install_kubevirt", "vm_worker"]
