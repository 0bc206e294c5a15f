"""The index arrays that users get. None shares memory with one that a kernel reads.

A read-only flag is not enough: torch and `np.add.at` write straight through it.
"""

from __future__ import annotations

import numpy as np

from .._contract.aliases import Array
from .._contract.data import read_only
from .pattern import Pattern
from .plans import index_arrays

_SAMPLES = 64


def _indptr_copy(a: Pattern) -> Array:
    return a.context.copy(a.cached(index_arrays)[0])


def _indices_copy(a: Pattern) -> Array:
    return a.context.copy(a.cached(index_arrays)[1])


def for_user(a: Pattern, which: int) -> Array:
    """Return `indptr` (0) or `indices` (1).

    A loop over the rows asks again for each one. Where users cannot write a copy, or a write is their own, one is
    kept for all of them.
    """
    own = a.cached(index_arrays)[which]
    if a.context.takes_numpy:
        return a.context.adopted(own, a.device)
    kept = _indices_copy if which else _indptr_copy
    if a.context.capabilities.offers("lazy_copy"):
        return a.context.capabilities.interop.lazy_copy(a.cached(kept))
    if not isinstance(own, np.ndarray) or own.flags.writeable:
        return a.context.copy(own)
    step = 1 + len(own) // _SAMPLES
    if a.cached(kept)[::step].tobytes() != own[::step].tobytes():
        # Somebody has forced a write. Only a sample can be compared in constant time.
        a.cache.pop(kept, None)
    return read_only(a.cached(kept))


def fresh_index_arrays(a: Pattern) -> tuple[Array, Array]:
    """Return `indptr` and `indices` as arrays that nobody else has."""
    indptr, indices = a.cached(index_arrays)
    return a.context.copy(indptr), a.context.copy(indices)
