"""The largest and smallest cells of the dense matrix, and where they are. An absent cell is a zero."""

from __future__ import annotations

from typing import Any

from ..._contract.aliases import Array
from ..._contract.errors import ShapeError
from ..._pattern.pattern import Parts, Pattern
from ..._pattern.plans import coordinates, index_arrays, row_counts
from ..._primitives.dense import scatter_add
from ..._primitives.extremes import extreme_entries
from ..axes import Axes, Axis, parse_axes
from ..constants import constant_integer
from ..reordering import coalesce, transpose
from .reductions import as_one_column, reduce
from .totals import counting_dtype


def _checked(op: str, a: Pattern, values: Array, axes: Axes) -> Parts:
    """Return the matrix canonical, and turned so that a single line runs along a row."""
    a.context.require_real(op, values)
    if axes.cells == 0:
        raise ShapeError(f"{op}: there is no cell to choose, as A has shape {(*values.shape[:-1], *a.shape)}.")
    a, values = coalesce(a, values)
    return transpose(a, values) if axes.matrix == (-2,) else (a, values)


def _loses_to_zero(stored: Array, how: str) -> Array:
    return stored < 0 if how == "max" else stored > 0


def _is_seen_to_beat_zero(a: Pattern, stored: Array, how: str) -> bool:
    """For one number that may be looked at, that settles the matter without the absent cells."""
    return stored.ndim == 0 and a.context.reads_freely(stored) and bool(stored > 0 if how == "max" else stored < 0)


def _has_gap(a: Pattern) -> Array:
    return row_counts(a) < a.shape[1]


def _of_rows(a: Pattern, values: Array, how: str) -> Array:
    xp, stored = a.context.xp, reduce(a, values, how, -1)
    return xp.where(_loses_to_zero(stored, how) & a.cached(_has_gap), xp.zeros_like(stored), stored)


def _of_matrices(a: Pattern, values: Array, how: str) -> Array:
    xp = a.context.xp
    if a.nnz == 0:
        return xp.sum(values, axis=-1, dtype=values.dtype)
    stored = getattr(xp, how)(values, axis=-1)
    if a.nnz == a.shape[0] * a.shape[1] or _is_seen_to_beat_zero(a, stored, how):
        return stored
    return xp.where(_loses_to_zero(stored, how), xp.zeros_like(stored), stored)


def extreme_over(op: str, how: str, a: Pattern, values: Array, axes: Axes) -> Array:
    """`how` is "min" or "max". The result lacks the axes that `keepdims` keeps."""
    a, values = _checked(op, a, values, axes)
    if axes.leading:
        values = getattr(a.context.xp, how)(values, axis=axes.leading)
    if not axes.matrix:
        return a.context.call(scatter_add, values, a)
    result = (_of_rows if len(axes.matrix) == 1 else _of_matrices)(a, values, how)
    # NumPy's reductions give a scalar, and its `where` an array without axes.
    return result if result.ndim else result[()]


def extreme(how: str, a: Pattern, values: Array, axis: Axis, out: Any, keepdims: bool) -> Array:
    axes = parse_axes(how, a, values, axis, keepdims, out)
    return axes.shaped(a, extreme_over(how, how, a, values, axes))


def _first_gaps(a: Pattern) -> Array:
    """Return each row's first absent column: the number of its entries that lie side by side from column 0."""
    xp, indptr = a.context.xp, a.cached(index_arrays)[0]
    rows, columns = coordinates(a)
    in_run = a.index.wide(columns) == a.index.count_up(a.nnz, rows) - a.index.wide(xp.take(indptr, rows))
    return a.index.lengths(xp.take(a.index.offsets(in_run), indptr))


def _place_in_rows(a: Pattern, values: Array, how: str) -> Array:
    context, xp = a.context, a.context.xp
    gaps = a.cached(_first_gaps)
    if a.nnz == 0:
        return xp.zeros((*values.shape[:-1], a.shape[0]), dtype=xp.int64, device=a.device)
    won = context.call(extreme_entries, *as_one_column(a, values), how == "max")[..., 0]
    entries = xp.where(won < 0, xp.zeros_like(won), won)
    stored = xp.take_along_axis(values, entries, axis=-1)
    columns = a.index.wide(xp.reshape(xp.take(a.cached(index_arrays)[1], xp.reshape(entries, (-1,))), won.shape))
    zero_wins = (won < 0) | _loses_to_zero(stored, how) | ((stored == 0) & (gaps < columns))
    return xp.where(zero_wins & (gaps < a.shape[1]), gaps, columns)


def _cell_of(a: Pattern, entry: int) -> Array:
    """Return an entry's place in the flattened dense matrix."""
    xp, (indptr, indices) = a.context.xp, a.cached(index_arrays)
    row = int(xp.searchsorted(indptr, xp.asarray([entry], dtype=indptr.dtype, device=a.device), side="right")[0]) - 1
    return xp.asarray([row * a.shape[1] + int(indices[entry])], dtype=xp.int64, device=a.device)[0]


def _place_in_all(a: Pattern, values: Array, how: str) -> Array:
    xp = a.context.xp
    if a.nnz and values.ndim == 1 and a.context.reads_freely(values):
        entry = getattr(xp, f"arg{how}")(values)
        if _is_seen_to_beat_zero(a, values[int(entry)], how):
            return _cell_of(a, int(entry))
    # The first row that holds the extreme holds its first cell.
    row = getattr(xp, f"arg{how}")(xp.reshape(_of_rows(a, values, how), (-1,)))
    columns = xp.reshape(_place_in_rows(a, values, how), (-1,))
    return a.index.wide(row) * a.shape[1] + xp.take(columns, xp.reshape(row, (1,)))[0]


def place(how: str, a: Pattern, values: Array, axis: int | None, out: Any, keepdims: bool) -> Array:
    op, context, xp = f"arg{how}", a.context, a.context.xp
    axes = parse_axes(op, a, values, axis if axis is None else constant_integer(op, "axis", axis), keepdims, out)
    a, values = _checked(op, a, values, axes)
    if axis is None:
        a.index.require_countable(op, axes.cells - 1)
        return axes.shaped(a, _place_in_all(a, values, how))
    if axes.matrix:
        return axes.shaped(a, _place_in_rows(a, values, how))
    # All matrices tie in an absent cell, so the first wins it.
    winners = xp.astype(getattr(xp, op)(values, axis=axes.leading[0]), counting_dtype(op, a, axes.cells))
    return axes.shaped(a, xp.astype(context.call(scatter_add, winners, a), xp.int64))
