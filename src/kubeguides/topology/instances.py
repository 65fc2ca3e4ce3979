"""Tell which nodes are EC2 instances that your account can ask about."""

import re

from kubeguides.findings import Finding
from kubeguides.kube import Node
from kubeguides.topology import checks

_EC2 = re.compile(r"(?:aws://[^/]*/(?:[^/]*/)*)?(i-\w+)")
_OTHERS = {
    r"eks-hybrid:": "a hybrid node runs outside EC2",
    r"aws:.*/fargate-[^/]*$": "a Fargate node has no instance to ask about",
    r"aws:.*/sagemaker/": "HyperPod labels its own nodes, and your account cannot see them",
}


def instance_of(node: Node) -> str | Finding:
    """The node's instance id, or the finding that says why it has none."""
    provider = node.spec.provider_id
    if not provider:
        return checks.NO_ANSWER.unknown(
            node.name,
            "the node has no spec.providerID",
            "Wait until the cloud controller has initialised the node, then run this again",
        )
    for pattern, reason in _OTHERS.items():
        if re.match(pattern, provider):
            return checks.LEFT_ALONE.ok(node.name, f"left alone: {reason}")
    if found := _EC2.fullmatch(provider):
        return found[1]
    return checks.LEFT_ALONE.ok(node.name, "left alone: its providerID names no EC2 instance")
