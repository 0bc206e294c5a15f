"""The same entries in another order: transposed, or sorted and merged."""

from __future__ import annotations

from .._contract.aliases import Array
from .._pattern.pattern import Parts, Pattern
from .._pattern.plans import is_canonical, transposed
from .._pattern.remap import Remap, coalesced
from .._primitives.movement import remapped


def transpose(a: Pattern, values: Array) -> Parts:
    result, permutation = transposed(a)
    return remapped(Remap(result, a.nnz, permutation), values)


def coalesce(a: Pattern, values: Array) -> Parts:
    if a.cached(is_canonical):
        return a, values
    return remapped(a.cached(coalesced), values)


def without_duplicates(a: Pattern, values: Array) -> Parts:
    """Return one entry for each cell. Rows are sorted only if some entries must be merged."""
    if a.cached(is_canonical) or a.cached(coalesced).pattern.nnz == a.nnz:
        return a, values
    return coalesce(a, values)
