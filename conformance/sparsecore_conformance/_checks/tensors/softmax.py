"""Softmax: through `CsrTensor`, and on the optional kernel for its derivative."""

from __future__ import annotations

from typing import Any

import numpy as np

from sparsecore.toolkit import HALF_DTYPES, Array

from ..._engine.calling import Pattern, Results, Tensor
from ..._engine.helpers import offered
from ..._engine.target import Ops
from ..builders import probe, special_variants, with_inputs
from ..cases import UNSORTED, WORKED_EXAMPLE, Draw, medium_cases, small_cases
from ..catalogue import REAL, Cases, check
from ..groups import tensor_probe


def both_axes(S: Tensor) -> Results:
    return S.softmax(), S.softmax(0)


def of_a_batch(batch: Tensor) -> Tensor:
    return batch.softmax(1)


@check("CsrTensor softmax", 31, dtypes=REAL)
def weights(dtype: str, backend: Ops) -> Cases:
    draw = Draw("softmax", dtype)
    # The error grows with the length of the sum, and the weights shrink with it.
    slack = 2 if dtype in HALF_DTYPES else 16
    for name, pattern in (small_cases() | medium_cases()).items():
        yield name, probe(both_axes, draw, {"A": pattern}, slack=slack)
    base = probe(both_axes, draw, {"A": WORKED_EXAMPLE}, slack=8)
    yield from special_variants(base, (np.nan, np.inf, -np.inf, 0, -1e4))
    for scores in ([1e4, 9992, -1e4, 1e4], [-1e4, -9992, -1e4, 3], [100, 101, 0, -200]):
        yield f"scores {scores}", with_inputs(base, {"a": draw.wrap(scores)})
    yield "a batch", tensor_probe(of_a_batch, UNSORTED, draw, slack=8)


def derivative(ops: Any, A: Pattern, a: Array, g: Array) -> Array:
    return offered(ops.csr_softmax_derivative(A, a, g))


@check("csr_softmax_derivative", 31, dtypes=REAL, needs="csr_softmax_derivative")
def entries(dtype: str, backend: Ops) -> Cases:
    for name, pattern in (small_cases() | medium_cases()).items():
        draw = Draw(name, dtype)
        yield name, probe(derivative, draw, {"A": pattern, "g": draw.dense(pattern.nnz)})
