"""SciPy's own compressed matrices, whose products with dense arrays run on sparsecore's kernels."""

from .._contract.public_names import adopt as _adopt
from ._classes import accelerate, plain

__all__ = ["accelerate", "plain"]

_adopt(__name__, [accelerate, plain], [])
