"""Some of a matrix's rows, columns or entries, by the backend's `Subsets` or by the generic versions.

One plain matrix has its values moved along with its columns, and no index array is made for them. A batch, or values
that may be differentiated, cannot: then the functions here get None, and report the entries' numbers.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from ..._contract.aliases import Array
from ..._pattern import submatrix
from ..._pattern.pattern import Parts, Pattern, from_indices
from ..._pattern.plans import index_arrays
from ..._pattern.remap import Remap, kept
from ..._primitives.movement import remapped, take_entries


class Subset(NamedTuple):
    pattern: Pattern
    moved: Array
    """For each entry, the value that it came with, or the number of the entry that it was."""


def carried(a: Pattern, values: Array) -> Array | None:
    """Return the values if a selection may move them itself."""
    return values if values.ndim == 1 and not a.context.differentiates else None


def finished(subset: Subset, a: Pattern, values: Array) -> Parts:
    """Complete a selection that was given `carried(a, values)`."""
    if carried(a, values) is not None:
        return subset.pattern, subset.moved
    return remapped(Remap(subset.pattern, a.nnz, subset.moved), values)


def selected(choose: Callable[..., Subset], a: Pattern, values: Array, *args: Any) -> Parts:
    """Run `choose(a, carried values, *args)` as work on patterns, and complete it."""
    return finished(a.context.eagerly(choose, a, carried(a, values), *args), a, values)


def _by_hook(name: str, a: Pattern, index: Array, values: Array | None) -> Subset | None:
    found = a.context.capabilities.kernel(name)(a.handle, index, values)
    return None if found is NotImplemented else Subset(a.sibling(found[0]), found[1])


def _moving(result: Pattern, sources: Array, a: Pattern, values: Array | None) -> Subset:
    return Subset(result, sources if values is None else take_entries.run(a.context, values, sources, a.nnz))


def take_rows(a: Pattern, values: Array | None, rows: range | Array) -> Subset:
    rows = submatrix.as_array(a, rows)
    if (found := _by_hook("csr_take_rows", a, rows, values)) is not None:
        return found
    indptr, indices, sources = submatrix.in_rows(a, rows)
    return _moving(from_indices(a.context, indptr, indices, (rows.shape[0], a.shape[1])), sources, a, values)


def take_columns(a: Pattern, values: Array | None, columns: range | Array) -> Subset:
    width = len(columns) if isinstance(columns, range) else columns.shape[0]
    # A slice may be longer than any array.
    if not isinstance(columns, range) or width <= a.nnz + a.shape[0]:
        found = _by_hook("csr_take_columns", a, submatrix.as_array(a, columns), values)
        if found is not None:
            return found
    indptr, indices, sources = submatrix.in_columns(a, *a.cached(index_arrays), columns)
    return _moving(from_indices(a.context, indptr, indices, (a.shape[0], width)), sources, a, values)


def take_marked(a: Pattern, values: Array | None, keep: Array) -> Subset:
    if (found := _by_hook("csr_filter", a, keep, values)) is not None:
        return found
    plan = kept(a, keep)
    return _moving(plan.pattern, plan.sources, a, values)


def take_where_any(a: Pattern, values: Array | None, holds: Array) -> Subset:
    """Keep the entries at which a condition holds for any matrix of a batch."""
    leading = tuple(range(holds.ndim - 1))
    return take_marked(a, values, a.context.xp.any(holds, axis=leading) if leading else holds)
