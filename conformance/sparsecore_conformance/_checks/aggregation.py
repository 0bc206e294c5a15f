"""Mean, min and max aggregation, and softmax: through `CsrTensor`, and on the optional kernels themselves."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, get_args

import numpy as np

from sparsecore._dtypes import HALF_DTYPES
from sparsecore._registry import AnyBackend

from .._cases import UNSORTED, WIDTHS, WORKED_EXAMPLE, Draw, from_rows, medium_cases, small_cases, wide_cases
from .._inputs import Layout
from ..probe import Probe
from .calls import arrays_of, probe, with_inputs
from .catalogue import Cases, check
from .frontend import tensor_probe
from .gradients import gradient_cases

_REAL = (*HALF_DTYPES, "float32", "float64")
_EXTREMES = "(tensor(A, a).matmul(X, reduce='max'), tensor(A, a).matmul(X, reduce='min'))"
_SOFTMAX = "(tensor(A, a).softmax(), tensor(A, a).softmax(0))"


def _special(call: Probe) -> Iterator[tuple[str, Probe]]:
    """Put a special number in each place of each array, and then in all; and vary the layout."""
    for name, item in arrays_of(call):
        places: list[Any] = [*range(min(item.array.size, 6)), np.s_[:3], np.s_[:]]
        for number, place in itertools.product((np.nan, np.inf, -np.inf, 0, -1e4), places):
            array = item.array.copy()
            array.reshape(-1)[place] = number
            yield f"{number} in {name}", with_inputs(call, **{name: Draw("", call.dtype).wrap(array)})
        for layout in get_args(Layout)[1:-1]:
            yield f"{layout} {name}", with_inputs(call, **{name: replace(item, layout=layout)})


def _extreme_cases(expression: str, dtype: str) -> Cases:
    # The inputs take few distinct values, so ties are everywhere.
    draw = Draw("extremes", dtype)
    for name, a in (small_cases() | medium_cases()).items():
        yield name, probe(expression, draw, A=a, X=draw.dense(a.shape[1], 3))
    for width in sorted(WIDTHS):
        yield f"width {width}", probe(expression, draw, A=UNSORTED, X=draw.dense(4, width))
    for width in (1, 64) if dtype == "float32" else (2,):
        for how, call in _special(probe(expression, draw, A=WORKED_EXAMPLE, X=draw.dense(3, width))):
            if "-10000" not in how:
                yield f"width {width}, {how}", call


@check("CsrTensor aggregation", 30, dtypes=_REAL)
def extremes(dtype: str, backend: AnyBackend) -> Cases:
    yield from _extreme_cases(_EXTREMES, dtype)
    for name, a in small_cases().items():
        expression = (
            "[S.reduce(op, axis) for op in ('min', 'max') for axis in (0, 1)], tensor(A, H).matmul(Z, reduce='max')"
        )
        yield name, tensor_probe(f"({expression})", a, Draw(name, dtype))
    for name, a in wide_cases().items():
        yield name, tensor_probe("S.reduce('min', 1)", a, Draw(name, dtype))


@check("csr_extreme_entries", 30, dtypes=_REAL, needs="csr_extreme_entries")
def ties(dtype: str, backend: AnyBackend) -> Cases:
    expression = "[offered(ops.csr_extreme_entries(A, a, X, op)) for op in ('min', 'max')]"
    return _extreme_cases(expression, dtype)


@check("CsrTensor aggregation", 30)
def mean(dtype: str, backend: AnyBackend) -> Cases:
    expression = "(S.matmul(X, reduce='mean'), S.matmul(x, reduce='mean'), S.reduce('mean', 0), S.reduce('sum', 1))"
    for name, a in (small_cases() | medium_cases()).items():
        yield name, tensor_probe(expression, a, Draw(name, dtype), slack=4)
    draw, many = Draw("large", dtype), from_rows(1, [0] * 64)
    yield "a sum beyond float16", probe("tensor(A, a).reduce('mean', 1)", draw, A=many, a=draw.wrap([2048] * 64))


@check("CsrTensor aggregation", 10, 30, 31, dtypes=("complex64",))
def errors(dtype: str, backend: AnyBackend) -> Cases:
    for expression in ("S.matmul(X, reduce='max')", "S.reduce('min', 0)", "S.softmax()"):
        yield expression, replace(tensor_probe(expression, WORKED_EXAMPLE, Draw("", dtype)), raises=("DTypeError",))


@check("CsrTensor softmax", 31, dtypes=_REAL)
def weights(dtype: str, backend: AnyBackend) -> Cases:
    draw = Draw("softmax", dtype)
    for name, a in (small_cases() | medium_cases()).items():
        # The error grows with the length of the sum, and the weights shrink with it.
        yield name, replace(probe(_SOFTMAX, draw, A=a), slack=2 if dtype in HALF_DTYPES else 16)
    call = replace(probe(_SOFTMAX, draw, A=WORKED_EXAMPLE), slack=8)
    yield from _special(call)
    for scores in ([1e4, 9992, -1e4, 1e4], [-1e4, -9992, -1e4, 3], [100, 101, 0, -200]):
        yield f"scores {scores}", with_inputs(call, a=draw.wrap(scores))
    yield "a batch", tensor_probe("tensor(A, H).softmax(1)", UNSORTED, draw, slack=8)


@check("csr_softmax_derivative", 31, dtypes=_REAL, needs="csr_softmax_derivative")
def entries(dtype: str, backend: AnyBackend) -> Cases:
    for name, a in (small_cases() | medium_cases()).items():
        draw = Draw(name, dtype)
        yield name, probe("offered(ops.csr_softmax_derivative(A, a, g))", draw, A=a, g=draw.dense(a.nnz))


@check("CsrTensor gradients", 28, 30, 31, dtypes=_REAL, needs="vjp")
def aggregation(dtype: str, backend: AnyBackend) -> Cases:
    yield from gradient_cases(["S.softmax()", "S.softmax(0)", "tensor(A, H).softmax() @ X"], dtype, backend)
    # Finite differences need inputs without ties.
    draw = Draw("apart", dtype)
    apart = {"a": draw.wrap([1, -2, 3, 0.5]), "X": draw.wrap([[5, -1], [2, 3], [-0.5, 1.5]])}
    for expression in ("S.matmul(X, reduce='max')", "S.matmul(X, reduce='min')", "S.reduce('max', 0)"):
        call = dict(gradient_cases([expression], dtype, backend))["worked example"]
        yield "worked example", with_inputs(call, **{name: item for name, item in apart.items() if name in call.inputs})
