"""The rights that the check itself needs. All of them only read."""

from kubeguides.karpenter.model.permissions import Json, document

# fmt: off
READ_ACTIONS = {
    "ec2": ("DescribeRouteTables", "DescribeSecurityGroups", "DescribeSubnets",
            "DescribeVpcEndpoints", "GetEbsDefaultKmsKeyId", "GetEbsEncryptionByDefault"),
    "eks": ("DescribeAccessEntry", "DescribeAddon", "DescribeCluster", "DescribeFargateProfile",
            "DescribePodIdentityAssociation", "ListAccessEntries", "ListFargateProfiles",
            "ListPodIdentityAssociations"),
    "events": ("DescribeRule", "ListRuleNamesByTarget", "ListTargetsByRule"),
    "iam": ("GetInstanceProfile", "GetOpenIDConnectProvider", "GetPolicy", "GetPolicyVersion",
            "GetRole", "GetRolePolicy", "ListAttachedRolePolicies", "ListRolePolicies",
            "ListRoles"),
    "kms": ("DescribeKey", "GetKeyPolicy"),
    "sqs": ("GetQueueAttributes", "GetQueueUrl"),
}
# fmt: on


def read_policy() -> Json:
    """The IAM policy for whoever runs the check, in any partition."""
    actions = [f"{service}:{name}" for service, names in READ_ACTIONS.items() for name in names]
    return document(
        {"Sid": "Read", "Effect": "Allow", "Action": actions, "Resource": "*"},
        {
            "Sid": "ReadPublicImageParameters",
            "Effect": "Allow",
            "Action": "ssm:GetParameter",
            "Resource": "arn:*:ssm:*::parameter/aws/service/*",
        },
    )


def read_role() -> Json:
    """The ClusterRole for whoever runs the check."""

    def rule(group: str, *resources: str, verbs: tuple[str, ...] = ("get", "list")) -> Json:
        return {"apiGroups": [group], "resources": list(resources), "verbs": list(verbs)}

    return {
        "apiVersion": "rbac.authorization.k8s.io/v1",
        "kind": "ClusterRole",
        "metadata": {"name": "karpenter-check"},
        "rules": [
            rule("", "nodes", "pods", "serviceaccounts"),
            rule("", "configmaps", verbs=("get",))
            | {"resourceNames": ["aws-auth", "kube-root-ca.crt"]},
            rule("apps", "daemonsets", "deployments"),
            rule("apiextensions.k8s.io", "customresourcedefinitions", verbs=("get",)),
            rule("karpenter.sh", "nodepools"),
            rule("karpenter.k8s.aws", "ec2nodeclasses"),
        ],
    }
