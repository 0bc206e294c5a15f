"""What is derived from one pattern, through `Pattern.cached`.

Kernels read these arrays unchecked, so users never get them.
"""

from __future__ import annotations

import hashlib
import weakref
from typing import Any

import numpy as np

from .._contract.aliases import Array
from .pattern import Pattern, from_indices
from .pattern import entry_rows as entry_rows
from .pattern import index_arrays as index_arrays


def is_canonical(a: Pattern) -> bool:
    return a.is_canonical()


def _new_transpose(a: Pattern) -> tuple[Pattern, Array]:
    handle, permutation = a.context.capabilities.bound("csr_transpose_with_permutation", a.handle)(a.handle)
    result = a.sibling(handle)
    result.source = weakref.ref(a)
    return result, permutation


def places_in_transpose(a: Pattern) -> Array:
    """Return where each entry goes in the transpose."""
    return inverse(a, transposed(on_used_columns(a))[1])


def _used_columns_only(a: Pattern) -> Pattern:
    indptr, indices = a.cached(index_arrays)
    used, (places,) = a.index.compacted(indices)
    return from_indices(a.context, indptr, places, (a.shape[0], used.shape[0]))


def row_counts(a: Pattern) -> Array:
    return a.index.lengths(a.cached(index_arrays)[0])


def column_counts(a: Pattern) -> Array:
    xp, columns = a.context.xp, a.cached(index_arrays)[1]
    ones = xp.broadcast_to(xp.ones(1, dtype=xp.int64, device=a.device), (a.nnz,))
    return a.context.backend.scatter_reduce(ones, columns, a.shape[1], "sum")


# These read the plans above, and are not cached themselves.


def coordinates(a: Pattern) -> tuple[Array, Array]:
    return a.cached(entry_rows), a.cached(index_arrays)[1]


def transposed(a: Pattern) -> tuple[Pattern, Array]:
    """Return the transpose, and the entry that each of its entries is."""
    return a.context.eagerly(_transposed, a)


def _transposed(a: Pattern) -> tuple[Pattern, Array]:
    source = None if a.source is None else a.source()
    # A transpose has sorted rows, so transposing it twice gives it back. That ends the chain of cached patterns.
    if source is not None and source.source is not None:
        return source, source.cached(places_in_transpose)
    return a.cached(_new_transpose)


def on_used_columns(a: Pattern) -> Pattern:
    """Return the same entries without the empty columns, if those are so many that they would set the cost."""
    return a.cached(_used_columns_only) if a.index.is_wide(a.shape[1], a.shape[0], a.nnz) else a


def lines_of(a: Pattern, axis: int) -> Array:
    """Return each entry's position on `axis`: its row for 0, its column for 1."""
    return a.cached(index_arrays)[1] if axis else a.cached(entry_rows)


def inverse(a: Pattern, permutation: Array) -> Array:
    """Invert a permutation of the entries."""
    entries = a.index.count_up(a.nnz, permutation)
    return a.context.backend.scatter_reduce(entries, permutation, a.nnz, "sum")


def digest(a: Pattern) -> bytes:
    """Return a hash of the index arrays, which is the same in every process."""
    found = hashlib.sha256()
    for array in a.cached(index_arrays):
        found.update(np.ascontiguousarray(a.context.backend.to_host(array)).data)
    return found.digest()


def has_pattern_of(a: Pattern, handle: Any) -> bool:
    """Compare with a handle by identity, and then by content."""
    if handle is a.handle:
        return True
    backend, xp = a.context.backend, a.context.xp
    if backend.csr_shape(handle) != a.shape or backend.csr_nnz(handle) != a.nnz:
        return False
    pairs = zip(a.cached(index_arrays), backend.csr_indices(handle), strict=True)
    return all(mine.device == theirs.device and bool(xp.all(mine == theirs)) for mine, theirs in pairs)
