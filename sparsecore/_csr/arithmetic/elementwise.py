"""Operations that keep a pattern and change its values."""

from __future__ import annotations

from typing import Any, NamedTuple

from ..._contract.aliases import Array
from ..._contract.errors import ShapeError
from ..._contract.shapes import broadcast, dims
from ..._pattern.pattern import Parts, Pattern
from ..._pattern.plans import coordinates, places_in_transpose
from ..._primitives import dense as primitives
from ..._primitives.lines import scale_lines, spread
from ..._primitives.movement import take_entries
from ..._validate.operands import check_same_shape
from ..._validate.options import check_choice
from ..._validate.values import as_scalar, cast_values
from .. import masks
from ..reordering import without_duplicates


def _cells(a: Pattern, dense: Array) -> Array:
    """Return the cell under each entry, in the dtype of `dense`: casting it first would copy all of it."""
    context, xp = a.context, a.context.xp
    if context.supports(dense):
        return context.call(primitives.gather, dense, a)
    rows, columns = (a.index.wide(index) for index in coordinates(a))
    leading = [
        xp.reshape(a.index.count_up(size, rows), (size, *[1] * (dense.ndim - 2 - axis)))
        for axis, size in enumerate(dense.shape[:-2])
    ]
    return dense[(*leading, rows, columns)]


def _full_operand(op: str, a: Pattern, dense: Array) -> Array:
    dense = a.context.operand(op, "dense", dense, a.device)
    check_same_shape(op, a.shape, dense.shape, "dense")
    return dense


def gather(a: Pattern, values: Array, dense: Array) -> Array:
    return a.context.promote("gather", _cells(a, _full_operand("gather", a, dense)), default=values.dtype)[0]


def _aligned(op: str, a: Pattern, values: Array, factors: Array) -> list[Array]:
    broadcast(op, values.shape[:-1], factors.shape[:-1])
    return a.context.promote(op, values, factors)


def mul_dense(a: Pattern, values: Array, dense: Array) -> Parts:
    cells = _cells(a, _full_operand("mul_dense", a, dense))
    values, factors = _aligned("mul_dense", a, values, cells)
    return a, values * factors


class _Factors(NamedTuple):
    """A scalar, or a dense array that broadcasts to A's shape, in one dtype with the values."""

    values: Array
    numbers: Any
    """One for each entry, or one for all; or with an `axis`, one for each row (0) or column (1)."""
    axis: int | None = None

    def by_entry(self, a: Pattern) -> Any:
        return self.numbers if self.axis is None else a.context.call(spread, self.numbers, a, self.axis)


def _factors(op: str, a: Pattern, values: Array, other: Any) -> _Factors:
    context = a.context
    if (number := as_scalar(other)) is not None:
        return _Factors(context.promote(op, values, complex_=isinstance(number, complex))[0], number)
    dense = context.operand(op, "a factor that is not a number", other, a.device)
    rows, columns = (1, 1, *dense.shape)[-2:]
    if dense.ndim > values.ndim + 1 or rows not in (1, a.shape[0]) or columns not in (1, a.shape[1]):
        hint = " To scale the rows, pass v[:, None]." if dense.shape == (a.shape[0],) else ""
        raise ShapeError(
            f"{op}: A is {dims((*values.shape[:-1], *a.shape))}, and shape {tuple(dense.shape)} does not "
            f"broadcast to that.{hint}"
        )
    if rows != 1 and columns != 1:
        values, cells = _aligned(op, a, values, _cells(a, dense))
        return _Factors(values, cells)
    values, line = _aligned(op, a, values, context.xp.reshape(dense, (*dense.shape[:-2], rows * columns)))
    return _Factors(values, line) if rows == columns else _Factors(values, line, 1 if rows == 1 else 0)


def mul(a: Pattern, values: Array, other: Any) -> Parts:
    found = _factors("mul", a, values, other)
    if found.axis is not None and found.values.ndim == found.numbers.ndim == 1:
        return a, a.context.call(scale_lines, found.values, found.numbers, a, found.axis)
    return a, found.values * found.by_entry(a)


def divide(a: Pattern, values: Array, other: Any) -> Parts:
    found = _factors("A / x", a, values, other)
    return a, found.values / found.by_entry(a)


def mul_nnz(a: Pattern, values: Array, factors: Array, layout: str | None) -> Parts:
    op = "mul_nnz"
    check_choice(op, "layout", layout, (None, "csr", "coo", "csc"))
    factors = a.context.operand(op, "v", factors, a.device)
    if factors.ndim == 0 or factors.shape[-1] != a.nnz:
        raise ShapeError(f"{op}: A has {a.nnz} entries, so v needs shape (..., {a.nnz}); got {tuple(factors.shape)}.")
    values, factors = _aligned(op, a, values, factors)
    if layout == "csc":
        factors = a.context.call(take_entries, factors, a.cached(places_in_transpose), a.nnz)
    return a, values * factors


def conj(a: Pattern, values: Array, copy: bool = False) -> Parts:
    if a.context.is_complex(values):
        return a, a.context.xp.conj(values)
    return a, a.context.copy(values) if copy else values


def astype(a: Pattern, values: Array, dtype: object, op: str = "astype", copy: bool = False) -> Parts:
    """Cast values as they are stored, which may be a mask's. Duplicates are summed before they become booleans."""
    context = a.context
    check_choice(op, "copy", copy, (False, True))
    if not context.means_boolean(dtype):
        dtype = context.resolve_dtype(op, dtype)
        a, numbers = masks.as_numbers(a, values, dtype)
        cast = cast_values(op, context.xp, numbers, dtype)
    elif masks.is_mask(a, values):
        cast = values
    else:
        a, sums = without_duplicates(a, values)
        cast = masks.as_booleans(context, sums)
    return a, context.copy(cast) if copy and cast is values else cast
