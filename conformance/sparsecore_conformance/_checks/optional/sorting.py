"""`csr_sort_coordinates`, for which NumPy's `lexsort` gives the expected result, and `csr_from_coo`."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

import sparsecore as sc
from sparsecore.toolkit import Array, index_dtype

from ..._engine.calling import Namespace, Shape
from ..._engine.combinators import InTurn, Rewritten
from ..._engine.helpers import clone, pattern_parts, scribble, served
from ..._engine.inputs import OTHER_LAYOUTS, Dense, Handle, Input
from ..._engine.probing import Probe
from ..._engine.target import Ops
from ..builders import arrays_of, probe, with_inputs
from ..cases import Draw, from_cells, large_cases, medium_cases, named_cases, small_cases, wide_cases
from ..catalogue import ONCE, Cases, check

_NAME = "csr_sort_coordinates"
_LONG_ROW = "a row of 70,001 entries"


def sorted_on_the_host(rows: NDArray[Any], columns: NDArray[Any], shape: Shape) -> dict[str, Any]:
    """Return the merged pattern, the stable order, and the entry that each sorted coordinate falls in."""
    order = np.lexsort((columns, rows))
    rows, columns = rows[order], columns[order]
    starts_a_cell = np.ones(len(order), bool)
    starts_a_cell[1:] = (rows[1:] != rows[:-1]) | (columns[1:] != columns[:-1])
    merged = from_cells(rows[starts_a_cell], columns[starts_a_cell], shape)
    pattern = {"shape": shape, "nnz": merged.nnz, "indptr": merged.indptr, "indices": merged.indices}
    bits = np.iinfo(index_dtype(np, shape, merged.nnz)).bits
    return {"pattern": pattern, "index bits": bits, "order": order, "slots": np.cumsum(starts_a_cell) - 1}


def _parts(ops: Ops, handle: Any, order: Array, slots: Array | None) -> dict[str, Any]:
    if slots is None:
        slots = ops.xp.arange(order.shape[0], device=order.device)
    pattern = pattern_parts(ops, handle)
    bits = ops.xp.iinfo(pattern["indices"].dtype).bits
    return {"pattern": pattern, "index bits": bits, "order": order, "slots": slots}


def sort(ops: Any, oracle: bool, rows: Array, columns: Array, shape: Shape) -> dict[str, Any]:
    if oracle:
        return sorted_on_the_host(rows, columns, shape)
    return _parts(ops, *ops.csr_sort_coordinates(rows, columns, shape))


def sort_and_write_the_inputs(
    ops: Any, xp: Namespace, oracle: bool, rows: Array, columns: Array, shape: Shape
) -> dict[str, Any]:
    """The handle must not keep the arrays, as they are the user's."""
    if oracle:
        return sorted_on_the_host(rows, columns, shape)
    rows, columns = clone(xp, (rows, columns))
    result = ops.csr_sort_coordinates(rows, columns, shape)
    scribble(ops, rows, columns)
    return _parts(ops, *result)


def _sort_probe(pattern: Handle, order: NDArray[Any], width: str = "int64") -> Probe:
    rows, columns = (Dense(axis[order].astype(width)) for axis in (pattern.rows, pattern.indices))
    return Probe(sort, {"rows": rows, "columns": columns, "shape": pattern.shape})


def _shuffled(name: str, pattern: Handle) -> Probe:
    """Use int32 where the shape allows it, as keys made from those overflow first."""
    order = Draw(name, "float32").rng.permutation(pattern.nnz)
    return _sort_probe(pattern, order, "int32" if max(pattern.shape) < 2**31 else "int64")


@check(_NAME, 36, 1, dtypes=ONCE, needs=_NAME)
def patterns(dtype: str, backend: Ops) -> Cases:
    for name, pattern in (small_cases() | medium_cases()).items():
        as_stored = np.arange(pattern.nnz)
        yield f"{name}, as stored", _sort_probe(pattern, as_stored)
        yield f"{name}, backwards", _sort_probe(pattern, as_stored[::-1])
        yield f"{name}, shuffled", _shuffled(name, pattern)


def _far_apart(shape: Shape, count: int) -> Handle:
    """Return cells all over the shape. Some repeat, and some differ from another in the lowest bit alone."""
    draw = Draw(f"{shape} {count}", "float32")
    rows, columns = (draw.rng.integers(0, size, count) for size in shape)
    rows[0], columns[0] = shape[0] - 1, shape[1] - 1
    third = count // 3
    rows[-third:] = rows[:third]
    columns[-third:] = np.maximum(columns[:third] - draw.rng.integers(0, 2, third), 0)
    return from_cells(rows, columns, shape)


