"""Entries chosen by where they lie, or by a mask: triangles, diagonals and `filter`."""

from __future__ import annotations

from typing import Any

from ..._contract.aliases import Array
from ..._contract.errors import DTypeError, ShapeError
from ..._pattern.diagonal import diagonal_length, one_diagonal
from ..._pattern.pattern import Parts, Pattern
from ..._pattern.plans import coordinates
from ..._primitives.movement import segment_sum, take_entries
from ..._validate.arrays import is_array
from ..._validate.values import as_scalar
from ..arithmetic.addition import add_scaled
from ..constants import constant_integer
from ..converting.inputs import Inputs
from .subsets import Subset, selected, take_marked


def _offset(op: str, a: Pattern, k: int) -> int:
    """Return the number of a diagonal. All that lie outside the matrix are alike, and these fit its integers."""
    return max(-a.shape[0], min(constant_integer(op, "k", k), a.shape[1]))


def _diagonal_of_each(a: Pattern) -> Array:
    rows, columns = coordinates(a)
    return columns - rows


def _triangle(a: Pattern, values: Array | None, k: int, lower: bool) -> Subset:
    offsets = _diagonal_of_each(a)
    return take_marked(a, values, offsets <= k if lower else offsets >= k)


def triangle(op: str, a: Pattern, values: Array, k: int) -> Parts:
    return selected(_triangle, a, values, _offset(op, a, k), op == "tril")


def _masked(a: Pattern, values: Array | None, keep: Any) -> Subset:
    xp = a.context.xp
    keep = Inputs.beside("filter", a).array("keep", keep)
    if keep.shape != (a.nnz,):
        raise ShapeError(f"filter: A has {a.nnz} entries, so keep needs shape ({a.nnz},); got {tuple(keep.shape)}.")
    if a.nnz and keep.dtype != xp.bool:
        raise DTypeError(f"filter: keep must be boolean; got dtype {keep.dtype}.")
    return take_marked(a, values, xp.astype(keep, xp.bool, copy=False))


def filtered(a: Pattern, values: Array, keep: Any) -> Parts:
    return selected(_masked, a, values, keep)


def _on_diagonal(a: Pattern, k: int = 0) -> tuple[Array, Array]:
    """Return the entries on a diagonal, and their places along it."""
    xp = a.context.xp
    entries = xp.nonzero(_diagonal_of_each(a) == k)[0]
    return entries, xp.take(coordinates(a)[1 if k < 0 else 0], entries)


def diagonal(op: str, a: Pattern, values: Array, k: int) -> Array:
    k = _offset(op, a, k)
    entries, places = a.context.eagerly(_on_diagonal, a, k) if k else a.cached(_on_diagonal)
    found = a.context.call(take_entries, values, entries, a.nnz)
    return a.context.call(segment_sum, found, places, diagonal_length(a.shape, k))


def trace(a: Pattern, values: Array, k: int) -> Array:
    return a.context.xp.sum(diagonal("trace", a, values, k), axis=-1, dtype=values.dtype)


def _off_diagonal(a: Pattern, values: Array | None, k: int) -> Subset:
    return take_marked(a, values, _diagonal_of_each(a) != k)


def _whole_diagonal(a: Pattern, k: int) -> Pattern:
    return one_diagonal("with_diagonal", a.context, a.device, a.shape, k)


def _diagonal_values(op: str, a: Pattern, values: Array, given: Any, length: int) -> Array:
    context, xp = a.context, a.context.xp
    if (number := as_scalar(given)) is not None:
        dtype = context.promote(op, values[..., :0], complex_=isinstance(number, complex))[0].dtype
        return xp.full(length, number, dtype=dtype, device=a.device)
    if is_array(given):
        array = context.operand(op, "v", given, a.device)
    else:
        array = Inputs.beside(op, a).numbers_like("v", given, values)
    if array.ndim and array.shape[-1] != length:
        raise ShapeError(
            f"{op}: the diagonal has {length} cells, so v must be a number or have shape (..., {length}); "
            f"got {tuple(array.shape)}."
        )
    return array if array.ndim else xp.broadcast_to(array, (length,))


def with_diagonal(a: Pattern, values: Array, given: Any, k: int) -> Parts:
    op = "with_diagonal"
    k = _offset(op, a, k)
    line = _diagonal_values(op, a, values, given, diagonal_length(a.shape, k))
    rest = selected(_off_diagonal, a, values, k)
    return add_scaled(op, *rest, a.context.eagerly(_whole_diagonal, a, k), line, 1, 1, None)
