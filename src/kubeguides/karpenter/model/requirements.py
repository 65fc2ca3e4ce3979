"""The requirements, in the order in which to meet them."""

REQUIREMENTS = {
    "cluster": "An EKS cluster that this release of Karpenter supports",
    "subnets": "Subnets that Karpenter can find, with a way out",
    "security-groups": "Security groups that Karpenter can find",
    "node-role": "A role for the nodes",
    "controller-role": "A role that the controller can assume",
    "permissions": "The controller's permissions",
    "queue": "The interruption queue",
    "rules": "EventBridge rules that feed the queue",
    "spot-role": "The Spot service-linked role",
    "node-access": "An access entry or aws-auth mapping for the node role",
    "crds": "The CRDs",
    "controller": "The controller, and somewhere for it to run",
    "node-pool": "A NodePool and an EC2NodeClass",
}
