"""The checks. Importing this package registers them all."""

from . import (
    aggregation,
    batches,
    chains,
    frontend,
    gradients,
    handles,
    hooks,
    kernels,
    patterns,
    refusals,
    scale,
    structured,
)
from .catalogue import CHECKS, Check

__all__ = [
    "CHECKS",
    "Check",
    "aggregation",
    "batches",
    "chains",
    "frontend",
    "gradients",
    "handles",
    "hooks",
    "kernels",
    "patterns",
    "refusals",
    "scale",
    "structured",
]
