"""Masks: matrices of booleans. No kernel sees one. It is cast to ones on the way in, and back on the way out.

The functions here take a tensor's values as they are stored, and leave numbers alone.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._contract.aliases import Array, DType
from .._contract.dtypes import default_float
from .._contract.errors import DTypeError
from .._dispatch.context import Context
from .._pattern.pattern import Parts, Pattern
from .._validate.arrays import from_pandas
from .reordering import without_duplicates


def is_mask(a: Pattern, values: Array) -> bool:
    return bool(values.dtype == a.context.boolean)


def as_booleans(context: Context, numbers: Array) -> Array:
    xp = context.xp
    marks = xp.astype(xp.abs(numbers) if context.is_complex(numbers) else numbers, xp.bool)
    # NumPy's own indexing and reductions give a scalar, and not an array without axes.
    return marks if marks.ndim else marks[()]


def as_ones(a: Pattern, values: Array, dtype: DType = None) -> Parts:
    """Cast each entry of a mask on its own, by default to the default float."""
    if not is_mask(a, values):
        return a, values
    xp = a.context.xp
    return a, xp.astype(values, default_float(xp) if dtype is None else dtype)


def as_numbers(a: Pattern, values: Array, dtype: DType = None) -> Parts:
    """Return a mask as the matrix of ones, with one entry for each cell."""
    if not is_mask(a, values):
        return a, values
    cells, counts = without_duplicates(*as_ones(a, values, dtype))
    return cells, counts if cells is a else a.context.xp.astype(as_booleans(a.context, counts), counts.dtype)


def dtype_beside(context: Context, *operands: Any) -> DType:
    """Return the dtype that a mask takes beside these operands, so that it widens none. None if none has a say."""
    dtypes = [getattr(from_pandas(operand), "dtype", None) for operand in operands if not np.isscalar(operand)]
    return next((dtype for dtype in dtypes if context.names.get(dtype) in context.backend.dtypes), None)


def is_boolean(context: Context, operand: Any) -> bool:
    """Tell whether a number or a dense array is."""
    dtype = getattr(from_pandas(operand), "dtype", None)
    return isinstance(operand, bool) or (dtype.kind == "b" if isinstance(dtype, np.dtype) else dtype == context.boolean)


def _as_mask(context: Context, result: Any) -> Any:
    return (result[0], as_booleans(context, result[1])) if isinstance(result, tuple) else as_booleans(context, result)


def logically(function: Callable[..., Any], a: Pattern, values: Array, *args: Any) -> Any:
    """Return `function(a, values, *args)`, which gives parts or an array. For a mask, those are booleans too."""
    if not is_mask(a, values):
        return function(a, values, *args)
    return _as_mask(a.context, function(*as_ones(a, values, a.context.xp.float32), *args))


def with_dense(function: Callable[[Pattern, Array], Any], a: Pattern, values: Array, dense: Any) -> Any:
    """Return `function(a, values)`, which multiplies by `dense`. That is logical if both are booleans."""
    if not is_mask(a, values):
        return function(a, values)
    if is_boolean(a.context, dense):
        return logically(function, a, values)
    return function(*as_numbers(a, values, dtype_beside(a.context, dense)))


def in_numbers(operands: Sequence[Parts]) -> list[Parts]:
    """Return sparse operands with each mask among them in the precision of the others."""
    if not any([is_mask(*operand) for operand in operands]):  # noqa: C419  torch.compile cannot trace a generator.
        return list(operands)
    return [as_numbers(a, values, dtype_beside(a.context, *[own for _, own in operands])) for a, values in operands]


def combined(function: Callable[..., Parts], *operands: Parts) -> Parts:
    """Return `function` of the parts of all the operands. It is a mask if they all are."""
    context = operands[0][0].context
    if not all([is_mask(*operand) for operand in operands]):  # noqa: C419
        return function(*[part for operand in in_numbers(operands) for part in operand])
    parts = [part for a, values in operands for part in as_numbers(a, values, a.context.xp.float32)]
    result: Parts = _as_mask(context, function(*parts))
    return result


def require_mask(op: str, a: Pattern, values: Array) -> None:
    if not is_mask(a, values):
        raise DTypeError(f"{op} takes masks, whose dtype is bool; got {values.dtype}. To make one, use A != 0.")


def refusal_to_subtract(op: str) -> DTypeError:
    return DTypeError(
        f"{op} has no meaning for booleans. For the cells of M that are not in N, use M > N; for those in just one, "
        "M ^ N; for numbers, M.astype(float)."
    )
