"""The checks. Importing this package registers them all."""

from . import chains, frontend, gradients, handles, hooks, kernels, patterns, refusals, scale
from .catalogue import CHECKS, Check

__all__ = [
    "CHECKS",
    "Check",
    "chains",
    "frontend",
    "gradients",
    "handles",
    "hooks",
    "kernels",
    "patterns",
    "refusals",
    "scale",
]
