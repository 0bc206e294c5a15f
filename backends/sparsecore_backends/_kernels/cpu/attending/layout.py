"""`Layout`: how a unit of attention's work is laid into vectors."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from ..runtime.parts import Buffer


class Lines(NamedTuple):
    """What a kernel walks. A line is a row of the pattern, or a tile of rows with the union of their columns."""

    indptr: Buffer
    indices: Buffer
    masks: Buffer
    """For a tile's entry: a bit for each of its rows that has the column."""
    longest: int


class Layout(NamedTuple):
    """A unit is one line and a few heads. Each of its entries has `heads * rows` slots, side by side in a buffer.

    The functions get a `unit` of `(head, line, start, stop, indices, masks)`, and arrays of heads by rows by columns.

    Attributes
    ----------
    lanes
        The length of a vector of slots. It is a multiple of the slots of one entry.
    dots
        `dots(unit, own, other, scale, absent, spare, into)` puts in each slot `scale` times the product of its
        row of `own` and the entry's row of `other`. Slots that stand for nothing get `absent`, up to a whole vector.
        `spare` has room for `rows` rows of `own`.
    mix
        `mix(unit, weights, other, out)` sets each slot's row of `out` to the weighted sum of the entries' rows.
    """

    name: str
    heads: int
    rows: int
    lanes: int
    dots: Callable[..., None]
    mix: Callable[..., None]
