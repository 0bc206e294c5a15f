"""Structural operations as "a new pattern, plus index arrays into the old values"."""

from __future__ import annotations

from typing import NamedTuple

from .._contract.aliases import Array, Shape
from .._contract.errors import ShapeError
from .._dispatch.context import Context
from .._primitives import products as _primitives
from . import index_ops as _entries
from .structure import Parts, Structure, coordinates, from_indices, index_arrays, is_canonical, transposed


class Remap(NamedTuple):
    """Of `given` old values, those at `sources` are summed into `slots` of `structure`. None skips a step."""

    structure: Structure
    given: int
    sources: Array | None = None
    slots: Array | None = None

    def apply(self, values: Array) -> Parts:
        context = self.structure.context
        if values.shape[-1] != self.given:
            # The caller shares the values, and NumPy lets them be reshaped in place.
            raise ShapeError(f"The pattern has {self.given} entries, but its values now have shape {values.shape}.")
        if self.sources is not None:
            values = context.call(_primitives.take, values, self.sources)
        if self.slots is not None:
            values = context.call(_primitives.segment_sum, values, self.slots, self.structure.nnz)
        return self.structure, values


def merged(context: Context, rows: Array, columns: Array, shape: Shape) -> Remap:
    """Sort validated coordinates and merge their duplicates."""
    if sort := context.optional("csr_sort_coordinates"):
        handle, order, slots = sort(rows, columns, shape)
        return Remap(Structure(context, handle, rows.device), rows.shape[0], order, slots)
    merge = _entries.merge_coordinates(context.xp, rows, columns, shape)
    return Remap(from_indices(context, merge.indptr, merge.indices, shape), rows.shape[0], merge.order, merge.slots)


def grouped(context: Context, rows: Array, columns: Array, shape: Shape) -> Remap:
    """Group validated coordinates by row, and otherwise keep them as given."""
    xp = context.xp
    order = xp.argsort(rows, stable=True)
    indptr = _entries.row_offsets(xp, xp.take(rows, order), shape[0])
    return Remap(from_indices(context, indptr, xp.take(columns, order), shape), rows.shape[0], order)


def kept(structure: Structure, keep: Array) -> Remap:
    """Keep the entries that are marked."""
    xp, (indptr, indices) = structure.context.xp, structure.cached(index_arrays)
    sources, indptr = xp.nonzero(keep)[0], xp.take(_entries.offsets_of(xp, keep), indptr)
    return Remap(
        from_indices(structure.context, indptr, xp.take(indices, sources), structure.shape), structure.nnz, sources
    )


def _coalesced(structure: Structure) -> Remap:
    return merged(structure.context, *coordinates(structure), structure.shape)


def coalesce(structure: Structure, values: Array) -> Parts:
    if structure.cached(is_canonical):
        return structure, values
    return structure.cached(_coalesced).apply(values)


def transpose(structure: Structure, values: Array) -> Parts:
    result, permutation = structure.cached(transposed)
    return Remap(result, structure.nnz, permutation).apply(values)


def conjugate(context: Context, values: Array) -> Array:
    return context.xp.conj(values) if context.xp.isdtype(values.dtype, "complex floating") else values
