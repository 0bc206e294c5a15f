"""Reduction by key, in a fixed order and without atomics: sort the keys, then scan each run of equal ones."""

from __future__ import annotations

from typing import Literal, NamedTuple

from sparsecore.toolkit import Array, IndexOps, Namespace


class Runs(NamedTuple):
    order: Array
    """The stable sorting permutation."""
    depths: Array
    """How far each sorted key lies from the start of its run."""
    ends: Array
    """The last sorted position of each run."""
    longest: int


def runs_of(xp: Namespace, keys: Array) -> Runs:
    """`keys` must not be empty."""
    index = IndexOps(xp)
    order = xp.argsort(keys, stable=True)
    first = index.run_starts(xp.take(keys, order))
    starts, positions = xp.nonzero(first)[0], index.count_up(keys.shape[0], keys)
    depths = positions - xp.take(starts, index.offsets(first)[1:] - 1)
    return Runs(order, depths, xp.concat([starts[1:] - 1, positions[-1:]]), int(xp.max(depths)) + 1)


def reduce_runs(xp: Namespace, values: Array, runs: Runs, op: Literal["sum", "max"]) -> Array:
    """Return one result for each run, along axis 0. This never waits for the device."""
    values, depths = xp.take(values, runs.order, axis=0), xp.reshape(runs.depths, (-1, *[1] * (values.ndim - 1)))
    reach = 1
    while reach < runs.longest:
        earlier, later = values[:-reach, ...], values[reach:, ...]
        joined = earlier + later if op == "sum" else xp.maximum(earlier, later)
        values[reach:, ...] = xp.where(depths[reach:, ...] >= reach, joined, later)
        reach *= 2
    return xp.take(values, runs.ends, axis=0)


def scatter_reduce(xp: Namespace, values: Array, index: Array, size: int, op: Literal["sum", "max"]) -> Array:
    out = xp.zeros((size, *values.shape[1:]), dtype=values.dtype, device=values.device)
    if index.shape[0]:
        runs = runs_of(xp, index)
        out[xp.take(index, xp.take(runs.order, runs.ends))] = reduce_runs(xp, values, runs, op)
    return out
