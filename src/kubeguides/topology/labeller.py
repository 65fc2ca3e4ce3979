"""Compare nodes with EC2, and say why each one that has no answer has none."""

import time
from collections.abc import Callable, Collection, Iterator, Mapping
from datetime import timedelta
from typing import TYPE_CHECKING

from kubeguides.errors import KubeguidesError
from kubeguides.findings import Finding
from kubeguides.kube import Node, Source
from kubeguides.topology import checks
from kubeguides.topology.changes import LabelPlan, change_for
from kubeguides.topology.instances import instance_of
from kubeguides.topology.layers import REGION, path_of
from kubeguides.topology.tree import nodes_of, type_of

if TYPE_CHECKING:
    from kubeguides.aws import Aws


class Labeller:
    """Works out the topology labels that nodes should have. Keep one, and it remembers.

    Args:
        aws: The account and region of the nodes; by default, the ambient ones.
        rate: The most `DescribeInstanceTopology` calls a second. The whole account shares a limit.
        ttl: How long an instance type or region that has no topology is not asked about again.
        instance_types: If given, only these exact types are asked about.
        regions: If given, EC2 is asked only in these exact regions.
    """

    def __init__(
        self,
        aws: "Aws | None" = None,
        *,
        rate: float = 1.0,
        ttl: timedelta = timedelta(hours=1),
        instance_types: Collection[str] = (),
        regions: Collection[str] = (),
    ) -> None:
        # boto3 is slow to import, and nothing else in this package needs it.
        from kubeguides.aws import Aws
        from kubeguides.topology.ec2 import TopologyApi

        if not rate > 0:
            raise KubeguidesError(f"the rate is {rate}. Give calls a second, above 0, such as 1")
        aws = aws or Aws()
        self._api = TopologyApi(aws, rate=rate)
        self._region, self._ttl = aws.region, ttl
        self._types, self._regions = _names(instance_types), _names(regions)
        self._supported: set[str] = set()
        self._unsupported: dict[str, float] = {}
        """An instance type or the region, and when to ask about it again."""

    def plan(
        self,
        source: Source,
        *,
        selector: str | None = None,
        progress: Callable[[int, int], None] = lambda done, total: None,
    ) -> LabelPlan:
        """Check the nodes against EC2. This changes nothing; `LabelPlan.apply` does."""
        nodes = sorted(nodes_of(source, selector), key=lambda node: node.name)
        self._supported |= {type_of(node) for node in nodes if path_of(node.labels) != ()}
        findings, asked = [], {}
        for node in nodes:
            instance = instance_of(node)
            if isinstance(instance, Finding):
                findings.append(instance)
            elif reason := self._reason_not_to_ask(node):
                findings.append(reason)
            else:
                asked[node.name] = node, instance

        calls = self._api.calls
        answers = self._api.describe(sorted({each for _, each in asked.values()}), progress)
        changes, silent = [], {}
        for node, instance in asked.values():
            if wanted := answers.labels.get(instance):
                self._supported.add(type_of(node))
                if change := change_for(node, wanted):
                    changes.append(change)
                right = checks.LABELLED.ok(node.name, "the labels match EC2")
                findings.append(change.finding if change else right)
            elif error := answers.unanswered.get(instance):
                findings.append(self._refusal(node, error, something_worked=bool(answers.labels)))
            else:
                silent[node.name] = node, instance
        findings += self._explain_silence(silent)
        findings.sort(key=lambda each: each.subject)
        return LabelPlan(findings, changes, self._api.calls - calls)

    def _reason_not_to_ask(self, node: Node) -> Finding | None:
        region, kind = node.labels.get(REGION, self._region), type_of(node)
        for name, listed in ((region, self._regions), (kind, self._types)):
            if name and listed and name not in listed:
                fix = "Add it to the list, or give no list, to have it checked"
                return checks.NOT_ASKED.unknown(node.name, f"{name} is not in your list", fix)
        if region != self._region:
            message = f"the node is in {region}, and EC2 is being asked in {self._region}"
            return checks.NOT_FOUND.unknown(node.name, message, "Pass the node's --region")
        if self._remembered(region):
            return self._unsupported_region(node)
        if self._remembered(kind) and kind not in self._supported:
            return _unsupported_type(node, kind)
        return None

    def _refusal(self, node: Node, error: Exception, *, something_worked: bool) -> Finding:
        from kubeguides.aws import error_code, explain, is_denied
        from kubeguides.topology.ec2 import is_bad_id, is_throttled

        code = error_code(error)
        if is_bad_id(error):
            return self._not_found(node)
        if is_denied(error):
            fix = "Allow ec2:DescribeInstanceTopology on * for the caller"
            return checks.DENIED.unknown(node.name, f"EC2 denied the call ({code})", fix)
        if is_throttled(error):
            fix = "Run this again with a lower --rate; every caller in the account shares the limit"
            return checks.THROTTLED.unknown(node.name, f"EC2 kept throttling ({code})", fix)
        if code == "UnsupportedOperation":
            self._remember(self._region)
            return self._unsupported_region(node)
        if not something_worked:
            raise KubeguidesError(f"could not ask EC2 for topology: {explain(error)}") from error
        return checks.NO_ANSWER.unknown(node.name, "EC2 stopped answering", explain(error))

    def _explain_silence(self, silent: Mapping[str, tuple[Node, str]]) -> Iterator[Finding]:
        """EC2 says nothing both of a stopped instance and of an unsupported type."""
        try:
            states = self._api.states(sorted({instance for _, instance in silent.values()}))
        except KubeguidesError as error:
            message = "EC2 gave no topology: the instance is stopped, or its type has none"
            yield from (checks.NO_ANSWER.unknown(name, message, str(error)) for name in silent)
            return
        for node, instance in silent.values():
            state, kind = states.get(instance, ("", ""))
            if not state:
                yield self._not_found(node)
            elif state != "running":
                fix = "Run this again once it runs; it may start under other switches"
                if state in ("shutting-down", "terminated"):
                    fix = "Delete the node, if the cloud controller does not"
                yield checks.NOT_RUNNING.warn(node.name, f"the instance is {state}", fix)
            elif kind in self._supported or path_of(node.labels) != ():
                message = f"EC2 gave no topology for this running {kind}; any labels are kept"
                fix = "Run this again in a minute; EC2 can lag behind a launch"
                yield checks.NO_ANSWER.unknown(node.name, message, fix)
            else:
                self._remember(kind)
                yield _unsupported_type(node, kind)

    def _remember(self, name: str) -> None:
        self._unsupported[name] = time.monotonic() + self._ttl.total_seconds()

    def _remembered(self, name: str) -> bool:
        return name in self._unsupported and time.monotonic() < self._unsupported[name]

    def _unsupported_region(self, node: Node) -> Finding:
        message = f"EC2 offers no topology in {self._region} (UnsupportedOperation)"
        fix = "No permission will help. Use a cluster placement group, or a supported region"
        return checks.UNSUPPORTED_REGION.warn(node.name, message, fix)

    def _not_found(self, node: Node) -> Finding:
        message = f"EC2 knows no such instance in this account in {self._region}"
        fix = "Check --profile and --region; if the instance is gone, delete the node"
        return checks.NOT_FOUND.unknown(node.name, message, fix)


def _unsupported_type(node: Node, kind: str) -> Finding:
    fix = "If AWS lists the type as supported, run this again; EC2 can lag behind a launch"
    return checks.UNSUPPORTED_TYPE.ok(node.name, f"EC2 gives no topology for {kind}", fix)


def _names(given: Collection[str]) -> set[str]:
    return {given} if isinstance(given, str) else set(given)
