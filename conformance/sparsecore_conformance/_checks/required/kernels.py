"""Each kernel that takes values, under each aspect of the contract."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np

import sparsecore as sc
from sparsecore.toolkit import HALF_DTYPES, Array

from ..._engine.calling import Call, Pattern
from ..._engine.combinators import InTurn, Piped, Rewritten
from ..._engine.inputs import OTHER_LAYOUTS, Dense, Handle, Input, Layout
from ..._engine.probing import Probe
from ..._engine.target import Ops
from .. import methods
from ..builders import arrays_of, handles_of, probe, with_inputs, with_number
from ..calls import EVERY_FLAG, KERNELS, Kernel
from ..cases import UNSORTED, WIDTHS, WORKED_EXAMPLE, Draw, medium_cases, named_cases, small_cases, without_duplicates
from ..catalogue import SPREAD, Cases, check

Aspect: TypeAlias = Callable[[Kernel, str], Cases]


def _for_each_kernel(
    *rules: int, dtypes: tuple[str, ...] | None = None, needs_width: bool = False
) -> Callable[[Aspect], Aspect]:
    """Register an aspect as a check of each kernel, under these rules and the kernel's own."""

    def register(aspect: Aspect) -> Aspect:
        def cases(kernel: Kernel, dtype: str, backend: Ops) -> Cases:
            return aspect(kernel, dtype)

        for kernel in KERNELS.values():
            if kernel.has_width or not needs_width:
                check(kernel.name, *rules, kernel.rule, aspect=aspect.__name__, dtypes=dtypes)(partial(cases, kernel))
        return aspect

    return register


def _evenly_spread(count: int, most: int) -> Iterator[int]:
    """Yield at most `most` indices below `count`."""
    yield from np.linspace(0, count - 1, min(most, count)).astype(int)


def _probes_on(
    kernel: Kernel, dtype: str, cases: dict[str, Handle], *, width: int = 3, scale: float = 0.0, most: int = 4
) -> Cases:
    """Yield at most `most` of the kernel's probes on each case. `scale` is as in `Draw`."""
    for name, pattern in cases.items():
        probes = list(kernel.probes(pattern, Draw(name, dtype, scale), width))
        for at in _evenly_spread(len(probes), most):
            yield name, probes[at]


@_for_each_kernel(1, 2)
def entries(kernel: Kernel, dtype: str) -> Cases:
    return _probes_on(kernel, dtype, small_cases() | medium_cases(), most=13)


@_for_each_kernel(needs_width=True)
def widths(kernel: Kernel, dtype: str) -> Cases:
    for width in WIDTHS:
        cases = named_cases("worked example", "square, unsorted")
        # Vector routes have their own code, which must cope with the awkward patterns too.
        if width in (0, 1, 16, 64):
            cases = small_cases() | named_cases("every row length to 35", "one very long row")
        for case, base in _probes_on(kernel, dtype, cases, width=width):
            yield f"{case}, width {width}", base


@_for_each_kernel(3, dtypes=SPREAD)
def zeros(kernel: Kernel, dtype: str) -> Cases:
    for case, base in _probes_on(kernel, dtype, named_cases("worked example", "sorted duplicates", "full")):
        for name in arrays_of(base):
            for where in (np.s_[::2], np.s_[1::2], np.s_[2:], np.s_[:]):
                yield f"{case}, zeros in {name}", with_number(base, name, where, 0)


def _takes_infinity(kernel: Kernel, base: Probe) -> bool:
    """Whether (a + b) * inf or a * inf + b * inf is computed is left open, so no infinity may multiply a duplicate."""
    if kernel.name == "csr_sampled_matmul" or kernel.dense_result_or_operand:
        return True
    return all(without_duplicates(handle).nnz == handle.nnz for handle in handles_of(base).values())


def with_non_finite(kernel: Kernel, case: str, base: Probe, places: int) -> Cases:
    """Put NaN or an infinity in a few places of each array, and then make each other array all zeros."""
    takes_infinity = _takes_infinity(kernel, base)
    arrays = arrays_of(base)
    for name, item in arrays.items():
        others = [other for other in arrays if other != name]
        for place in _evenly_spread(item.array.size, places):
            infinity = np.inf if place % 2 else -np.inf
            numbers = (np.nan, infinity) if takes_infinity else (np.nan,)
            for number in numbers:
                poisoned = with_number(base, name, place, number)
                yield f"{case}, {number} in {name}", poisoned
                for other in others:
                    yield f"{case}, {number} in {name} against zeros", with_number(poisoned, other, np.s_[:], 0)


