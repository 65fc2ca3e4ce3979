"""A plan as a script, Terraform or CloudFormation, and the values and manifests that fit it."""

from kubeguides.karpenter.export.files import Export, Format, export_plan

__all__ = ["Export", "Format", "export_plan"]
