"""What valid index arrays are. `CsrData` and the constructors both enforce it."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .aliases import Array, Namespace, Shape
from .dtypes import as_int64, is_integer
from .errors import DTypeError, FormatError


def check_index_base(op: str, index_base: object) -> None:
    if not isinstance(index_base, int | np.integer) or index_base not in (0, 1):
        raise FormatError(f"{op}: index_base must be 0 or 1; got {index_base!r}.")


def host_array(op: str, name: str, array: object) -> NDArray[Any]:
    """Return a list or NumPy array as a plain, native-endian NumPy array."""
    if isinstance(array, np.ma.MaskedArray):
        raise DTypeError(f"{op}: {name} is a masked array, whose mask would be lost. Pass {name}.filled(0).")
    try:
        host = np.asarray(array)
    except ValueError as error:
        raise FormatError(f"{op}: {name} is not a rectangular array ({error}).") from None
    return host if host.dtype.isnative else host.astype(host.dtype.newbyteorder("="))


def signed_indices(op: str, name: str, xp: Namespace, array: Array) -> Array:
    """Return a 1-D integer array as int32 or int64. An empty array may have any dtype."""
    if array.ndim != 1:
        raise FormatError(f"{op}: {name} must be 1-D; got shape {tuple(array.shape)}.")
    if array.dtype == xp.int32 or array.dtype == xp.int64:
        return array
    if array.shape[0] == 0:
        return xp.empty(0, dtype=xp.int64, device=array.device)
    if not is_integer(xp, array):
        raise FormatError(f"{op}: {name} must hold integers of at most 64 bits; got dtype {array.dtype}.")
    signed = as_int64(xp, array)
    if xp.isdtype(array.dtype, "unsigned integer") and int(xp.min(signed)) < 0:
        at = first_true(xp, signed < 0)
        raise FormatError(f"{op}: {name}[{at}] is {int(signed[at]) + 2**64}, too large for any index.")
    return signed


def first_true(xp: Namespace, mask: Array) -> int:
    return int(xp.nonzero(mask)[0][0])


def check_range(
    op: str, name: str, xp: Namespace, indices: Array, size: int, axis: str, base: int, indptr: Array = None
) -> None:
    """Raise unless every index lies on an axis of `size`. `indptr` lets the message name the row."""
    if indices.shape[0] == 0:
        return
    least, most = int(xp.min(indices)), int(xp.max(indices))
    if least >= base and most < size + base:
        return
    wide = as_int64(xp, indices)
    at = first_true(xp, (wide < base) | (wide >= size + base))
    place = hint = ""
    if indptr is not None:
        place = f" ({'row' if axis.endswith('columns') else 'column'} {first_true(xp, indptr > at + base) - 1})"
    if base == 0 and least >= 1 and most == size:
        hint = " If the indices count from 1, pass index_base=1."
    elif base == 1 and least == 0:
        hint = " With index_base=1, the indices count from 1."
    raise FormatError(f"{op}: {name}[{at}] is {int(indices[at])}, outside {size} {axis}{place}.{hint}")


def check_compressed(
    op: str,
    xp: Namespace,
    indptr: Array,
    indices: Array,
    shape: Shape,
    base: int,
    axes: tuple[str, str] = ("rows", "columns"),
) -> None:
    """Raise unless the arrays are a compressed pattern: `indptr` runs over the first of `axes`."""
    check_index_base(op, base)
    nnz = indices.shape[0]
    if indptr.shape[0] != shape[0] + 1:
        raise FormatError(f"{op}: {shape[0]} {axes[0]} need {shape[0] + 1} offsets in indptr; got {indptr.shape[0]}.")
    first, last = int(indptr[0]), int(indptr[-1])
    if first != base:
        hint = f" If the arrays count from {first}, pass index_base={first}." if first in (0, 1) else ""
        raise FormatError(f"{op}: indptr must start at {base}; got {first}.{hint}")
    falls = indptr[1:] < indptr[:-1]
    if bool(xp.any(falls)):
        at = first_true(xp, falls)
        raise FormatError(
            f"{op}: indptr must not decrease, but indptr[{at}] is {int(indptr[at])} "
            f"and indptr[{at + 1}] is {int(indptr[at + 1])}."
        )
    if last != nnz + base:
        raise FormatError(f"{op}: indices has {nnz} entries, so indptr must end at {nnz + base}; got {last}.")
    check_range(op, "indices", xp, indices, shape[1], axes[1], base, indptr)