@_for_each_kernel(4)
def non_finite(kernel: Kernel, dtype: str) -> Cases:
    places = 6 if kernel.has_width or kernel.dense_result_or_operand else 2
    for case, base in _probes_on(kernel, dtype, named_cases("worked example", "unsorted rows")):
        yield from with_non_finite(kernel, case, base, places)
    # Mistakes in vector code, padded rows and dense shortcuts show only on larger inputs.
    for width in (1, 17, 64) if kernel.has_width else (3,):
        for case, base in _probes_on(kernel, dtype, named_cases("every row length to 35"), width=width, most=2):
            yield from with_non_finite(kernel, f"{case}, width {width}", base, places=2)


@check("csr_sampled_sparse_matmul", 4, 22, dtypes=("float64",))
def infinities(dtype: str, backend: Ops) -> Cases:
    draw = Draw("infinities", dtype)
    square = small_cases()["symmetric pattern"]
    every_cell = Handle(np.arange(0, 17, 4), np.tile(np.arange(4), 4), (4, 4))
    for flags in EVERY_FLAG:
        inputs = {"P": every_cell, "L": square, "R": square, **flags._asdict()}
        base = probe(methods.sampled_sparse_matmul, draw, inputs)
        for name, place in itertools.product(arrays_of(base), range(square.nnz)):
            yield f"inf in {name}", with_number(base, name, place, np.inf)


def subtract_from_itself(ops: Ops, A: Pattern, a: Array) -> Array:
    return ops.csr_add(ops.csr_add_prepare(A, A), a, a, 1, -1)


def add_on_one_handle(ops: Ops, A: Pattern, a: Array, b: Array) -> Array:
    return ops.csr_add(ops.csr_add_prepare(A, A), a, b, 2, 3)


@check("csr_add", 3, 4, 20)
def coefficients(dtype: str, backend: Ops) -> Cases:
    draw = Draw("coefficients", dtype)
    numbers: list[complex] = [0, 1, -1, 2.5]
    if draw.is_complex:
        numbers.append(1j)
    for alpha, beta in itertools.product(numbers, repeat=2):
        other = without_duplicates(draw.near(UNSORTED))
        base = probe(methods.add, draw, {"A": UNSORTED, "B": other, "alpha": alpha, "beta": beta})
        yield f"alpha {alpha}, beta {beta}", base
        for name in arrays_of(base):
            yield f"alpha {alpha}, beta {beta}, NaN in {name}", with_number(base, name, 0, np.nan)
    for name, pattern in named_cases("full", "worked example").items():
        yield f"{name}, minus itself", probe(subtract_from_itself, draw, {"A": pattern})
        yield f"{name}, one handle twice", probe(add_on_one_handle, draw, {"A": pattern, "b": draw.dense(pattern.nnz)})


def in_other_layouts(item: Dense) -> Iterator[Dense]:
    for layout in OTHER_LAYOUTS:
        yield replace(item, layout=layout)
    for axis in range(item.array.ndim):
        yield replace(item, array=item.array.take([0], axis), layout="broadcast", shape=item.array.shape)


@_for_each_kernel(5)
def layouts(kernel: Kernel, dtype: str) -> Cases:
    shared_layouts: tuple[Layout, ...] = ("F", "strided")
    for width in (1, 4, 35) if kernel.has_width else (3,):
        for case, base in _probes_on(kernel, dtype, named_cases("full", "worked example"), width=width):
            arrays = arrays_of(base)
            for name, item in arrays.items():
                for variant in in_other_layouts(item):
                    yield f"{case}, width {width}, {variant.layout} {name}", with_inputs(base, {name: variant})
            for layout in shared_layouts:
                every = {name: replace(item, layout=layout) for name, item in arrays.items()}
                yield f"{case}, width {width}, all {layout}", with_inputs(base, every)


# Scales at which a product of two numbers is still far from overflow and underflow.
_EXTREME_SCALES = {"float16": 8.0, "float64": 1e100, "complex128": 1e100}


@_for_each_kernel(6)
def precision(kernel: Kernel, dtype: str) -> Cases:
    rounding = partial(_probes_on, kernel, dtype, scale=1.0)
    yield from rounding(named_cases("one entry", "worked example", "full", "every row length to 35"))
    yield from rounding(named_cases("square, unsorted"), width=70)
    yield from rounding(named_cases("300 duplicates of a cell"), width=1)
    yield from rounding(named_cases("one very long row"), width=4, most=2)
    extreme = _EXTREME_SCALES.get(dtype, 1e12)
    for scale in (1 / extreme, extreme):
        for case, base in _probes_on(kernel, dtype, named_cases("full"), scale=scale):
            yield f"{case}, scaled by {scale:g}", base
    if dtype in HALF_DTYPES:
        yield from long_sums_of_ones(kernel, dtype)


