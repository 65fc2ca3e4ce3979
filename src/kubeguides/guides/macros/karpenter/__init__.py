"""The Karpenter pages' tabs, tables and figure, from the data that the check and the plan use."""

from kubeguides.guides.macros.karpenter.figure import dependencies
from kubeguides.guides.macros.karpenter.recipes import aws_auth_item, helm, tabs
from kubeguides.guides.macros.karpenter.tables import (
    crd_table,
    event_table,
    node_policy_table,
    permission_table,
)
from kubeguides.guides.macros.karpenter.versions import (
    endpoint_table,
    kubernetes_table,
    reader_policy,
    reader_role,
    release_table,
)

__all__ = [
    "aws_auth_item",
    "crd_table",
    "dependencies",
    "endpoint_table",
    "event_table",
    "helm",
    "kubernetes_table",
    "node_policy_table",
    "permission_table",
    "reader_policy",
    "reader_role",
    "release_table",
    "tabs",
]
