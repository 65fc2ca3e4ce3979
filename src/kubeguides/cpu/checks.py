"""Every kind of finding that the CPU commands report."""

from kubeguides.findings import Check

NO_LABELS = Check("cpu.no-labels", "A node takes VMs and lists no CPU model")
PAUSED_NODE = Check("cpu.paused-node", "A node that takes no VMs just now still limits the model")
NO_CAPACITY = Check("cpu.no-capacity", "A node does not report its cores or memory")
ESTIMATED = Check("cpu.estimated", "A model is newer than the catalog or the PassMark table")
NO_COMMON_MODEL = Check("cpu.no-common-model", "The nodes of a pool share no model")
POOLS = Check("cpu.pools", "Vendors and architectures split the nodes into pools")
LOWER_LEVEL = Check("cpu.lower-level", "A model would lower a pool's x86-64 level")
TSX = Check("cpu.tsx", "A model needs TSX, which an update can switch off")
GUEST_FLOOR = Check("cpu.guest-floor", "A model is too old for the guest", required=False)
NOT_LISTED = Check("cpu.not-listed", "A node does not list the default model")
NO_DEFAULT = Check("cpu.no-default", "The cluster has no named default model")
NO_TARGET = Check("cpu.no-target", "Which nodes a VM's CPU lets it migrate to")
UNCHECKED_CPU = Check(
    "cpu.unchecked-cpu", "KubeVirt does not compare this VM's CPU with a target's"
)
NOT_MIGRATABLE = Check("cpu.not-migratable", "KubeVirt marks a VM as not live-migratable")
EVICTION = Check("cpu.eviction", "What a drain does to a VM that is not set to migrate")
DRAIN = Check("cpu.drain", "Whether selectors, taints and room leave a VM a target")
RESTART = Check("cpu.restart", "A VM takes up the default model at its next start", required=False)