def long_sums_of_ones(kernel: Kernel, dtype: str) -> Cases:
    """A half-precision sum of ones stalls at 256 or 2048."""
    if kernel.name == "csr_sampled_matmul":
        pattern, width = WORKED_EXAMPLE, 3000
    else:
        pattern, width = Handle(np.array([0, 3000]), np.zeros(3000, int), (1, 1)), 1
    for base in kernel.probes(pattern, Draw("ones", dtype), width):
        # With the long row in both factors, the sum would overflow float16.
        if base.call is not methods.sampled_sparse_matmul_on_one_handle:
            ones = {name: replace(item, array=np.ones_like(item.array)) for name, item in arrays_of(base).items()}
            yield "3000 ones", with_inputs(base, ones)


@_for_each_kernel(9)
def repeatability(kernel: Kernel, dtype: str) -> Cases:
    cases = named_cases("square, unsorted") | {"1,500 entries": Draw("repeat", dtype).pattern((40, 30), 1500)}
    for width in (1, 64) if kernel.has_width else (9,):
        for case, base in _probes_on(kernel, dtype, cases, width=width, scale=1.0):
            yield f"{case}, width {width}", replace(base, repeatable=True)


def add_by_plan(ops: Ops, plan: sc.CsrAddition[Any, Any], a: Array, b: Array, alpha: complex, beta: complex) -> Array:
    return ops.csr_add(plan, a, b, alpha, beta)


def _with_other_values(call: Call, sources: dict[str, str]) -> Call:
    return InTurn(call, [{}, sources])


def called_twice(kernel: Kernel, case: str, base: Probe, draw: Draw, changing: Sequence[str] = ()) -> Cases:
    """Call again with other numbers in the arrays named in `changing`, or in all: in new arrays, and in the same."""
    arrays = arrays_of(base)
    sources = {name: f"{name}2" for name in changing or arrays}
    extended = with_inputs(base, {source: draw.dense(*arrays[name].array.shape) for name, source in sources.items()})
    for how, twice in (("other values", _with_other_values), ("values rewritten in place", Rewritten)):
        if kernel.name == "csr_add":
            # Both calls get one plan, as that is where a backend would keep something.
            call: Call = Piped(methods.add_prepare, "plan", twice(add_by_plan, sources))
        else:
            call = twice(base.call, sources)
        yield f"{case}, {how}", replace(extended, call=call)


@_for_each_kernel(11, dtypes=SPREAD)
def reuse(kernel: Kernel, dtype: str) -> Cases:
    """Two calls in one probe: nothing of the first may leak into the second, or be overwritten by it."""
    draw = Draw("reuse", dtype)
    for case, base in _probes_on(kernel, dtype, named_cases("worked example", "full")):
        yield from called_twice(kernel, case, base, draw)


def on_twins(case: str, base: Probe) -> Cases:
    """For each handle, call again on one that differs only in its columns."""
    for name, handle in handles_of(base).items():
        twin = replace(handle, indices=(handle.indices + 1) % handle.shape[1])
        inputs: dict[str, Input] = {**base.inputs, f"{name}2": twin}
        on_both = InTurn(base.call, [{}, {name: f"{name}2"}])
        yield f"{case}, a twin of {name}", replace(base, call=on_both, inputs=inputs)


@_for_each_kernel(11, dtypes=SPREAD)
def lookalikes(kernel: Kernel, dtype: str) -> Cases:
    """Patterns that differ only in their columns, and a handle whose stored values have another dtype."""
    other_dtype = "complex64" if dtype == "float32" else "float32"
    for case, base in _probes_on(kernel, dtype, named_cases("permutation", "worked example")):
        yield from on_twins(case, base)
        for name, handle in handles_of(base).items():
            yield f"{case}, {name} stores {other_dtype}", with_inputs(base, {name: replace(handle, dtype=other_dtype)})


@_for_each_kernel(13, dtypes=SPREAD)
def origins(kernel: Kernel, dtype: str) -> Cases:
    for case, base in _probes_on(kernel, dtype, named_cases("worked example", "no entries")):
        for origin in ("indices", "moved", "transposed"):
            handles = {name: replace(handle, origin=origin) for name, handle in handles_of(base).items()}
            yield f"{case}, from {origin}", with_inputs(base, handles)
