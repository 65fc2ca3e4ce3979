"""Check, create and export what Karpenter needs on an existing EKS cluster."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from kubeguides.karpenter.checking import check
    from kubeguides.karpenter.discovery.reading import Unseen
    from kubeguides.karpenter.discovery.setup import Setup, discover
    from kubeguides.karpenter.export import export_plan
    from kubeguides.karpenter.model.reader import read_policy, read_role
    from kubeguides.karpenter.model.requirements import REQUIREMENTS
    from kubeguides.karpenter.plan import Change, Choices, Plan, apply_plan, make_plan

__all__ = [
    "REQUIREMENTS",
    "Change",
    "Choices",
    "Plan",
    "Setup",
    "Unseen",
    "apply_plan",
    "check",
    "discover",
    "export_plan",
    "make_plan",
    "read_policy",
    "read_role",
]

_MODULES = ("model.requirements", "model.reader", "discovery.setup", "checking", "plan", "export")


def __getattr__(name: str) -> object:
    """Import on first use, so that a program which only checks does not load the exporters."""
    for module in _MODULES if name in __all__ else ():
        if found := getattr(import_module(f"{__name__}.{module}"), name, None):
            return found
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
