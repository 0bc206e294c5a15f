"""Vector and matrix norms, as `numpy.linalg.norm` has them for the dense matrix."""

from __future__ import annotations

import math

import numpy as np

from ..._contract.aliases import Array
from ..._contract.dtypes import DTYPES
from ..._contract.errors import OptionError, ShapeError, UnsupportedError
from ..._pattern.pattern import Pattern
from ..._pattern.plans import column_counts, on_used_columns, row_counts
from ..._primitives.casts import widened
from ..._validate.values import as_scalar
from ..axes import Axes, Axis, parse_axes
from ..reordering import coalesce
from . import groups
from .extrema import extreme_over
from .totals import summed

_EXTREMES = {math.inf: "max", -math.inf: "min"}


def _sums_of_powers(a: Pattern, values: Array, p: float, axes: Axes) -> Array:
    xp = a.context.xp
    if p != 2:
        return summed(a, groups.power(a, xp.abs(values), p), axes)
    if len(axes.matrix) == 2 and values.ndim == 1 and values.dtype == xp.float64:
        # One pass with no temporary. In single precision, a dot product drifts where `sum` does not.
        return values @ values
    return summed(a, groups.squares(a, values), axes)


def _are_in_range(a: Pattern, sums: Array, axes: Axes) -> bool:
    """Tell whether no power has overflowed, and none that matters has underflowed."""
    kind = DTYPES[a.context.names[sums.dtype]]
    is_safe = (sums > kind.tiny / kind.epsilon**2) & (sums < math.inf)
    if len(axes.matrix) == 1:
        is_safe |= a.cached(row_counts if axes.matrix == (-1,) else column_counts) == 0
    return bool(a.context.xp.all(is_safe) if sums.ndim else is_safe)


def _p_norms(a: Pattern, values: Array, p: float, axes: Axes) -> Array:
    """For `p > 1`, where a power leaves the dtype's range before the norm does."""
    context, xp = a.context, a.context.xp
    if 0 in values.shape or context.reads_freely(values):
        with np.errstate(over="ignore", under="ignore"):
            sums = _sums_of_powers(a, values, p, axes)
        if 0 in values.shape or _are_in_range(a, sums, axes):
            return groups.power(a, sums, 1 / p)
    sizes = groups.by_group("max", a, context.constant(xp.abs(values)), axes)
    # A compiler may multiply by the reciprocal, so that must be a normal number too.
    tiny = xp.full_like(sizes, DTYPES[context.names[sizes.dtype]].tiny)
    scales = xp.where(xp.isfinite(sizes), xp.minimum(xp.maximum(sizes, tiny), 1 / tiny), xp.ones_like(sizes))
    sums = _sums_of_powers(a, values / groups.by_entry(a, scales, axes), p, axes)
    return groups.power(a, sums, 1 / p) * groups.as_result(a, scales, axes)


def _of_vectors(a: Pattern, values: Array, order: object, axes: Axes) -> Array:
    xp, p = a.context.xp, 2.0 if order is None else as_scalar(order)
    if not isinstance(p, float) or not (p >= 0 or p in _EXTREMES):
        raise OptionError(f"norm: along one axis, ord must be None, inf, -inf or a number from 0 up; got {order!r}.")
    if 1 < p < math.inf:
        return _p_norms(a, values, p, axes)
    sizes = xp.abs(values)
    if p in _EXTREMES:
        return extreme_over("norm", _EXTREMES[p], a, sizes, axes)
    if p == 0:
        return summed(a, xp.astype(sizes != 0, sizes.dtype), axes)
    return summed(a, sizes, axes) if p == 1 else groups.power(a, _sums_of_powers(a, sizes, p, axes), 1 / p)


def _of_matrices(a: Pattern, values: Array, order: object, axes: Axes) -> Array:
    xp, p = a.context.xp, as_scalar(order)
    if order is None or (isinstance(order, str) and order == "fro"):
        return _p_norms(a, values, 2, axes)
    if p in (2, -2) or (isinstance(order, str) and order == "nuc"):
        raise UnsupportedError(
            f"norm: ord={order!r} needs singular values. For the largest, use sparsecore.linalg.truncated_svd(A, 1)."
        )
    if not isinstance(p, float) or abs(p) not in (1, math.inf):
        raise OptionError(f"norm: for a matrix, ord must be None, 'fro', 1, -1, inf or -inf; got {order!r}.")
    if len(axes.matrix) != 2:
        raise UnsupportedError(f"norm: ord={order!r} is for the last two axes; got one that is a leading axis.")
    if axes.cells == 0:
        raise ShapeError(f"norm: ord={order!r} has no line to choose, as the matrix has shape {a.shape}.")
    along = axes.matrix[0 if abs(p) == 1 else 1]
    used = on_used_columns(a) if along == -2 else a
    sums = summed(used, xp.abs(values), axes._replace(matrix=(along,)))
    if used is not a:
        # One zero stands for all the empty columns.
        sums = xp.concat([sums, xp.zeros((*sums.shape[:-1], 1), dtype=sums.dtype, device=a.device)], axis=-1)
    return xp.max(sums, axis=-1) if p > 0 else xp.min(sums, axis=-1)


def norm(a: Pattern, values: Array, order: object, axis: Axis, keepdims: bool) -> Array:
    context = a.context
    axes = parse_axes("norm", a, values, (-2, -1) if axis is None and order is not None else axis, keepdims)
    count = len(axes.leading) + len(axes.matrix)
    if axis is not None and count not in (1, 2):
        raise ShapeError(f"norm: axis must name one axis, or two; got {axis}.")
    a, values = coalesce(a, values)
    wide = widened(context, values)
    result = (_of_vectors if count == 1 else _of_matrices)(a, wide, order, axes)
    return axes.shaped(a, result if wide is values else context.xp.astype(result, values.dtype))
