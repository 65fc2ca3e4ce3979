"""Records for virtual machines, their running instances and their migrations."""

from kubeguides.kube import Kind, Meta, Object, Record
from kubeguides.kube.objects import Affinity, Condition, Resources, Toleration


class Feature(Record, frozen=True):
    name: str = ""
    policy: str = ""


class Cpu(Record, frozen=True):
    sockets: int = 0
    cores: int = 0
    threads: int = 0
    model: str = ""
    features: tuple[Feature, ...] = ()


class Domain(Record, frozen=True):
    cpu: Cpu | None = None
    resources: Resources = Resources()


class VmiSpec(Record, frozen=True):
    domain: Domain = Domain()
    architecture: str = ""
    node_selector: dict[str, str] = {}
    affinity: Affinity = Affinity()
    tolerations: tuple[Toleration, ...] = ()
    eviction_strategy: str = ""


class VmiStatus(Record, frozen=True):
    phase: str = ""
    node_name: str = ""
    conditions: tuple[Condition, ...] = ()


class Vmi(Object, frozen=True):
    KIND = Kind("kubevirt.io", "v1", "VirtualMachineInstance", "virtualmachineinstances")
    spec: VmiSpec = VmiSpec()
    status: VmiStatus = VmiStatus()


class VmiTemplate(Record, frozen=True):
    metadata: Meta = Meta()
    spec: VmiSpec = VmiSpec()


class Matcher(Record, frozen=True):
    name: str = ""
    kind: str = ""
    revision_name: str = ""


class VmSpec(Record, frozen=True):
    run_strategy: str = ""
    running: bool | None = None
    instancetype: Matcher | None = None
    preference: Matcher | None = None
    template: VmiTemplate = VmiTemplate()


class Vm(Object, frozen=True):
    KIND = Kind("kubevirt.io", "v1", "VirtualMachine", "virtualmachines")
    spec: VmSpec = VmSpec()


class MigrationSpec(Record, frozen=True):
    vmi_name: str = ""


class MigrationStatus(Record, frozen=True):
    phase: str = ""


class Migration(Object, frozen=True):
    KIND = Kind(
        "kubevirt.io", "v1", "VirtualMachineInstanceMigration", "virtualmachineinstancemigrations"
    )
    spec: MigrationSpec = MigrationSpec()
    status: MigrationStatus = MigrationStatus()
