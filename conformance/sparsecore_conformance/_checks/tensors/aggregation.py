"""Mean, min and max aggregation: through `CsrTensor`, and on the optional kernels themselves.

The tests of errors and of gradients cover softmax too.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from sparsecore.toolkit import Array

from ..._engine.calling import Function, Pattern, Results, Tensor
from ..._engine.helpers import offered
from ..._engine.target import Ops
from ..builders import probe, raising, special_variants, with_inputs
from ..cases import UNSORTED, WIDTHS, WORKED_EXAMPLE, Draw, from_rows, medium_cases, small_cases, wide_cases
from ..catalogue import REAL, Cases, check
from ..groups import gradient_cases, gradient_probe, tensor_probe


def max_matmul(S: Tensor, X: Array) -> Array:
    return S.matmul(X, reduce="max")


def min_matmul(S: Tensor, X: Array) -> Array:
    return S.matmul(X, reduce="min")


def max_and_min_matmul(S: Tensor, X: Array) -> Results:
    return S.matmul(X, reduce="max"), S.matmul(X, reduce="min")


def extremes_of_lines_and_batches(S: Tensor, batch: Tensor, Z: Array) -> Results:
    lines = [S.reduce(op, axis) for op in ("min", "max") for axis in (0, 1)]
    return lines, batch.matmul(Z, reduce="max")


def row_minima(S: Tensor) -> Array:
    return S.reduce("min", 1)


def column_minima(S: Tensor) -> Array:
    return S.reduce("min", 0)


def column_maxima(S: Tensor) -> Array:
    return S.reduce("max", 0)


def _extreme_cases(function: Function, dtype: str) -> Cases:
    # The inputs take few distinct values, so ties are everywhere.
    draw = Draw("extremes", dtype)
    for name, pattern in (small_cases() | medium_cases()).items():
        yield name, probe(function, draw, {"A": pattern, "X": draw.dense(pattern.shape[1], 3)})
    for width in WIDTHS:
        yield f"width {width}", probe(function, draw, {"A": UNSORTED, "X": draw.dense(4, width)})
    for width in (1, 64) if dtype == "float32" else (2,):
        base = probe(function, draw, {"A": WORKED_EXAMPLE, "X": draw.dense(3, width)})
        for how, variant in special_variants(base, (np.nan, np.inf, -np.inf, 0)):
            yield f"width {width}, {how}", variant


@check("CsrTensor aggregation", 30, dtypes=REAL)
def extremes(dtype: str, backend: Ops) -> Cases:
    yield from _extreme_cases(max_and_min_matmul, dtype)
    for name, pattern in small_cases().items():
        yield name, tensor_probe(extremes_of_lines_and_batches, pattern, Draw(name, dtype))
    for name, pattern in wide_cases().items():
        yield name, tensor_probe(row_minima, pattern, Draw(name, dtype))


def extreme_entries(ops: Any, A: Pattern, a: Array, X: Array) -> list[Array]:
    return [offered(ops.csr_extreme_entries(A, a, X, op)) for op in ("min", "max")]


@check("csr_extreme_entries", 30, dtypes=REAL, needs="csr_extreme_entries")
def ties(dtype: str, backend: Ops) -> Cases:
    return _extreme_cases(extreme_entries, dtype)


def means(S: Tensor, x: Array, X: Array) -> Results:
    return S.matmul(X, reduce="mean"), S.matmul(x, reduce="mean"), S.reduce("mean", 0), S.reduce("sum", 1)


def row_means(S: Tensor) -> Array:
    return S.reduce("mean", 1)


@check("CsrTensor aggregation", 30)
def mean(dtype: str, backend: Ops) -> Cases:
    for name, pattern in (small_cases() | medium_cases()).items():
        yield name, tensor_probe(means, pattern, Draw(name, dtype), slack=4)
    draw = Draw("large", dtype)
    yield "a sum beyond float16", probe(row_means, draw, {"A": from_rows(1, [0] * 64), "a": draw.wrap([2048] * 64)})


def row_softmax(S: Tensor) -> Tensor:
    return S.softmax()


def column_softmax(S: Tensor) -> Tensor:
    return S.softmax(0)


def attention(batch: Tensor, X: Array) -> Array:
    return batch.softmax() @ X


@check("CsrTensor aggregation", 10, 30, 31, dtypes=("complex64",))
def errors(dtype: str, backend: Ops) -> Cases:
    for function in (max_matmul, column_minima, row_softmax):
        base = tensor_probe(function, WORKED_EXAMPLE, Draw("", dtype))
        yield "complex values", raising(base, "DTypeError")


@check("CsrTensor gradients", 28, 30, 31, dtypes=REAL, needs="vjp")
def aggregation(dtype: str, backend: Ops) -> Cases:
    yield from gradient_cases([row_softmax, column_softmax, attention], dtype, backend)
    yield from gradients_of_extremes(dtype)


def gradients_of_extremes(dtype: str) -> Cases:
    # Finite differences need inputs without ties.
    draw = Draw("apart", dtype)
    apart = {"a": draw.wrap([1, -2, 3, 0.5]), "X": draw.wrap([[5, -1], [2, 3], [-0.5, 1.5]])}
    for function in (max_matmul, min_matmul, column_maxima):
        base = gradient_probe(function, WORKED_EXAMPLE, draw)
        yield "worked example", with_inputs(base, {name: item for name, item in apart.items() if name in base.inputs})
