"""Some of a matrix's rows, columns or entries, by the backend's `Subsets` or by the generic versions.

One plain matrix has its values moved along with its columns, and no index array is made for them. A batch, or values
that may be differentiated, cannot: then the functions here get None, and report the entries' numbers.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from .._contract.aliases import Array
from .._pattern import submatrix
from .._pattern.plans import index_arrays
from .._pattern.remap import Remap, kept
from .._pattern.structure import Parts, Structure, from_indices
from .._primitives.movement import remapped, take_entries


class Subset(NamedTuple):
    structure: Structure
    moved: Array
    """For each entry, the value that it came with, or the number of the entry that it was."""


def carried(a: Structure, values: Array) -> Array | None:
    """Return the values if a selection may move them itself."""
    return values if values.ndim == 1 and a.context.capabilities.autodiff.differentiate is None else None


def finished(subset: Subset, a: Structure, values: Array) -> Parts:
    """Complete a selection that was given `carried(a, values)`."""
    if carried(a, values) is not None:
        return subset.structure, subset.moved
    return remapped(Remap(subset.structure, a.nnz, subset.moved), values)


def selected(choose: Callable[..., Subset], a: Structure, values: Array, *args: Any) -> Parts:
    """Run `choose(a, carried values, *args)` as work on patterns, and complete it."""
    return finished(a.context.eagerly(choose, a, carried(a, values), *args), a, values)


def _by_hook(hook: Callable[..., Any] | None, a: Structure, index: Array, values: Array | None) -> Subset | None:
    found = NotImplemented if hook is None else hook(a.handle, index, values)
    return None if found is NotImplemented else Subset(a.sibling(found[0]), found[1])


def _moving(result: Structure, sources: Array, a: Structure, values: Array | None) -> Subset:
    return Subset(result, sources if values is None else take_entries.run(a.context, values, sources, a.nnz))


def take_rows(a: Structure, values: Array | None, rows: range | Array) -> Subset:
    rows = submatrix.as_array(a, rows)
    if (found := _by_hook(a.context.capabilities.kernels.csr_take_rows, a, rows, values)) is not None:
        return found
    indptr, indices, sources = submatrix.in_rows(a, rows)
    return _moving(from_indices(a.context, indptr, indices, (rows.shape[0], a.shape[1])), sources, a, values)


def take_columns(a: Structure, values: Array | None, columns: range | Array) -> Subset:
    hook = a.context.capabilities.kernels.csr_take_columns
    width = len(columns) if isinstance(columns, range) else columns.shape[0]
    # A slice may be longer than any array.
    if hook is not None and (not isinstance(columns, range) or width <= a.nnz + a.shape[0]):
        found = _by_hook(hook, a, submatrix.as_array(a, columns), values)
        if found is not None:
            return found
    indptr, indices, sources = submatrix.in_columns(a, *a.cached(index_arrays), columns)
    return _moving(from_indices(a.context, indptr, indices, (a.shape[0], width)), sources, a, values)


def take_marked(a: Structure, values: Array | None, keep: Array) -> Subset:
    if (found := _by_hook(a.context.capabilities.kernels.csr_filter, a, keep, values)) is not None:
        return found
    plan = kept(a, keep)
    return _moving(plan.structure, plan.sources, a, values)


def take_where_any(a: Structure, values: Array | None, holds: Array) -> Subset:
    """Keep the entries at which a condition holds for any matrix of a batch."""
    leading = tuple(range(holds.ndim - 1))
    return take_marked(a, values, a.context.xp.any(holds, axis=leading) if leading else holds)
