"""Each kernel that takes values, under each aspect of the contract."""

from __future__ import annotations

import ast
import itertools
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, get_args

import numpy as np

from sparsecore._dtypes import HALF_DTYPES
from sparsecore._registry import AnyBackend

from .._cases import UNSORTED, WIDTHS, WORKED_EXAMPLE, Draw, medium_cases, small_cases, without_duplicates
from .._inputs import Dense, Handle, Layout
from ..probe import Probe
from .calls import ADD, KERNELS, Kernel, arrays_of, probe, with_inputs
from .catalogue import SPREAD, Cases, check

Aspect = Callable[[Kernel, str], Cases]

_WITH_WIDTH = ("csr_matmul", "csr_sampled_matmul")


def _aspect(
    *rules: int, only: tuple[str, ...] = (), dtypes: tuple[str, ...] | None = None
) -> Callable[[Aspect], Aspect]:
    def register(aspect: Aspect) -> Aspect:
        for kernel in KERNELS:
            if not only or kernel.name in only:
                cases = partial(lambda kernel, dtype, backend: aspect(kernel, dtype), kernel)
                check(kernel.name, *rules, kernel.rule, aspect=aspect.__name__, dtypes=dtypes)(cases)
        return aspect

    return register


def _on(
    kernel: Kernel, dtype: str, cases: dict[str, Handle], width: int = 3, scale: float = 0.0, most: int = 4
) -> Cases:
    """Yield at most `most` of the kernel's calls on each case, evenly spread."""
    for name, pattern in cases.items():
        calls = list(kernel.calls(pattern, Draw(name, dtype, scale), width))
        for at in np.linspace(0, len(calls) - 1, min(most, len(calls))).astype(int):
            yield name, calls[at]


def _named(*names: str) -> dict[str, Handle]:
    return {name: {**small_cases(), **medium_cases()}[name] for name in names}


@_aspect(1, 2)
def entries(kernel: Kernel, dtype: str) -> Cases:
    return _on(kernel, dtype, small_cases() | medium_cases(), most=13)


@_aspect(only=_WITH_WIDTH)
def widths(kernel: Kernel, dtype: str) -> Cases:
    for width in sorted(WIDTHS):
        cases = _named("worked example", "square, unsorted")
        # Vector routes have their own code, which must cope with the awkward patterns too.
        if width in (0, 1, 16, 64):
            cases = small_cases() | _named("every row length to 35", "one very long row")
        yield from ((f"{name}, width {width}", call) for name, call in _on(kernel, dtype, cases, width))


def _changed(call: Probe, name: str, item: Dense, where: Any, number: complex) -> Probe:
    array = item.array.copy()
    array.reshape(-1)[where] = number
    return with_inputs(call, **{name: replace(item, array=array)})


@_aspect(3, dtypes=SPREAD)
def zeros(kernel: Kernel, dtype: str) -> Cases:
    for case, call in _on(kernel, dtype, _named("worked example", "sorted duplicates", "full")):
        for (name, item), where in itertools.product(arrays_of(call), (np.s_[::2], np.s_[1::2], np.s_[2:], np.s_[:])):
            yield f"{case}, zeros in {name}", _changed(call, name, item, where, 0)


def _poisoned(kernel: Kernel, case: str, call: Probe, places: int) -> Cases:
    handles = [item for item in call.inputs.values() if isinstance(item, Handle)]
    # Whether (a + b) * inf or a * inf + b * inf is computed is left open, so no infinity meets a duplicate.
    plain = kernel.name == "csr_sampled_matmul" or kernel.dense_result_or_operand
    plain = plain or all(without_duplicates(handle).nnz == handle.nnz for handle in handles)
    for name, item in arrays_of(call):
        for place in np.linspace(0, item.array.size - 1, min(item.array.size, places)).astype(int):
            for number in (np.nan, np.inf if place % 2 else -np.inf) if plain else (np.nan,):
                poisoned = _changed(call, name, item, place, number)
                yield f"{case}, {number} in {name}", poisoned
                for other, partner in arrays_of(call):
                    if other != name:
                        yield (
                            f"{case}, {number} in {name} against zeros",
                            _changed(poisoned, other, partner, np.s_[:], 0),
                        )


