"""The difference between a node's labels and EC2's answer, and the patch that ends it."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

from msgspec import Struct

from kubeguides.errors import ApiError, KubeguidesError
from kubeguides.findings import Finding
from kubeguides.kube import Cluster, Node
from kubeguides.topology import checks
from kubeguides.topology.layers import LAYER_PREFIX

_FIX = "Patch the labels: kubeguides topology label --yes"


class Change(Struct, frozen=True):
    """What one node needs."""

    node: str
    uid: str
    labels: dict[str, str | None]
    """The labels to set; None removes one."""
    before: dict[str, str]
    """The present values of those that the node has."""

    @property
    def finding(self) -> Finding:
        if self.before:
            return checks.STALE.fail(self.node, f"stale {_short(self.before)}", _FIX)
        return checks.MISSING.fail(self.node, f"missing {_short(self.labels)}", _FIX)


class LabelPlan(Struct, frozen=True):
    """One finding for each node, and the changes that would mend those that can be mended."""

    findings: list[Finding]
    changes: list[Change]
    calls: int
    """How many `DescribeInstanceTopology` calls it took."""

    def apply(
        self, cluster: Cluster, *, progress: Callable[[int, int], None] = lambda done, total: None
    ) -> list[Finding]:
        """Patch the nodes. Returns the findings as they stand afterwards."""
        after = {each.subject: each for each in _patch_all(cluster, self.changes, progress)}
        return [after.get(each.subject, each) for each in self.findings]


def change_for(node: Node, wanted: Mapping[str, str]) -> Change | None:
    """The change that gives the node these labels and no other layer; None if it has them."""
    surplus = {key: None for key in node.labels if key.startswith(LAYER_PREFIX)}
    labels = {k: v for k, v in sorted({**surplus, **wanted}.items()) if node.labels.get(k) != v}
    before = {key: node.labels[key] for key in labels if key in node.labels}
    return Change(node.name, node.metadata.uid, labels, before) if labels else None


def _patch_all(
    cluster: Cluster, changes: Sequence[Change], progress: Callable[[int, int], None]
) -> list[Finding]:
    hopeless: list[KubeguidesError] = []

    def patch(change: Change) -> Finding:
        try:
            if hopeless:
                raise hopeless[0]
            # The uid keeps the labels off a newer node of the same name.
            metadata = {"uid": change.uid, "labels": change.labels}
            cluster.patch(Node.KIND, change.node, {"metadata": metadata})
        except KubeguidesError as error:
            if not isinstance(error, ApiError) or error.status in (401, 403):
                hopeless.append(error)
            return checks.PATCH_FAILED.unknown(
                change.node, f"not patched: {error}", "Run this again; it repeats no finished work"
            )
        return checks.LABELLED.ok(change.node, f"patched {_short(change.labels)}")

    findings = []
    with ThreadPoolExecutor(8) as pool:
        for finding in pool.map(patch, changes):
            findings.append(finding)
            progress(len(findings), len(changes))
    return findings


def _short(labels: Mapping[str, object]) -> str:
    return ", ".join(key.rpartition("/")[2].removeprefix("network-node-") for key in labels)
