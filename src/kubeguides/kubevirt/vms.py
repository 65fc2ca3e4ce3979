"""Records for virtual machines, their running instances and their migrations."""

from math import prod

from msgspec import field

from kubeguides.kube import Kind, Meta, Object, Quantity, Record
from kubeguides.kube.objects import Affinity, Condition, Resources, Toleration


class Feature(Record, frozen=True):
    name: str = ""
    policy: str = ""


class Topology(Record, frozen=True):
    sockets: int = 0
    cores: int = 0
    threads: int = 0

    @property
    def vcpus(self) -> int:
        """The product of the counts that are given, or 0 if none is."""
        counts = [each for each in (self.sockets, self.cores, self.threads) if each]
        return prod(counts) if counts else 0


class Cpu(Topology, frozen=True):
    model: str = ""
    features: tuple[Feature, ...] = ()
    dedicated_cpu_placement: bool = False
    isolate_emulator_thread: bool = False


class Hugepages(Record, frozen=True):
    page_size: str = ""


class ReservedOverhead(Record, frozen=True):
    added_overhead: Quantity = 0


class Memory(Record, frozen=True):
    guest: Quantity | None = None
    hugepages: Hugepages | None = None
    reserved_overhead: ReservedOverhead = ReservedOverhead()


class VmiResources(Resources, frozen=True):
    overcommit_guest_overhead: bool = False


class Device(Record, frozen=True):
    device_name: str = ""


class Binding(Record, frozen=True):
    name: str = ""


class Interface(Record, frozen=True):
    model: str = ""
    sriov: Record | None = None
    binding: Binding | None = None


class Tpm(Record, frozen=True):
    enabled: bool = True


class Devices(Record, frozen=True):
    autoattach_graphics_device: bool = True
    autoattach_pod_interface: bool = True
    autoattach_serial_console: bool = True
    log_serial_console: bool | None = None
    gpus: tuple[Device, ...] = ()
    host_devices: tuple[Device, ...] = ()
    interfaces: tuple[Interface, ...] = ()
    tpm: Tpm | None = None


class LaunchSecurity(Record, frozen=True):
    sev: Record | None = None
    snp: Record | None = None


class IoThreads(Record, frozen=True):
    supplemental_pool_thread_count: int = 0


class Domain(Record, frozen=True):
    cpu: Cpu | None = None
    memory: Memory = Memory()
    resources: VmiResources = VmiResources()
    devices: Devices = Devices()
    launch_security: LaunchSecurity = LaunchSecurity()
    io_threads: IoThreads = IoThreads()


class Probe(Record, frozen=True):
    exec: Record | None = None


class ContainerDisk(Record, frozen=True):
    image: str = ""


class Volume(Record, frozen=True):
    name: str = ""
    container_disk: ContainerDisk | None = None
    downward_metrics: Record | None = None


class VmiSpec(Record, frozen=True):
    domain: Domain = Domain()
    architecture: str = ""
    node_selector: dict[str, str] = {}
    affinity: Affinity = Affinity()
    tolerations: tuple[Toleration, ...] = ()
    eviction_strategy: str = ""
    priority_class_name: str = ""
    liveness_probe: Probe = Probe()
    readiness_probe: Probe = Probe()
    volumes: tuple[Volume, ...] = ()


class MemoryStatus(Record, frozen=True):
    guest_requested: Quantity | None = None


class VmiStatus(Record, frozen=True):
    phase: str = ""
    node_name: str = ""
    conditions: tuple[Condition, ...] = ()
    memory: MemoryStatus = MemoryStatus()
    current_topology: Topology | None = field(default=None, name="currentCPUTopology")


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
