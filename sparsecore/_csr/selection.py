"""Entries chosen by a condition: triangles, the diagonal, and a mask."""

from __future__ import annotations

import operator
from typing import Any

from .._contract.aliases import Array
from .._contract.dtypes import as_int64
from .._contract.errors import DTypeError, ShapeError
from .._pattern.remap import Remap, kept
from .._pattern.structure import Parts, Structure, coordinates
from .._primitives import products as _primitives
from .inputs import Inputs


def _triangle_plan(a: Structure, k: int, lower: bool) -> Remap:
    (rows, columns), k = coordinates(a), max(-a.shape[0], min(k, a.shape[1]))
    offsets = as_int64(a.context.xp, columns) - rows
    return kept(a, offsets <= k if lower else offsets >= k)


def triangle(op: str, a: Structure, values: Array, k: int) -> Parts:
    try:
        k = operator.index(k)
    except TypeError:
        raise DTypeError(f"{op}: k must be an integer; got {k!r}.") from None
    return a.context.eagerly(_triangle_plan, a, k, op == "tril").apply(values)


def _mask_plan(a: Structure, keep: Any) -> Remap:
    xp, keep = a.context.xp, Inputs.beside("filter", a).array("keep", keep)
    if keep.shape != (a.nnz,):
        raise ShapeError(f"filter: A has {a.nnz} entries, so keep needs shape ({a.nnz},); got {tuple(keep.shape)}.")
    if a.nnz and keep.dtype != xp.bool:
        raise DTypeError(f"filter: keep must be boolean; got dtype {keep.dtype}.")
    return kept(a, xp.astype(keep, xp.bool, copy=False))


def filtered(a: Structure, values: Array, keep: Any) -> Parts:
    return a.context.eagerly(_mask_plan, a, keep).apply(values)


def _diagonal_entries(a: Structure) -> tuple[Array, Array]:
    xp, (rows, columns) = a.context.xp, coordinates(a)
    entries = xp.nonzero(rows == as_int64(xp, columns))[0]
    return entries, xp.take(rows, entries)


def diagonal(a: Structure, values: Array) -> Array:
    entries, places = a.cached(_diagonal_entries)
    on_diagonal = a.context.call(_primitives.take, values, entries)
    return a.context.call(_primitives.segment_sum, on_diagonal, places, min(a.shape))
