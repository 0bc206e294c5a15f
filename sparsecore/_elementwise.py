"""Products that keep a pattern and change its values."""

from __future__ import annotations

from typing import Any

import numpy as np

from . import _primitives
from ._errors import ShapeError
from ._operand_checks import broadcast, check_same_shape
from ._structure import Structure
from ._typing import Array


def as_scalar(value: Any) -> complex | None:
    """Return a Python or NumPy scalar as a Python number, which never widens an array; else None."""
    if isinstance(value, np.generic):
        if isinstance(value, np.complexfloating):
            return complex(value)
        return float(value) if isinstance(value, np.floating | np.integer | np.bool) else None
    if isinstance(value, int):
        return float(value)
    return value if isinstance(value, float | complex) else None


def scale(op: str, a: Structure, values: Array, factor: Array) -> Array:
    """Multiply values by a 0-D array."""
    factor = a.context.operand(op, "a coefficient that is not a number", factor, a.device)
    if factor.ndim != 0:
        raise ShapeError(f"{op}: a coefficient must be a number or a 0-D array; got shape {tuple(factor.shape)}.")
    values, factor = a.context.promote(op, values, factor)
    return values * factor


def gather(op: str, a: Structure, values: Array, dense: Array) -> Array:
    context = a.context
    dense = context.operand(op, "dense", dense, a.device)
    check_same_shape(op, a.shape, dense.shape, "dense")
    (dense,) = context.promote(op, dense, default=values.dtype)
    return context.call(_primitives.gather, dense, a)


def mul_dense(a: Structure, values: Array, dense: Array) -> Array:
    factors = gather("mul_dense", a, values, dense)
    broadcast("mul_dense", values.shape[:-1], factors.shape[:-1])
    values, factors = a.context.promote("mul_dense", values, factors)
    return values * factors
