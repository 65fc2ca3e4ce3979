"""Plan what a cluster lacks for Karpenter, and make it. A plan only ever adds."""

from kubeguides.karpenter.plan.carry_out import apply_plan
from kubeguides.karpenter.plan.making import PLANNED, make_plan
from kubeguides.karpenter.plan.model import Change, Choices, Plan

__all__ = ["PLANNED", "Change", "Choices", "Plan", "apply_plan", "make_plan"]
