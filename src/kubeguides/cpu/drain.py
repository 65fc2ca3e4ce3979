"""Will a drain hang? What evicting each VM of a node comes to."""

from collections.abc import Sequence

from msgspec.structs import replace

from kubeguides.cpu import checks
from kubeguides.cpu.config import HOW_TO_SEE, Config
from kubeguides.cpu.room import Room
from kubeguides.cpu.running import Running
from kubeguides.cpu.targets import Targets, Verdict
from kubeguides.findings import Finding
from kubeguides.kube import Meta, Pod, PodSpec
from kubeguides.kube.scheduling import demand
from kubeguides.text import some

_STOP_IT = "Stop the VM for the drain, or remove the cause"


def drain_findings(
    vms: Sequence[Running], targets: Targets, room: Room, config: Config
) -> list[Finding]:
    """One finding a VM. Those with the fewest targets, then the largest, get room first."""
    verdicts = {vm.vmi.path: targets.judge(vm) for vm in vms}

    def urgency(vm: Running) -> tuple[int, int]:
        memory = demand(vm.pod).get("memory", 0) if vm.pod else 0
        return len(verdicts[vm.vmi.path].nodes), -memory

    findings = [
        _without_migration(vm, config) or _migration(vm, verdicts[vm.vmi.path], room, config)
        for vm in sorted(vms, key=urgency)
    ]
    return sorted(findings, key=lambda each: each.subject)


def why_not_migratable(vm: Running) -> str | None:
    found = vm.live_migratable
    if found is None or found.status == "True":
        return None
    return ": ".join(filter(None, ["is not live-migratable", found.reason, found.message]))


def _without_migration(vm: Running, config: Config) -> Finding | None:
    """The finding for a VM that KubeVirt will not try to migrate."""
    subject = vm.vmi.path
    strategy = vm.vmi.spec.eviction_strategy or config.eviction_strategy
    cause = why_not_migratable(vm)
    match strategy:
        case "LiveMigrate" if cause:
            return checks.NOT_MIGRATABLE.fail(subject, f"blocks the drain: it {cause}", _STOP_IT)
        case "LiveMigrateIfPossible" if cause:
            message = f"will be shut down: it {cause}"
            return checks.NOT_MIGRATABLE.warn(subject, message, "Tell its owner before you drain")
        case "LiveMigrate" | "LiveMigrateIfPossible":
            return None
        case "None":
            message = "will be shut down, as its eviction strategy is None"
            return checks.EVICTION.warn(subject, message, "Set evictionStrategy: LiveMigrate")
        case None:
            message = "follows the cluster's eviction strategy, which cannot be seen"
            return checks.EVICTION.unknown(subject, message, HOW_TO_SEE)
    message = f"has the eviction strategy {strategy}, so the drain waits for another controller"
    return checks.EVICTION.unknown(subject, message, "Check the controller that owns this VM")


def _migration(vm: Running, verdict: Verdict, room: Room, config: Config) -> Finding:
    subject, here = vm.vmi.path, {vm.vmi.status.node_name}
    if not verdict.nodes:
        return verdict.finding
    placed = room.place(_target_pod(vm, config), verdict.nodes - here)
    if not isinstance(placed, str):
        reasons = "; ".join(f"{some(names, limit=3)}: {why}" for why, names in placed.items())
        message = f"blocks the drain, as no node that suits its CPU can take it ({reasons})"
        return checks.DRAIN.fail(subject, message, "Free one of those nodes, or stop the VM")
    if vm.pod is None or placed in room.unseen:
        which = f"a VM's pod on {placed}" if vm.pod else "its pod"
        message = f"{which} is not in the input, so room on the targets is unknown"
        return checks.DRAIN.unknown(subject, message, "Add the pods of all namespaces to the dump")
    if vm.live_migratable is None:
        message = "has no LiveMigratable condition"
        return checks.NOT_MIGRATABLE.unknown(subject, message, "Dump VMIs with their status")
    if verdict.finding.status != "ok":
        return replace(verdict.finding, status="warn" if verdict.proven - here else "unknown")
    return checks.DRAIN.ok(subject, "has a target with room for it")


def _target_pod(vm: Running, config: Config) -> Pod:
    """The source pod, with the placement rules that KubeVirt renders afresh from the VMI."""
    given = vm.vmi.spec
    pod = vm.pod or Pod(Meta(namespace=vm.vmi.namespace, labels=vm.vmi.labels), PodSpec())
    # Other selectors on the source pod may be left from one migration's `addedNodeSelector`.
    derived = {
        key: value
        for key, value in pod.spec.node_selector.items()
        if key == "cpumanager" or key.partition("/")[0].endswith("kubevirt.io")
    }
    spec = replace(
        pod.spec,
        node_selector=derived | config.node_selector | given.node_selector,
        affinity=given.affinity,
        tolerations=given.tolerations + pod.spec.tolerations,
    )
    return replace(pod, spec=spec)