@_aspect(4)
def non_finite(kernel: Kernel, dtype: str) -> Cases:
    has_width = kernel.name in _WITH_WIDTH
    for case, call in _on(kernel, dtype, _named("worked example", "unsorted rows")):
        yield from _poisoned(kernel, case, call, 6 if has_width or kernel.dense_result_or_operand else 2)
    # Vector code, padded rows and dense shortcuts need more to show.
    for width in (1, 17, 64) if has_width else (3,):
        for case, call in _on(kernel, dtype, _named("every row length to 35"), width, most=2):
            yield from _poisoned(kernel, f"{case}, width {width}", call, 2)


@check("csr_sampled_sparse_matmul", 4, 22, dtypes=("float64",))
def infinities(dtype: str, backend: AnyBackend) -> Cases:
    draw, square = Draw("infinities", dtype), small_cases()["symmetric pattern"]
    for flags in itertools.product((False, True), repeat=2):
        call = probe(
            f"ops.csr_sampled_sparse_matmul(P, L, l, R, r, *{flags})",
            draw,
            P=Handle(np.arange(0, 17, 4), np.tile(np.arange(4), 4), (4, 4)),
            L=square,
            R=square,
        )
        for (name, item), place in itertools.product(arrays_of(call), range(square.nnz)):
            yield f"inf in {name}", _changed(call, name, item, place, np.inf)


@check("csr_add", 3, 4, 20)
def coefficients(dtype: str, backend: AnyBackend) -> Cases:
    draw = Draw("coefficients", dtype)
    for alpha, beta in itertools.product((0, 1, -1, 2.5, *([1j] * draw.is_complex)), repeat=2):
        call = probe(ADD, draw, A=UNSORTED, B=without_duplicates(draw.near(UNSORTED)), alpha=alpha, beta=beta)
        yield f"alpha {alpha}, beta {beta}", call
        for name, item in arrays_of(call):
            yield f"alpha {alpha}, beta {beta}, NaN in {name}", _changed(call, name, item, 0, np.nan)
    for name, pattern in _named("full", "worked example").items():
        yield f"{name}, minus itself", probe("ops.csr_add(ops.csr_add_prepare(A, A), a, a, 1, -1)", draw, A=pattern)
        yield (
            f"{name}, one handle twice",
            probe(ADD.replace("B", "A"), draw, A=pattern, b=draw.dense(pattern.nnz), alpha=2, beta=3),
        )


@_aspect(5)
def layouts(kernel: Kernel, dtype: str) -> Cases:
    sizes = (1, 4, 35) if kernel.name in _WITH_WIDTH else (3,)
    for width in sizes:
        for case, call in itertools.islice(_on(kernel, dtype, _named("full", "worked example"), width), 8):
            for (name, item), layout in itertools.product(arrays_of(call), get_args(Layout)[1:]):
                for variant in _laid_out(item, layout):
                    yield f"{case}, width {width}, {layout} {name}", with_inputs(call, **{name: variant})
            for layout in get_args(Layout)[1:3]:
                every = {name: replace(item, layout=layout) for name, item in arrays_of(call)}
                yield f"{case}, width {width}, all {layout}", with_inputs(call, **every)


def _laid_out(item: Dense, layout: Layout) -> Iterator[Dense]:
    if layout != "broadcast":
        yield replace(item, layout=layout)
        return
    for axis in range(item.array.ndim):
        yield replace(item, array=item.array.take([0], axis), layout=layout, shape=item.array.shape)


