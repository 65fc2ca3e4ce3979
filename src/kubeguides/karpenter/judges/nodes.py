"""The node role, its way into the cluster, and the Spot role."""

from kubeguides.karpenter import checks
from kubeguides.karpenter.discovery import nodes
from kubeguides.karpenter.discovery.reading import each
from kubeguides.karpenter.discovery.setup import Setup
from kubeguides.karpenter.judges.common import Findings, absent, apply, refusal
from kubeguides.karpenter.model.roles import SPOT_ROLE


def role(setup: Setup) -> Findings:
    check = checks.NODE_ROLE
    found = nodes.node_roles(setup)
    for node_class in setup.node_classes:
        if not node_class.planned and not nodes.role_name(setup, node_class):
            yield check.fail(
                f"EC2NodeClass {node_class.name}",
                f"the instance profile {node_class.spec.instance_profile!r} is missing or empty",
                "Create it with the node role in it, and give its name, not its ARN",
            )
    for node in found:
        if node.name.startswith("arn:"):
            yield check.fail(
                node.name, "spec.role takes a name, not an ARN", "Give the role's name"
            )
        elif not node.role:
            message = f"there is no role {node.name}"
            yield absent(setup, check, "node role", message, apply(setup, "node-role"))
        elif (trust := nodes.trusts_ec2(setup, node.role)).allowed:
            yield check.ok(node.name, "EC2 may assume it")
        else:
            yield refusal(
                check, trust, node.name, "EC2 may not assume it", apply(setup, "node-role")
            )


def policies(setup: Setup) -> Findings:
    check = checks.NODE_POLICIES
    found = [node for node in nodes.node_roles(setup) if node.role]
    for node, gaps in zip(found, each(lambda n: nodes.policy_gaps(setup, n), found), strict=True):
        for policy, decision in gaps.items():
            fix = "Lift that limit" if decision.verdict == "denied" else apply(setup, "node-role")
            yield refusal(check, decision, node.name, f"needs {policy.name}", fix)
        if not gaps:
            yield check.ok(node.name, "has the policies that nodes need")


def access(setup: Setup) -> Findings:
    check, mode = checks.NODE_ACCESS, setup.authentication_mode
    for node in nodes.node_roles(setup):
        found = nodes.access(setup, node)
        if found.state == "ok":
            yield check.ok(node.name, f"its nodes may join, by {found.via}")
        elif found.state == "wrong":
            fix = "Correct that item of mapRoles"
            if found.via == "access entry":
                fix = f"Delete the entry, then: {apply(setup, 'node-access')}"
            yield check.fail(node.name, found.problem, fix)
        else:
            lacking = {"API": "access entry", "CONFIG_MAP": "aws-auth mapping"}
            message = (
                found.problem or f"has no {lacking.get(mode, 'access entry or aws-auth mapping')}"
            )
            if mode == "API":
                message += " (in API mode, aws-auth is ignored)"
            yield absent(setup, check, node.name, message, apply(setup, "node-access"))


def spot_role(setup: Setup) -> Findings:
    check = checks.SPOT_ROLE
    if nodes.has_spot_role(setup):
        yield check.ok("Spot role", f"{SPOT_ROLE} exists")
        return
    if setup.node_pools and not any(pool.allows("spot") for pool in setup.node_pools):
        yield check.ok("Spot role", "not needed, as no NodePool allows Spot")
    else:
        yield absent(
            setup, check, "Spot role", f"there is no {SPOT_ROLE}", apply(setup, "spot-role")
        )
