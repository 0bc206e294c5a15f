"""What a notebook shows of a matrix: its description, and a small picture of its pattern."""

from __future__ import annotations

import html
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ..._contract.aliases import Array
from ..._pattern.pattern import Pattern
from ..._pattern.plans import index_arrays
from .export import describe

_MOST_ENTRIES = 20_000
_MOST_BINS = 64
_LONGER_SIDE, _SHORTEST_SIDE = 192, 12
_SHADES = 4


def _sampled_cells(a: Pattern) -> list[NDArray[np.int64]]:
    """Return the rows and columns of all entries, or of a random sample. An even stride could miss whole bands."""
    context, xp = a.context, a.context.xp
    indptr, indices = a.cached(index_arrays)
    chosen = (
        np.arange(a.nnz) if a.nnz <= _MOST_ENTRIES else np.random.default_rng(0).integers(a.nnz, size=_MOST_ENTRIES)
    )
    entries = xp.astype(context.backend.from_host(chosen, a.device), indptr.dtype)
    cells = xp.searchsorted(indptr, entries, side="right") - 1, xp.take(indices, entries)
    return [context.backend.to_host(array).astype(np.int64) for array in cells]


def binned(rows: Array, columns: Array, shape: Sequence[int], most_bins: int) -> tuple[NDArray[np.intp], list[int]]:
    """Return the entries in each bin, and a bin's height and width. Bins are equal, or they would show as stripes."""
    steps = [max(1, -(-size // most_bins)) for size in shape]
    height, width = (max(1, -(-size // step)) for size, step in zip(shape, steps, strict=True))
    bins = rows.astype(np.int64) // steps[0] * width + columns // steps[1]
    return np.bincount(bins, minlength=height * width).reshape(height, width), steps


def _svg(a: Pattern) -> str:
    rows, columns = a.context.eagerly(_sampled_cells, a)
    counts, _ = binned(rows, columns, a.shape, _MOST_BINS)
    shades = np.ceil(_SHADES * np.log1p(counts) / np.log1p(max(counts.max(), 1)))
    paths = ""
    for shade in range(1, _SHADES + 1):
        squares = "".join(f"M{x} {y}h1v1h-1z" for y, x in np.argwhere(shades == shade))
        paths += f'<path opacity="{shade / _SHADES}" d="{squares}"/>'
    height, width = (max(_SHORTEST_SIDE, _LONGER_SIDE * size // max(a.shape)) for size in a.shape)
    return (
        f'<svg role="img" aria-label="the pattern" width="{width}" height="{height}" style="border: 1px solid #999" '
        f'viewBox="0 0 {counts.shape[1]} {counts.shape[0]}" preserveAspectRatio="none" fill="#2a78d6" '
        f'shape-rendering="crispEdges">{paths}</svg>'
    )


def as_html(a: Pattern, values: Array) -> str:
    picture = "" if 0 in a.shape else f"<br>{_svg(a)}"
    note = f"<br><small>from a sample of {_MOST_ENTRIES:,} entries</small>" if a.nnz > _MOST_ENTRIES else ""
    return f"<div><code>{html.escape(describe(a, values))}</code>{picture}{note}</div>"
