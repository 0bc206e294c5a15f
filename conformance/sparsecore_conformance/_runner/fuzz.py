"""The Hypothesis mode: generated patterns and numbers, shrunk on failure."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any, get_args

import hypothesis
import numpy as np
from hypothesis import strategies as st

from ._cases import Draw, from_rows
from ._checks.calls import KERNELS, arrays_of, with_inputs
from ._checks.patterns import PRODUCT, TRANSPOSE, UNION
from ._inputs import Handle, Layout
from .probe import Probe

_SIZES = st.integers(0, 8) | st.integers(0, 70)
OPERATIONS = {
    **{kernel.name: kernel.rule for kernel in KERNELS},
    "csr_transpose_with_permutation": 18,
    "csr_add_prepare": 19,
    "csr_product_pattern": 21,
}


@st.composite
def _patterns(draw: st.DrawFn, rows: int, columns: int) -> Handle:
    row = st.lists(st.integers(0, columns - 1), max_size=40) if columns else st.just([])
    filled = draw(st.dictionaries(st.integers(0, rows - 1), row, max_size=12)) if rows else {}
    tidy: Any = draw(st.sampled_from([list, sorted, lambda row: sorted(set(row))]))
    return from_rows(columns, *(tidy(filled.get(at, [])) for at in range(rows)))


@st.composite
def _probes(draw: st.DrawFn, operation: str, dtype: str) -> Probe:
    rows, columns = draw(_SIZES), draw(_SIZES)
    a = draw(_patterns(rows, columns))
    if operation == "csr_transpose_with_permutation":
        return Probe(TRANSPOSE, {"A": a})
    if operation == "csr_add_prepare":
        return Probe(UNION, {"A": a, "B": draw(_patterns(rows, columns))})
    if operation == "csr_product_pattern":
        return Probe(PRODUCT, {"A": a, "B": draw(_patterns(columns, draw(_SIZES)))})
    kernel = next(kernel for kernel in KERNELS if kernel.name == operation)
    numbers = Draw(str(draw(st.integers(0, 999))), dtype, draw(st.sampled_from([0.0, 1.0])))
    calls = list(kernel.calls(a, numbers, draw(st.integers(0, 8) | st.integers(0, 300))))
    call = calls[draw(st.integers(0, len(calls) - 1))]
    for name, item in arrays_of(call):
        array = item.array.copy()
        if array.size:
            changes = st.tuples(st.integers(0, array.size - 1), st.sampled_from([0.0, np.nan]))
            for place, number in draw(st.lists(changes, max_size=2)):
                array.reshape(-1)[place] = number
        call = with_inputs(
            call, **{name: replace(item, array=array, layout=draw(st.sampled_from(get_args(Layout)[:-1])))}
        )
    return call


def fuzz(operation: str, dtype: str, examples: int, seed: int, run: Callable[[Probe], Any]) -> None:
    """Call `run` on generated probes. If it raises, its last call is on the smallest one that makes it."""

    @hypothesis.seed(seed)
    @hypothesis.settings(
        max_examples=examples,
        derandomize=False,
        database=None,
        deadline=None,
        report_multiple_bugs=False,
        suppress_health_check=list(hypothesis.HealthCheck),
        phases=(hypothesis.Phase.generate, hypothesis.Phase.shrink),
    )
    @hypothesis.given(_probes(operation, dtype))
    def search(probe: Probe) -> None:
        run(probe)

    search()
