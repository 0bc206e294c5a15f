"""`var` and `std`, from each cell's distance to the mean. The mean of the squares would cancel if the mean is large."""

from __future__ import annotations

import math
from typing import Any

from ..._contract.aliases import Array, DType
from ..._contract.errors import DTypeError, ShapeError
from ..._pattern.pattern import Pattern
from ..._pattern.plans import column_counts, row_counts
from ..._primitives.casts import widened
from ..._validate.values import as_scalar
from ..arithmetic.elementwise import astype
from ..axes import Axes, Axis, parse_axes
from ..reordering import without_duplicates
from . import groups


def _absent_cells(a: Pattern, values: Array, axes: Axes, dtype: DType) -> Any:
    """Return how many each group has. They are counted in integers, as the few of a long line must not round away."""
    matrices = float(math.prod([values.shape[axis] for axis in axes.leading]))
    if len(axes.matrix) == 1:
        stored = a.cached(row_counts if axes.matrix == (-1,) else column_counts)
        return matrices * a.context.xp.astype(a.shape[axes.matrix[0]] - stored, dtype)
    return matrices * (a.shape[0] * a.shape[1] - a.nnz) if axes.matrix else 0.0


def spread_of(
    op: str, a: Pattern, values: Array, axis: Axis, ddof: Any, keepdims: bool, dtype: DType, out: Any
) -> Array:
    """`op` is "var" or "std"."""
    context, xp = a.context, a.context.xp
    axes = parse_axes(op, a, values, axis, keepdims, out)
    if not isinstance(lost := as_scalar(ddof), float):
        raise DTypeError(f"{op}: ddof must be a real number; got {ddof!r}.")
    if not axes.cells > lost:
        raise ShapeError(f"{op}: each result has {axes.cells} cells, which must be more than ddof={ddof}.")
    a, values = without_duplicates(
        a, values if dtype is None else astype(a, values, context.resolve_dtype(op, dtype), op)[1]
    )
    wide, cells = widened(context, values), float(axes.cells)

    real, wide_real = xp.abs(values[..., :0]).dtype, xp.abs(wide[..., :0]).dtype
    absent_cells = _absent_cells(a, values, axes, wide_real)
    means = groups.by_group("sum", a, wide, axes) / cells
    # The distances to a rounded mean add up to what it lacks.
    lack = groups.by_group("sum", a, wide - groups.by_entry(a, means, axes), axes) - means * absent_cells
    means = means + lack / cells
    stored = groups.by_group("sum", a, groups.squares(a, wide - groups.by_entry(a, means, axes)), axes)
    # The count goes inside the square, which for a huge mean would be infinity times no cells.
    absent = groups.squares(a, means * absent_cells**0.5)
    variances = (stored + absent) / (cells - lost)
    result = variances if op == "var" else groups.power(a, variances, 0.5)
    return axes.shaped(a, groups.as_result(a, xp.astype(result, real, copy=False), axes))