def _overflowing_shapes() -> Iterator[tuple[str, Shape]]:
    yield "keys past 2**31", (50_000, 50_000)
    yield "keys past 2**32", (70_001, 70_001)
    yield "keys past 2**32 in few rows", (5, 2**31 - 1)
    yield "keys past 2**53, and past 2**64 with a position", (300, 2**54)
    yield "keys past 2**63", (3, 2**62)
    yield "keys past 2**64", (5000, 2**62)


@check(_NAME, 36, 7, dtypes=ONCE, needs=_NAME)
def large(dtype: str, backend: Ops) -> Cases:
    for name, pattern in (wide_cases() | {_LONG_ROW: large_cases()[_LONG_ROW]}).items():
        yield name, _shuffled(name, pattern)
    # A sort usually changes its method with the count.
    for count in (12, 20_000):
        for name, shape in _overflowing_shapes():
            yield f"{count} coordinates, {name}", _shuffled(name, _far_apart(shape, count))


@check(_NAME, 36, 5, dtypes=ONCE, needs=_NAME)
def layouts(dtype: str, backend: Ops) -> Cases:
    base = _shuffled("layouts", small_cases()["square, unsorted"])
    for name, item in arrays_of(base).items():
        for layout in OTHER_LAYOUTS:
            yield f"{layout} {name}", with_inputs(base, {name: replace(item, layout=layout)})
        repeated = Dense(item.array[:1], "broadcast", shape=item.array.shape)
        yield f"broadcast {name}", with_inputs(base, {name: repeated})
        yield f"{name} alone in int64", with_inputs(base, {name: Dense(item.array.astype(np.int64))})


@check(_NAME, 36, 9, 11, dtypes=ONCE, needs=_NAME)
def reuse(dtype: str, backend: Ops) -> Cases:
    pattern = small_cases()["square, unsorted"]
    base, other = _shuffled("first", pattern), _shuffled("second", pattern)
    for name in ("rows", "columns"):
        sources = {name: f"{name}2"}
        inputs: dict[str, Input] = {**base.inputs, f"{name}2": other.inputs[name]}
        yield f"other {name}", Probe(InTurn(sort, [{}, sources]), inputs)
        yield f"{name} rewritten in place", Probe(Rewritten(sort, sources), inputs)
    crowded = Draw("repeat", dtype).pattern((40, 30), 20_000)
    yield "20,000 coordinates", replace(_shuffled("repeat", crowded), repeatable=True)


@check(_NAME, 36, 12, 34, dtypes=ONCE, needs=_NAME)
def aliasing(dtype: str, backend: Ops) -> Cases:
    for name, pattern in named_cases("diagonal", "full", "sorted duplicates", "worked example").items():
        for width in ("int32", "int64"):
            base = _sort_probe(pattern, np.arange(pattern.nnz), width)
            yield f"{name}, {width}", replace(base, unshared=True)
            yield f"{name}, {width}, inputs written afterwards", replace(base, call=sort_and_write_the_inputs)


def build(ops: Any, oracle: bool, rows: Array, columns: Array, x: Array, shape: Shape) -> tuple[Any, Array]:
    if oracle:
        handle, values = sc.CsrTensor.from_coo(rows, columns, x, shape, backend=ops).into_parts()
    else:
        handle, values = served(ops.csr_from_coo, rows, columns, x, shape)
    return pattern_parts(ops, handle), values


def declines(ops: Any, oracle: bool, rows: Array, columns: Array, x: Array, shape: Shape) -> bool:
    return oracle or ops.csr_from_coo(rows, columns, x, shape) is NotImplemented


@check("csr_from_coo", 35, 1, aspect="patterns", needs="csr_from_coo")
def whole_matrices(dtype: str, backend: Ops) -> Cases:
    for name, pattern in (small_cases() | medium_cases()).items():
        draw = Draw(name, dtype)
        inputs: dict[str, Input] = {**_shuffled(name, pattern).inputs, "x": draw.dense(pattern.nnz)}
        yield name, replace(probe(build, draw, inputs, terms=pattern.nnz), unshared=True)
    draw = Draw("outside", dtype)
    for cell in ((-1, 0), (0, -1), (2, 0), (0, 3), (2**31 - 1, 0)):
        rows, columns = (Dense(np.array([0, index, 1])) for index in cell)
        inputs = {"rows": rows, "columns": columns, "x": draw.dense(3), "shape": (2, 3)}
        yield f"{cell} in a 2x3 matrix", probe(declines, draw, inputs)
