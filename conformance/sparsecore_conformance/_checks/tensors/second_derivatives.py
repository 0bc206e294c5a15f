"""Gradients of gradients, for every function whose first derivatives are checked."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import cast

from sparsecore.toolkit import DTYPES

from ..._engine.calling import Function
from ..._engine.combinators import Gradients, SecondGradients
from ..._engine.probing import Probe
from ..._engine.target import Ops
from ..cases import WORKED_EXAMPLE, Draw
from ..catalogue import Cases, check
from ..groups import gradient_probe
from . import aggregation, everyday, gradients

# Differences of differences in double precision are good to about five digits.
_TOLERANCE = 1e-4


def _second_order(first_order: Probe) -> Probe:
    first = cast("Gradients", first_order.call)
    slack = round(_TOLERANCE / DTYPES[first_order.dtype].epsilon)
    return replace(first_order, call=SecondGradients(first.call, first.variables), slack=slack)


def _cases(functions: Sequence[Function], dtype: str, backend: Ops) -> Cases:
    for function in functions:
        yield "worked example", _second_order(gradient_probe(function, WORKED_EXAMPLE, Draw("second", dtype)))


_GROUPS = {
    "batches": gradients.batches,
    "products": gradients.products,
    "sums": gradients.sums,
    "elementwise": gradients.elementwise,
    "structure": gradients.structure,
    "building": gradients.building,
    "everyday": everyday.gradients,
}
for _aspect, _group in _GROUPS.items():
    # The products' derivatives conjugate an operand.
    _dtypes = ("float32", "complex128") if _aspect == "products" else ("float32",)
    _register = check("CsrTensor second derivatives", 38, aspect=_aspect, dtypes=_dtypes, needs="vjp")
    _register(partial(_cases, _group.functions))


@check("CsrTensor second derivatives", 38, 30, 31, aspect="aggregation", dtypes=("float32",), needs="vjp")
def aggregation_cases(dtype: str, backend: Ops) -> Cases:
    yield from _cases([aggregation.row_softmax, aggregation.column_softmax, aggregation.attention], dtype, backend)
    for case, base in aggregation.gradients_of_extremes(dtype):
        yield case, _second_order(base)
