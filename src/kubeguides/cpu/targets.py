"""Which nodes a running VM's CPU lets it migrate to, and what the others lack."""

from collections import Counter
from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

from msgspec.structs import replace

from kubeguides.cpu import checks, labels
from kubeguides.cpu.running import Running
from kubeguides.cpu.selectors import (
    HOST_MODEL,
    HOST_PASSTHROUGH,
    forbidden_labels,
    migration_selector,
    start_selector,
)
from kubeguides.findings import Finding
from kubeguides.kube import Node
from kubeguides.text import plural, some

_NAMED_MODEL = "Give it a named model (kubeguides cpu recommend), and restart it"
_SAME_TRAITS = "Add a node with that label, or stop the VM to move it; no CPU model changes this"
_POOL = (labels.VENDOR, labels.ARCH, labels.SCHEDULABLE)
_SOURCE_LABELS = (labels.VENDOR, labels.HOST_MODEL, labels.REQUIRED_FEATURE)

Need = tuple[str, str | None]
"""A label and the value that it must have; None if it must be absent."""


class Verdict(NamedTuple):
    finding: Finding
    nodes: frozenset[str] = frozenset()
    """The nodes that KubeVirt would allow. The VM's own may be among them."""
    proven: frozenset[str] = frozenset()
    """Those whose labels also show all that the guest's CPU has."""


class Targets:
    """Judges VMs against a cluster's VM nodes. VMs with the same needs share the work."""

    def __init__(self, nodes: Mapping[str, Node]) -> None:
        self._nodes = nodes
        self._having = cache(self._find_having)
        self._meeting = cache(self._find_meeting)
        self._nearest = cache(self._find_nearest)

    def judge(self, vm: Running) -> Verdict:
        subject, here = vm.vmi.path, vm.vmi.status.node_name
        if vm.node is None:
            message = f"its node, {here or 'unnamed'}, is not in the input"
            return Verdict(checks.NO_TARGET.unknown(subject, message, "Dump all the nodes"))
        start = f"{vm.model} on {here}"
        if vm.model == HOST_MODEL and vm.pod is None and vm.vmi.status.migration_state is not None:
            message = f"{start} has migrated before, and only its pod says what it needs"
            return Verdict(checks.NO_TARGET.unknown(subject, message, "Add the pods to the dump"))

        needs = _needs(vm, vm.node)
        uncompared = vm.model == HOST_MODEL and not any(
            key.startswith(labels.MIGRATION_MODEL) for key, _ in needs
        )
        if uncompared and not labels.names(vm.node.labels, labels.HOST_MODEL):
            message = f"{start} cannot migrate: its node has no {labels.HOST_MODEL}* label"
            return Verdict(checks.NO_TARGET.fail(subject, message, "Check the node's virt-handler"))
        allowed = self._meeting(needs)
        count = len(allowed) - (here in allowed)
        if not count:
            message = f"{start} has no target: {self._lack(needs, here)}"
            pool = self._meeting(frozenset(each for each in needs if each[0].startswith(_POOL)))
            by_cpu = self._meeting(
                frozenset(each for each in needs if not each[0].startswith(labels.HOST_TRAITS))
            )
            fix = _SAME_TRAITS if by_cpu - {here} else _fix(vm, len(pool) - (here in pool))
            return Verdict(checks.NO_TARGET.fail(subject, message, fix))

        others = plural(len(self._nodes) - (here in self._nodes), "other node")
        message = f"{start} can move to {count} of {others}"
        if vm.model == HOST_PASSTHROUGH or uncompared:
            features = {(k, v) for k, v in vm.node.labels.items() if k.startswith(labels.FEATURE)}
            proven = self._meeting(needs | features) if features else frozenset()
            if doubtful := count - len(proven) + (here in proven):
                message += f", yet {doubtful} may lack features that the guest uses"
                arm = vm.node.labels.get(labels.ARCH) == "arm64"
                fix = "Keep it to identical hardware with a node selector" if arm else _NAMED_MODEL
                return Verdict(checks.UNCHECKED_CPU.warn(subject, message, fix), allowed, proven)
        return Verdict(checks.NO_TARGET.ok(subject, message), allowed, allowed)

    def _lack(self, needs: frozenset[Need], here: str) -> str:
        nearest = next((name for name in self._nearest(needs) if name != here), None)
        if nearest is None:
            return "no other node runs VMs"
        held = self._nodes[nearest].labels
        unmet = sorted((key, value) for key, value in needs if held.get(key) != value)
        features = [
            k.removeprefix(labels.FEATURE) for k, v in unmet if v and k.startswith(labels.FEATURE)
        ]
        words = [
            f"lacks {key}={value}" if value else f"has {key}"
            for key, value in unmet
            if not (value and key.startswith(labels.FEATURE))
        ]
        if features:
            words.append(f"lacks the feature{'s' * (len(features) > 1)} {some(features, limit=8)}")
        return f"the nearest, {nearest}, {' and '.join(words)}"

    def _find_having(self, need: Need) -> frozenset[str]:
        key, value = need
        return frozenset(
            name for name, node in self._nodes.items() if node.labels.get(key) == value
        )

    def _find_meeting(self, needs: frozenset[Need]) -> frozenset[str]:
        return frozenset.intersection(*map(self._having, needs))

    def _find_nearest(self, needs: frozenset[Need]) -> list[str]:
        met = Counter(name for need in needs for name in self._having(need))
        return sorted(self._nodes, key=lambda name: (-met[name], name))[:2]


def _needs(vm: Running, node: Node) -> frozenset[Need]:
    spec = vm.vmi.spec
    arch = spec.architecture or node.labels.get(labels.ARCH, "")
    spec = replace(spec, architecture=arch, node_selector={})
    source = {key: value for key, value in node.labels.items() if key.startswith(_SOURCE_LABELS)}
    selected = vm.pod.spec.node_selector if vm.pod else start_selector(spec)
    wanted = migration_selector(spec, source, selected)
    wanted |= {key: value for key, value in selected.items() if key.startswith(labels.HOST_TRAITS)}
    return frozenset([*wanted.items(), *((each.key, None) for each in forbidden_labels(spec))])


def _fix(vm: Running, peers: int) -> str:
    if not peers:
        return "Add a second node of the same vendor, or wait until one takes VMs again"
    if vm.model in (HOST_MODEL, HOST_PASSTHROUGH):
        return _NAMED_MODEL
    return "Give it a model that more nodes list (kubeguides cpu recommend), and restart it"
