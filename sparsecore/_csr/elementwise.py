"""Products that keep a pattern and change its values."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._contract.aliases import Array
from .._contract.dtypes import as_int64
from .._contract.errors import ShapeError
from .._contract.indices import check_choice
from .._pattern.index_ops import count_up
from .._pattern.structure import Structure, coordinates, places_in_transpose
from .._primitives import products as _primitives
from .._validate.operands import broadcast, check_same_shape, dims


def as_scalar(value: Any) -> complex | None:
    """Return a Python or NumPy scalar as a Python number, which never widens an array; else None."""
    if isinstance(value, np.generic):
        if isinstance(value, np.complexfloating):
            return complex(value)
        return float(value) if isinstance(value, np.floating | np.integer | np.bool) else None
    if isinstance(value, int):
        return float(value)
    return value if isinstance(value, float | complex) else None


def scaled(values: Array, factor: complex) -> Array:
    """Multiply by a number. As `1 + 0j`, a unit factor would turn a complex infinity into NaN."""
    return values if factor == 1 else -values if factor == -1 else values * factor


def _cells(a: Structure, dense: Array) -> Array:
    """Return the cell under each entry, in the dtype of `dense`: casting it first would copy all of it."""
    context, xp = a.context, a.context.xp
    if context.names.get(dense.dtype) in context.dtypes:
        return context.call(_primitives.gather, dense, a)
    rows, columns = (as_int64(xp, index) for index in coordinates(a))
    leading = [
        xp.reshape(count_up(xp, size, rows), (size, *[1] * (dense.ndim - 2 - axis)))
        for axis, size in enumerate(dense.shape[:-2])
    ]
    return dense[(*leading, rows, columns)]


def _full_operand(op: str, a: Structure, dense: Array) -> Array:
    dense = a.context.operand(op, "dense", dense, a.device)
    check_same_shape(op, a.shape, dense.shape, "dense")
    return dense


def gather(a: Structure, values: Array, dense: Array) -> Array:
    return a.context.promote("gather", _cells(a, _full_operand("gather", a, dense)), default=values.dtype)[0]


def _aligned(op: str, a: Structure, values: Array, factors: Array) -> list[Array]:
    broadcast(op, values.shape[:-1], factors.shape[:-1])
    return a.context.promote(op, values, factors)


def mul_dense(a: Structure, values: Array, dense: Array) -> Array:
    values, factors = _aligned("mul_dense", a, values, _cells(a, _full_operand("mul_dense", a, dense)))
    return values * factors


def with_factors(op: str, a: Structure, values: Array, other: Any) -> list[Array]:
    """Return the values and, for each, the element of a scalar or of a dense array broadcast to A's shape."""
    context = a.context
    if (number := as_scalar(other)) is not None:
        return [*context.promote(op, values, complex_=isinstance(number, complex)), number]
    dense = context.operand(op, "a factor that is not a number", other, a.device)
    rows, columns = (1, 1, *dense.shape)[-2:]
    if dense.ndim > values.ndim + 1 or rows not in (1, a.shape[0]) or columns not in (1, a.shape[1]):
        hint = " To scale the rows, pass v[:, None]." if dense.shape == (a.shape[0],) else ""
        raise ShapeError(
            f"{op}: A is {dims((*values.shape[:-1], *a.shape))}, and shape {tuple(dense.shape)} does not "
            f"broadcast to that.{hint}"
        )
    if rows != 1 and columns != 1:
        return _aligned(op, a, values, _cells(a, dense))
    values, line = _aligned(op, a, values, context.xp.reshape(dense, (*dense.shape[:-2], rows * columns)))
    if rows == columns:
        return [values, line]
    return [values, context.call(_primitives.spread, line, a, 1 if rows == 1 else 0)]


def mul_nnz(op: str, a: Structure, values: Array, factors: Array, layout: str | None) -> Array:
    check_choice(op, "layout", layout, (None, "csr", "coo", "csc"))
    factors = a.context.operand(op, "v", factors, a.device)
    if factors.ndim == 0 or factors.shape[-1] != a.nnz:
        raise ShapeError(f"{op}: A has {a.nnz} entries, so v needs shape (..., {a.nnz}); got {tuple(factors.shape)}.")
    values, factors = _aligned(op, a, values, factors)
    if layout == "csc":
        factors = a.context.call(_primitives.take, factors, a.cached(places_in_transpose))
    return values * factors
