"""What stands between the brackets of `A[...]`, validated."""

from __future__ import annotations

import math
import operator
from typing import Any, TypeAlias

import numpy as np

from ..._contract.aliases import Array
from ..._contract.dtypes import is_integer
from ..._contract.errors import DTypeError, SparseIndexError
from ..._contract.indices import first_true, host_array
from ..._pattern.pattern import Pattern
from ..._validate.arrays import is_array, type_name
from ..._validate.sizes import SMALL_RESULT
from ..converting.inputs import Inputs

Subscript: TypeAlias = int | range | Array
"""On one axis: a position, a slice's positions, or an int64 array of positions. None is negative."""


def _outside(index: int, size: int, axis: str) -> SparseIndexError:
    return SparseIndexError(f"Index {index} is outside the {size} {axis}.")


def _as_array(a: Pattern, key: Any) -> Array:
    """Return the backend's own array, or anything that NumPy takes as an index array, as the backend's."""
    if type(key) is a.context.array_type and key.device == a.device and math.prod(key.shape) <= SMALL_RESULT:
        return key
    if hasattr(key, "sampled_matmul"):
        raise SparseIndexError("A sparse mask selects cells, as in A[M]. For rows or columns, use M.toarray().ravel().")
    inputs, given = Inputs.beside("A[...]", a), type_name(key)
    try:
        if not isinstance(key, a.context.array_type):
            key = host_array("A[...]", "an index", key)
            if key.ndim == 0 and key.dtype.kind not in "iu":
                raise DTypeError("it is a single value, and no integer")
        index = inputs.array("an index", key)
    # Other libraries refuse to become NumPy's arrays with errors of these kinds.
    except (TypeError, ValueError, RuntimeError) as error:
        raise SparseIndexError(
            f"An index must be an integer, a slice, or an array of integers or booleans; got {given} ({error})."
        ) from None
    inputs.require_elements("an index", index, 1 if index.dtype == a.context.xp.bool else 8)
    return index


def _positions(a: Pattern, index: Array, size: int, axis: str) -> Array:
    xp = a.context.xp
    if index.dtype == xp.bool:
        if index.shape != (size,):
            raise SparseIndexError(f"A mask of the {axis} needs shape ({size},); got {tuple(index.shape)}.")
        return a.index.wide(xp.nonzero(index)[0])
    if 0 not in index.shape and not is_integer(xp, index):
        raise SparseIndexError(f"An index array must hold integers or booleans; got dtype {index.dtype}.")
    unsigned = xp.isdtype(index.dtype, "unsigned integer")
    # A copy: kernels read it unchecked, now and for the gradient.
    index = xp.astype(index, xp.int64, copy=True)
    if 0 in index.shape:
        return index
    lowest, least_allowed = int(xp.min(index)), 0 if unsigned else -size
    if lowest < least_allowed or int(xp.max(index)) >= size:
        outside = (index < least_allowed) | (index >= size)
        first = int(xp.reshape(index, (-1,))[first_true(xp, xp.reshape(outside, (-1,)))])
        raise _outside(first % 2**64 if unsigned else first, size, axis)
    if index.ndim == 0:
        return lowest % size
    return index % size if lowest < 0 else index


def _subscript(a: Pattern, key: Any, size: int, axis: str) -> Subscript:
    if isinstance(key, slice):
        try:
            return range(size)[key]
        except (TypeError, ValueError) as error:
            raise SparseIndexError(f"Bad slice of the {axis}: {error}.") from None
    if type(key) is int or (hasattr(key, "__index__") and not is_array(key) and not isinstance(key, bool | np.bool)):
        position = operator.index(key)
        if not -size <= position < size:
            raise _outside(position, size, axis)
        return position % size
    return _positions(a, _as_array(a, key), size, axis)


def _filled_out(keys: list[Any]) -> list[Any]:
    """Put whole slices in the place of an ellipsis, or at the end."""
    gap = next((at for at, part in enumerate(keys) if part is Ellipsis), len(keys))
    before, after = keys[:gap], keys[gap + 1 :]
    if (count := len(before) + len(after)) > 2:
        raise SparseIndexError(f"A matrix takes at most 2 indices; got {count}.")
    return [*before, *[slice(None)] * (2 - count), *after]


def parse(a: Pattern, key: Any) -> tuple[Subscript, Subscript]:
    keys = list(key) if isinstance(key, tuple) else [key]
    if len(keys) == 1 and (isinstance(keys[0], list) or getattr(keys[0], "ndim", None) == 2):
        # A mask of the whole matrix selects pointwise.
        keys[0] = mask = _as_array(a, keys[0])
        if mask.dtype == a.context.xp.bool and tuple(mask.shape) == a.shape:
            rows, columns = a.context.xp.nonzero(mask)
            return rows, columns
    if len(keys) != 2 or keys[0] is Ellipsis or keys[1] is Ellipsis:
        keys = _filled_out(keys)
    return _subscript(a, keys[0], a.shape[0], "rows"), _subscript(a, keys[1], a.shape[1], "columns")
