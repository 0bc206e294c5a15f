"""What hooks may be given and the methods never are: long batches, awkward indices, and calls after another."""

from __future__ import annotations

import itertools
from dataclasses import replace
from typing import Any

import numpy as np

from sparsecore.toolkit import Array

from ..._engine.calling import Namespace, Pattern, Results, Tensor
from ..._engine.combinators import InTurn, Rewritten
from ..._engine.helpers import served
from ..._engine.inputs import OTHER_LAYOUTS, Dense, Input
from ..._engine.probing import Probe
from ..._engine.routes import Batched, Bound
from ..._engine.target import Ops
from .. import methods
from ..builders import arrays_of, probe, raising, with_inputs
from ..cases import WORKED_EXAMPLE, Draw, named_cases, small_cases, wide_cases
from ..catalogue import ONCE, REAL, SPREAD, Cases, check
from .optional_calls import BATCHABLE, REAL_KERNELS, plain_add, stacked

# Whole blocks, and a length that leaves a tail after blocks of any size up to 256.
_BATCH_LENGTHS = (1, 8, 9, 32, 257)


@check("csr_batched", 35, 29, dtypes=SPREAD, needs="csr_batched")
def lengths(dtype: str, backend: Ops) -> Cases:
    chosen = _BATCH_LENGTHS if dtype == "float32" else (9,)
    for length, kernel in itertools.product(chosen, BATCHABLE):
        if dtype in REAL or kernel.name not in REAL_KERNELS:
            probes = stacked(kernel, length).probes(WORKED_EXAMPLE, Draw(str(length), dtype), 3)
            # The first two differ in a flag or in the second operand.
            for base in itertools.islice(probes, 2 if length < 32 else 1):
                yield f"{kernel.name}, {length} matrices", replace(base, call=Batched(base.call))


@check("csr_batched", 35, 29, 5, dtypes=ONCE, needs="csr_batched")
def broadcasts(dtype: str, backend: Ops) -> Cases:
    """Each operand, and then all of them, is one array that the whole batch shares."""
    for kernel in BATCHABLE:
        for base in itertools.islice(stacked(kernel, 9).probes(WORKED_EXAMPLE, Draw("shared", dtype), 3), 2):
            batched = replace(base, call=Batched(base.call))
            shared = {
                name: replace(item, array=item.array[:1], layout="broadcast", shape=item.array.shape)
                for name, item in arrays_of(base).items()
            }
            for name, item in shared.items():
                yield f"{kernel.name}, one {name} for 9 matrices", with_inputs(batched, {name: item})
            yield f"{kernel.name}, one of everything for 9 matrices", with_inputs(batched, shared)


@check("csr_plain_add", 35, 29, aspect="batches", dtypes=SPREAD, needs="csr_plain_add")
def sums_of_batches(dtype: str, backend: Ops) -> Cases:
    draw = Draw("batches", dtype)
    left, right = named_cases("diagonal", "permutation").values()
    # A batch of 3 is as long as the values of one matrix.
    for first, second in (((3,), ()), ((), (3,)), ((1,), (9,)), ((9,), (9,)), ((2, 1), (3,)), ((0,), ())):
        values = {"a": draw.dense(*first, left.nnz), "b": draw.dense(*second, right.nnz)}
        inputs: dict[str, Input] = {"A": left, "B": right, "alpha": 2, "beta": -1, **values}
        yield f"leading axes {first} and {second}", probe(plain_add, draw, inputs)


def take(ops: Any, xp: Namespace, oracle: bool, v: Array, index: Array) -> Array:
    return xp.take(v, index) if oracle else served(ops.take_entries, v, index)


def _index_cases(dtype: str) -> Cases:
    draw = Draw("take", dtype)
    values = draw.wrap([1, 2, 3, 4, 5])
    for width in ("int32", "int64"):
        for index in ([0, 1, 2, 3, 4], [1, 2, 3], [0, 2, 4], [4, 3, 2, 1, 0], [0, 2, 1, 3, 4], [2, 2], [3]):
            base = probe(take, draw, {"v": values, "index": Dense(np.array(index, width))})
            yield f"{width} index {index}", replace(base, unshared=True)
        first, second = Dense(np.array([4, 0, 1], width)), Dense(np.array([4, 2, 1], width))
        for layout in OTHER_LAYOUTS:
            yield f"{layout} {width} index", probe(take, draw, {"v": values, "index": replace(first, layout=layout)})
        for twice in (InTurn(take, [{}, {"index": "index2"}]), Rewritten(take, {"index": "index2"})):
            yield f"another {width} index", probe(twice, draw, {"v": values, "index": first, "index2": second})


@check("take_entries", 35, 5, 11, dtypes=ONCE, needs="take_entries")
def index_arrays(dtype: str, backend: Ops) -> Cases:
    return _index_cases(dtype)


def own_indices(ops: Ops, A: Pattern) -> Results:
    return ops.csr_indices(A)


@check("bind", 35, 16, 18, aspect="index_arrays", dtypes=ONCE, needs="bind")
def lent_index_arrays(dtype: str, backend: Ops) -> Cases:
    for name, pattern in (small_cases() | named_cases("300 duplicates of a cell", "one very long row")).items():
        yield name, Probe(Bound(methods.transpose), {"A": pattern})
    for name, pattern in (named_cases("no rows", "worked example") | wide_cases()).items():
        yield name, Probe(Bound(own_indices), {"A": pattern})
    for name, base in _index_cases(dtype):
        yield f"take_entries, {name}", replace(base, call=Bound(base.call))


def product_after_another(S: Tensor, X: Array, a2: Array, X2: Array) -> Array:
    """The first call leaves behind a function that was bound for its operands."""
    S @ X
    return S.with_values(a2) @ X2


@check("bind", 35, 10, 11, dtypes=("float64",), needs="bind")
def later_operands(dtype: str, backend: Ops) -> Cases:
    draw, single = Draw("later", dtype), Draw("later", "float32")
    for trailing in ((), (3,)):
        values, rhs = draw.dense(4), draw.dense(3, *trailing)
        valid: dict[str, Input] = {"A": WORKED_EXAMPLE, "a": values, "X": rhs, "a2": values, "X2": rhs}
        for name, misfit in {"too many rows": (4, *trailing), "too few rows": (2, *trailing), "rank 0": ()}.items():
            yield name, raising(probe(product_after_another, draw, {**valid, "X2": draw.dense(*misfit)}), "ShapeError")
        unusual = {
            "other numbers": {"a2": draw.dense(4), "X2": draw.dense(3, *trailing)},
            **{f"{layout} values": {"a2": replace(values, layout=layout)} for layout in OTHER_LAYOUTS},
            **{f"a {layout} operand": {"X2": replace(rhs, layout=layout)} for layout in OTHER_LAYOUTS},
            "float32 values": {"a2": single.dense(4)},
            "a float32 operand": {"X2": single.dense(3, *trailing)},
            "an integer operand": {"X2": Dense(draw.rng.integers(-3, 4, (3, *trailing)))},
            "as many matrices as entries": {"a2": draw.dense(4, 4)},
            "as many operands as columns": {"X2": draw.dense(3, 3, 3)},
        }
        for name, changes in unusual.items():
            yield name, probe(product_after_another, draw, {**valid, **changes})
