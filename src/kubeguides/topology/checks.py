"""Every kind of finding that the topology commands report."""

from kubeguides.findings import Check

LABELLED = Check("topology.labelled", "The node's labels match EC2")
MISSING = Check("topology.missing", "The node lacks topology labels that EC2 has for it")
STALE = Check("topology.stale", "The node's topology labels differ from EC2's answer")
DENIED = Check("topology.denied", "The caller may not ask EC2 for instance topology")
THROTTLED = Check("topology.throttled", "EC2 kept refusing calls as too frequent")
UNSUPPORTED_REGION = Check("topology.unsupported-region", "The region has no topology API")
UNSUPPORTED_TYPE = Check("topology.unsupported-type", "EC2 gives no topology for the instance type")
NOT_RUNNING = Check("topology.not-running", "The instance is not running")
NOT_FOUND = Check("topology.not-found", "The instance is not in this account and region")
NO_ANSWER = Check("topology.no-answer", "EC2 gave no topology, and the cause is not known")
LEFT_ALONE = Check("topology.left-alone", "The node is not an EC2 instance of your account")
NOT_ASKED = Check("topology.not-asked", "The type or region is not in your list", required=False)
PATCH_FAILED = Check("topology.patch-failed", "The API server refused the new labels")
CONFLICT = Check("topology.conflict", "A switch is seen under two parents or at two layers")
INCOMPLETE = Check("topology.incomplete", "A node has some layer labels and lacks others")
DOES_NOT_FIT = Check("topology.does-not-fit", "The labelled nodes have no room for the whole job")
NO_PODS = Check("topology.no-pods", "The dump holds no pods, so every node counts as empty")
UNCHECKED_RULE = Check("topology.unchecked-rule", "The pods have a rule that placement ignores")
FLAVOR_OVERLAP = Check("topology.flavor-overlap", "No label selects just the nodes of one depth")
