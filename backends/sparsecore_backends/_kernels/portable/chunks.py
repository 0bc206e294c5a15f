"""Bounded temporaries for the portable kernels, without writing any array in place."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise

from sparsecore.toolkit import Array, IndexOps, Namespace


def entry_chunks(count: int, size: int) -> Iterator[slice]:
    step = max(1, size)
    return (slice(start, min(start + step, count)) for start in range(0, count, step))


def weighted_chunks(xp: Namespace, weights: Array, size: int) -> Iterator[slice]:
    """Split items so that each slice weighs at most `size`, plus its last item."""
    index = IndexOps(xp)
    total, offsets = index.total(weights), index.offsets(weights)
    marks = xp.arange(0, total, size, dtype=xp.int64, device=weights.device)
    starts = xp.searchsorted(offsets, marks)
    bounds = [*(int(starts[chunk]) for chunk in range(starts.shape[0])), weights.shape[0]]
    return (slice(start, stop) for start, stop in pairwise(bounds) if start < stop)


class Windows:
    """The sum of partial results that each cover a window of axis 0. Windows only move forward."""

    def __init__(self, xp: Namespace, like: Array, trailing: tuple[int, ...] = ()) -> None:
        self._xp, self._like, self._trailing = xp, like, trailing
        self._finished: list[Array] = []
        self._start = 0
        self._open = self._zeros(0)

    def _zeros(self, count: int) -> Array:
        return self._xp.zeros((count, *self._trailing), dtype=self._like.dtype, device=self._like.device)

    def _finish_up_to(self, start: int) -> Array:
        """Close everything before `start`, and return the rest of the open window."""
        length = self._open.shape[0]
        closed = min(start - self._start, length)
        if closed:
            # A copy, so that a few closed rows do not keep a long window alive.
            self._finished.append(self._xp.asarray(self._open[:closed, ...], copy=True))
        self._finished.append(self._zeros(start - self._start - closed))
        return self._open[closed:, ...] if closed < length else self._zeros(0)

    def add(self, start: int, partial: Array) -> None:
        carried = self._finish_up_to(start)
        if carried.shape[0]:
            partial = partial + self._xp.concat([carried, self._zeros(partial.shape[0] - carried.shape[0])])
        self._start, self._open = start, partial

    def total(self, size: int) -> Array:
        self._finish_up_to(size)
        return self._xp.concat(self._finished)
