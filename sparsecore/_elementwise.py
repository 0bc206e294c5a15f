"""Products that keep a pattern and change its values."""

from __future__ import annotations

from typing import Any

import numpy as np

from . import _primitives
from ._dtypes import as_int64
from ._entries import count_up
from ._errors import ShapeError
from ._operand_checks import broadcast, check_same_shape
from ._structure import Structure, coordinates
from ._typing import Array, Namespace


def as_scalar(value: Any) -> complex | None:
    """Return a Python or NumPy scalar as a Python number, which never widens an array; else None."""
    if isinstance(value, np.generic):
        if isinstance(value, np.complexfloating):
            return complex(value)
        return float(value) if isinstance(value, np.floating | np.integer | np.bool) else None
    if isinstance(value, int):
        return float(value)
    return value if isinstance(value, float | complex) else None


def scaled(xp: Namespace, values: Array, factor: complex) -> Array:
    """Multiply by a number. As `1 + 0j`, a unit factor would turn a complex infinity into NaN."""
    return values if factor == 1 else -values if factor == -1 else values * factor


def scale(op: str, a: Structure, values: Array, factor: Array) -> Array:
    """Multiply values by a 0-D array."""
    factor = a.context.operand(op, "a coefficient that is not a number", factor, a.device)
    if factor.ndim != 0:
        raise ShapeError(f"{op}: a coefficient must be a number or a 0-D array; got shape {tuple(factor.shape)}.")
    values, factor = a.context.promote(op, values, factor)
    return values * factor


def _cells(op: str, a: Structure, dense: Array) -> Array:
    """Return the cell under each entry, in the dtype of `dense`: casting it first would copy all of it."""
    context, xp = a.context, a.context.xp
    dense = context.operand(op, "dense", dense, a.device)
    check_same_shape(op, a.shape, dense.shape, "dense")
    if context.names.get(dense.dtype) in context.dtypes:
        return context.call(_primitives.gather, dense, a)
    rows, columns = (as_int64(xp, index) for index in coordinates(a))
    leading = [
        count_up(xp, size, rows)[(slice(None), *[None] * (dense.ndim - 2 - axis))]
        for axis, size in enumerate(dense.shape[:-2])
    ]
    return dense[(*leading, rows, columns)]


def gather(a: Structure, values: Array, dense: Array) -> Array:
    return a.context.promote("gather", _cells("gather", a, dense), default=values.dtype)[0]


def mul_dense(a: Structure, values: Array, dense: Array) -> Array:
    factors = _cells("mul_dense", a, dense)
    broadcast("mul_dense", values.shape[:-1], factors.shape[:-1])
    values, factors = a.context.promote("mul_dense", values, factors)
    return values * factors