@_aspect(6)
def precision(kernel: Kernel, dtype: str) -> Cases:
    cases = _named("one entry", "worked example", "full", "every row length to 35")
    yield from _on(kernel, dtype, cases, 3, 1.0)
    yield from _on(kernel, dtype, _named("square, unsorted"), 70, 1.0)
    yield from _on(kernel, dtype, _named("300 duplicates of a cell"), 1, 1.0)
    yield from _on(kernel, dtype, _named("one very long row"), 4, 1.0, most=2)
    extreme = 8.0 if dtype == "float16" else 1e100 if dtype in ("float64", "complex128") else 1e12
    for scale in (1 / extreme, extreme):
        yield from (
            (f"{name}, scaled by {scale:g}", call) for name, call in _on(kernel, dtype, _named("full"), 3, scale)
        )
    if dtype in HALF_DTYPES:
        # A half-precision sum of ones stalls at 256 or 2048.
        long = Handle(np.array([0, 3000]), np.zeros(3000, int), (1, 1))
        for call in kernel.calls(
            WORKED_EXAMPLE if kernel.name == "csr_sampled_matmul" else long,
            Draw("ones", dtype),
            3000 if kernel.name == "csr_sampled_matmul" else 1,
        ):
            ones = {name: replace(item, array=np.ones_like(item.array)) for name, item in arrays_of(call)}
            # With the long row in both factors, the sum would overflow float16.
            if "v" not in ones:
                yield "3000 ones", with_inputs(call, **ones)


@_aspect(9)
def repeatability(kernel: Kernel, dtype: str) -> Cases:
    cases = {
        "square, unsorted": small_cases()["square, unsorted"],
        "1,500 entries": Draw("repeat", dtype).pattern((40, 30), 1500),
    }
    for width in (1, 64) if kernel.name in _WITH_WIDTH else (9,):
        for name, call in _on(kernel, dtype, cases, width, 1.0):
            yield f"{name}, width {width}", replace(call, repeatable=True)


def _renamed(expression: str, replacements: dict[str, str]) -> str:
    tree = ast.parse(expression, mode="eval")
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            node.id = replacements.get(node.id, node.id)
    return ast.unparse(tree)


@_aspect(11, dtypes=SPREAD)
def reuse(kernel: Kernel, dtype: str) -> Cases:
    """Two calls in one expression: nothing of the first may leak into the second, or be overwritten by it."""
    draw = Draw("reuse", dtype)
    for case, call in _on(kernel, dtype, _named("worked example", "full")):
        first, arrays = call.expression, arrays_of(call)
        if kernel.name == "csr_add":
            first = first.replace("ops.csr_add_prepare(A, B)", "plan")
        prefix = "((plan := ops.csr_add_prepare(A, B)) and None, " if kernel.name == "csr_add" else "("
        others = {f"{name}2": draw.dense(*item.array.shape) for name, item in arrays}
        call = with_inputs(call, **others)
        second = _renamed(first, {name: f"{name}2" for name, _ in arrays})
        yield f"{case}, other values", replace(call, expression=f"{prefix}{first}, {second})")
        copies = _renamed(first, {name: f"({name}1 := clone({name}))" for name, _ in arrays})
        rewritten = _renamed(first, {name: f"overwrite({name}1, {name}2)" for name, _ in arrays})
        yield f"{case}, values rewritten in place", replace(call, expression=f"{prefix}clone({copies}), {rewritten})")


@_aspect(11, dtypes=SPREAD)
def lookalikes(kernel: Kernel, dtype: str) -> Cases:
    """Patterns that differ only in their columns, and a handle whose stored values have another dtype."""
    for case, call in _on(kernel, dtype, _named("permutation", "worked example")):
        for name, item in call.inputs.items():
            if isinstance(item, Handle):
                twin = replace(item, indices=(item.indices + 1) % item.shape[1])
                both = f"({call.expression}, {_renamed(call.expression, {name: f'{name}2'})})"
                yield f"{case}, a twin of {name}", replace(with_inputs(call, **{f"{name}2": twin}), expression=both)
                other = replace(item, dtype="complex64" if dtype == "float32" else "float32")
                yield f"{case}, {name} stores {other.dtype}", with_inputs(call, **{name: other})


@_aspect(13, dtypes=SPREAD)
def origins(kernel: Kernel, dtype: str) -> Cases:
    for case, call in _on(kernel, dtype, _named("worked example", "no entries")):
        for origin in ("indices", "moved", "transposed"):
            handles = {
                name: replace(item, origin=origin) for name, item in call.inputs.items() if isinstance(item, Handle)
            }
            yield f"{case}, from {origin}", with_inputs(call, **handles)
