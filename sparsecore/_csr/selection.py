"""Entries chosen by a condition: triangles, the diagonal, and a mask."""

from __future__ import annotations

import operator
from typing import Any

from .._contract.aliases import Array
from .._contract.errors import DTypeError, ShapeError
from .._pattern.plans import coordinates
from .._pattern.remap import Remap, kept
from .._pattern.structure import Parts, Structure
from .._primitives.movement import remapped, segment_sum, take_entries
from .inputs import Inputs


def _triangle_plan(a: Structure, k: int, lower: bool) -> Remap:
    rows, columns = coordinates(a)
    k = max(-a.shape[0], min(k, a.shape[1]))
    offsets = a.index.wide(columns) - rows
    return kept(a, offsets <= k if lower else offsets >= k)


def triangle(op: str, a: Structure, values: Array, k: int) -> Parts:
    try:
        k = operator.index(k)
    except TypeError:
        raise DTypeError(f"{op}: k must be an integer; got {k!r}.") from None
    return remapped(a.context.eagerly(_triangle_plan, a, k, op == "tril"), values)


def _mask_plan(a: Structure, keep: Any) -> Remap:
    xp = a.context.xp
    keep = Inputs.beside("filter", a).array("keep", keep)
    if keep.shape != (a.nnz,):
        raise ShapeError(f"filter: A has {a.nnz} entries, so keep needs shape ({a.nnz},); got {tuple(keep.shape)}.")
    if a.nnz and keep.dtype != xp.bool:
        raise DTypeError(f"filter: keep must be boolean; got dtype {keep.dtype}.")
    return kept(a, xp.astype(keep, xp.bool, copy=False))


def filtered(a: Structure, values: Array, keep: Any) -> Parts:
    return remapped(a.context.eagerly(_mask_plan, a, keep), values)


def _diagonal_entries(a: Structure) -> tuple[Array, Array]:
    xp = a.context.xp
    rows, columns = coordinates(a)
    entries = xp.nonzero(rows == columns)[0]
    return entries, xp.take(rows, entries)


def diagonal(a: Structure, values: Array) -> Array:
    entries, places = a.cached(_diagonal_entries)
    on_diagonal = a.context.call(take_entries, values, entries, a.nnz)
    return a.context.call(segment_sum, on_diagonal, places, min(a.shape))
