"""The Hypothesis mode: generated patterns and numbers, shrunk on failure."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import hypothesis
import numpy as np
from hypothesis import strategies as st

from .._checks import methods
from .._checks.builders import arrays_of, with_inputs
from .._checks.calls import KERNELS
from .._checks.cases import Draw, from_rows
from .._engine.inputs import OTHER_LAYOUTS, Dense, Handle, Layout
from .._engine.probing import Probe

_SIZES = st.integers(0, 8) | st.integers(0, 70)
_WIDTHS = st.integers(0, 8) | st.integers(0, 300)
_LAYOUTS: tuple[Layout, ...] = ("C", *OTHER_LAYOUTS)

# Each operation that is fuzzed, with its rule.
OPERATIONS = {
    **{kernel.name: kernel.rule for kernel in KERNELS.values()},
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
def _variants(draw: st.DrawFn, item: Dense) -> Dense:
    """The array in any layout, with a zero or NaN in up to two places."""
    array = item.array.copy()
    if array.size:
        changes = st.tuples(st.integers(0, array.size - 1), st.sampled_from([0.0, np.nan]))
        for place, number in draw(st.lists(changes, max_size=2)):
            array.reshape(-1)[place] = number
    return replace(item, array=array, layout=draw(st.sampled_from(_LAYOUTS)))


@st.composite
def _probes(draw: st.DrawFn, operation: str, dtype: str) -> Probe:
    rows, columns = draw(_SIZES), draw(_SIZES)
    pattern = draw(_patterns(rows, columns))
    if operation == "csr_transpose_with_permutation":
        return Probe(methods.transpose, {"A": pattern})
    if operation == "csr_add_prepare":
        return Probe(methods.union, {"A": pattern, "B": draw(_patterns(rows, columns))})
    if operation == "csr_product_pattern":
        return Probe(methods.product_pattern, {"A": pattern, "B": draw(_patterns(columns, draw(_SIZES)))})
    seed = draw(st.integers(0, 999))
    scale = draw(st.sampled_from([0.0, 1.0]))
    probes = list(KERNELS[operation].probes(pattern, Draw(str(seed), dtype, scale), draw(_WIDTHS)))
    probe = probes[draw(st.integers(0, len(probes) - 1))]
    return with_inputs(probe, {name: draw(_variants(item)) for name, item in arrays_of(probe).items()})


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
