"""What stands between the brackets of `A[...]`, validated."""

from __future__ import annotations

import operator
from typing import Any, TypeAlias

from .._contract.aliases import Array
from .._contract.dtypes import is_integer
from .._contract.errors import DTypeError, FormatError, SparseIndexError
from .._contract.indices import first_true
from .._pattern.structure import Structure
from .._validate.arrays import is_array, type_name
from .inputs import Inputs

Subscript: TypeAlias = int | range | Array
"""On one axis: a position, a slice's positions, or an int64 array of positions. None is negative."""


def _outside(index: int, size: int, axis: str) -> SparseIndexError:
    return SparseIndexError(f"Index {index} is outside the {size} {axis}.")


def _array(a: Structure, key: Any, size: int, axis: str) -> Array:
    xp = a.context.xp
    try:
        index = Inputs.beside("A[...]", a).array("an index", key)
    except (DTypeError, FormatError) as error:
        raise SparseIndexError(str(error)) from None
    if index.dtype == xp.bool:
        if index.shape != (size,):
            raise SparseIndexError(f"A mask of the {axis} needs shape ({size},); got {tuple(index.shape)}.")
        return a.index.wide(xp.nonzero(index)[0])
    if 0 not in index.shape and not is_integer(xp, index):
        raise SparseIndexError(f"An index array must hold integers or booleans; got dtype {index.dtype}.")
    unsigned = xp.isdtype(index.dtype, "unsigned integer")
    index = a.index.wide(index)
    outside = (index < (0 if unsigned else -size)) | (index >= size)
    if bool(xp.any(outside)):
        first = int(xp.reshape(index, (-1,))[first_true(xp, xp.reshape(outside, (-1,)))])
        raise _outside(first % 2**64 if unsigned else first, size, axis)
    return int(index) % size if index.ndim == 0 else index % max(size, 1)


def _subscript(a: Structure, key: Any, size: int, axis: str) -> Subscript:
    if isinstance(key, list | tuple | range) or is_array(key):
        return _array(a, key, size, axis)
    try:
        if isinstance(key, slice):
            return range(size)[key]
        if not isinstance(key, bool):
            position = operator.index(key)
            if not -size <= position < size:
                raise _outside(position, size, axis)
            return position % size
    except (TypeError, ValueError) as error:
        if isinstance(key, slice):
            raise SparseIndexError(f"Bad slice of the {axis}: {error}.") from None
    raise SparseIndexError(
        f"An index must be an integer, a slice, or an array of integers or booleans; got {type_name(key)}."
    )


def parse(a: Structure, key: Any) -> tuple[Subscript, Subscript]:
    keys = list(key) if isinstance(key, tuple) else [key]
    gap = next((at for at, part in enumerate(keys) if part is Ellipsis), len(keys))
    del keys[gap : gap + 1]
    if len(keys) > 2:
        raise SparseIndexError(f"A matrix takes at most 2 indices; got {len(keys)}.")
    keys[gap:gap] = [slice(None)] * (2 - len(keys))
    return _subscript(a, keys[0], a.shape[0], "rows"), _subscript(a, keys[1], a.shape[1], "columns")
