"""Structural operations as "a new pattern, plus index arrays into the old values"."""

from __future__ import annotations

from typing import NamedTuple

from . import _entries, _primitives
from ._context import Context
from ._structure import Parts, Structure, coordinates, from_indices, is_canonical, transposed
from ._typing import Array, Shape


class Remap(NamedTuple):
    """The values on `structure` are the old ones at `sources`, summed into `slots`. None skips a step."""

    structure: Structure
    sources: Array | None = None
    slots: Array | None = None

    @property
    def taken(self) -> int:
        """How many old values are used."""
        return self.structure.nnz if self.slots is None else int(self.slots.shape[0])

    def apply(self, values: Array) -> Parts:
        context = self.structure.context
        if self.sources is not None:
            values = context.call(_primitives.take, values, self.sources)
        if self.slots is not None:
            values = context.call(_primitives.segment_sum, values, self.slots, self.structure.nnz)
        return self.structure, values


def merged(context: Context, rows: Array, columns: Array, shape: Shape) -> Remap:
    """Sort validated coordinates and merge their duplicates."""
    if sort := context.optional("csr_sort_coordinates"):
        handle, order, slots = sort(rows, columns, shape)
        return Remap(Structure(context, handle, rows.device), order, slots)
    merge = _entries.merge_coordinates(context.xp, rows, columns, shape)
    return Remap(from_indices(context, merge.indptr, merge.indices, shape), merge.order, merge.slots)


def grouped(context: Context, rows: Array, columns: Array, shape: Shape) -> Remap:
    """Group validated coordinates by row, and otherwise keep them as given."""
    xp = context.xp
    order = xp.argsort(rows, stable=True)
    indptr = _entries.row_offsets(xp, xp.take(rows, order), shape[0])
    return Remap(from_indices(context, indptr, xp.take(columns, order), shape), order)


def _coalesced(structure: Structure) -> Remap:
    return merged(structure.context, *coordinates(structure), structure.shape)


def coalesce(structure: Structure, values: Array) -> Parts:
    if structure.cached(is_canonical):
        return structure, values
    return structure.cached(_coalesced).apply(values)


def transpose(structure: Structure, values: Array) -> Parts:
    return Remap(*structure.cached(transposed)).apply(values)


def conjugate(context: Context, values: Array) -> Array:
    return context.xp.conj(values) if context.names[values.dtype].startswith("complex") else values
