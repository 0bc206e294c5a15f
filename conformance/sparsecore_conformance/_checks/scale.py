"""Sizes at which counters wrap and temporaries show."""

from __future__ import annotations

import itertools
from dataclasses import replace
from functools import partial

import numpy as np

from sparsecore._registry import AnyBackend

from .._cases import Draw, from_cells, from_rows, large_cases, transposed, wide_cases
from .._inputs import Dense, Handle
from ..probe import Probe
from .calls import ADD, KERNELS, Kernel, masked, probe
from .catalogue import ONCE, Cases, check
from .patterns import PRODUCT, TRANSPOSE, UNION

_MEMORY = 48 << 20


def _large(kernel: Kernel, dtype: str, backend: AnyBackend) -> Cases:
    for name, a in large_cases().items():
        if not kernel.dense_result_or_operand or a.shape[0] * a.shape[1] < 2**22:
            calls = list(kernel.calls(a, Draw(name, dtype), 2))
            yield from ((name, call) for call in (calls[:1] if kernel.name == "csr_add" else calls[:2]))
    corners, draw = large_cases()["rows times columns past 2**32"], Draw("corners", dtype)
    if kernel.name in ("csr_matmul", "csr_sampled_matmul"):
        yield from (("70,001 rows, width 1", call) for call in kernel.calls(corners, draw, 1))
    if kernel.name == "csr_sampled_sparse_matmul":
        for flags in itertools.product((False, True), repeat=2):
            yield "70,001 rows in each pattern", masked(draw, corners, corners, corners, flags)


def _broadcast(draw: Draw, stored: tuple[int, int], shape: tuple[int, int]) -> Dense:
    return replace(draw.dense(*stored), layout="broadcast", shape=shape)


def _wide_dense(operation: str, dtype: str, backend: AnyBackend) -> Cases:
    """Dense operands of a very wide pattern exist only as broadcasts, which no copy could hold."""
    draw, a = Draw("wide", dtype), from_rows(2**50, [2**50 - 1, 5, 5], [], [2**32])
    if operation == "csr_matmul":
        call = probe("ops.csr_matmul(A, a, X, False)", draw, A=a, X=_broadcast(draw, (1, 2), (2**50, 2)))
    elif operation == "csr_sampled_matmul":
        rhs = _broadcast(draw, (2, 1), (2, 2**50))
        call = probe("ops.csr_sampled_matmul(A, X, Y)", draw, A=a, X=draw.dense(3, 2), Y=rhs)
    else:
        tall = replace(large_cases()["rows times columns past 2**32"], shape=(70_001, 2**31 - 1))
        expression = f"ops.{operation}(A, G)"
        yield "2**31 - 1 columns", probe(expression, draw, A=tall, G=_broadcast(draw, (70_001, 1), tall.shape))
        call = probe(expression, draw, A=a, G=_broadcast(draw, (3, 1), a.shape))
    yield "2**50 columns", replace(call, may_refuse=True)


for _operation in ("csr_matmul", "csr_sampled_matmul", "csr_gather", "csr_to_dense_backward"):
    check(_operation, 7, aspect="wide", dtypes=ONCE)(partial(_wide_dense, _operation))


for _kernel in KERNELS:
    check(_kernel.name, 7, _kernel.rule, aspect="large", dtypes=ONCE)(partial(_large, _kernel))


@check("csr_transpose_with_permutation", 7, 18, aspect="large", dtypes=ONCE)
def large_transpose(dtype: str, backend: AnyBackend) -> Cases:
    return ((name, Probe(TRANSPOSE, {"A": a})) for name, a in large_cases().items())


@check("csr_add_prepare", 7, 19, aspect="large", dtypes=ONCE)
def large_union(dtype: str, backend: AnyBackend) -> Cases:
    for name, a in (wide_cases() | large_cases()).items():
        yield name, Probe(UNION, {"A": a, "B": Draw(name, dtype).near(a)})


def _selector(a: Handle) -> Handle:
    """Return a left factor that picks and merges the rows of `a`."""
    return from_rows(a.shape[0], [0], range(a.shape[0]), [], [a.shape[0] - 1, 0])


@check("csr_product_pattern", 7, 21, aspect="large", dtypes=ONCE)
def large_product(dtype: str, backend: AnyBackend) -> Cases:
    for name, a in wide_cases().items():
        yield name, Probe(PRODUCT, {"A": _selector(a), "B": a})
    corners, long_row, _ = large_cases().values()
    yield "rows times columns past 2**32", Probe(PRODUCT, {"A": corners, "B": corners})
    yield "a row of 70,001 entries", Probe(PRODUCT, {"A": _selector(long_row), "B": long_row})
    row = from_rows(2**16, range(2**16))
    yield "65,536 terms in one cell", Probe(PRODUCT, {"A": row, "B": transposed(row)})


@check("csr_add", 7, 20, aspect="wide", dtypes=ONCE)
def wide_add(dtype: str, backend: AnyBackend) -> Cases:
    for name, a in wide_cases().items():
        draw = Draw(name, dtype)
        yield name, probe(ADD, draw, A=a, B=draw.near(a), alpha=2, beta=-1)


@check("csr_sampled_sparse_matmul", 7, 22, aspect="wide", dtypes=ONCE)
def wide_masked(dtype: str, backend: AnyBackend) -> Cases:
    """A wide product, and the two products that its gradients need."""
    for name, a in wide_cases().items():
        draw = Draw(name, dtype)
        square = draw.pattern((a.shape[0], a.shape[0]), 20)
        yield name, masked(draw, draw.near(a), square, a)
        yield name, masked(draw, draw.near(a), square, a, (True, False))
        yield (
            name,
            probe("ops.csr_sampled_sparse_matmul(P, L, l, R, r, False, True)", draw, P=square, L=a, R=draw.near(a)),
        )


def _frugal(operation: str) -> None:
    def cases(dtype: str, backend: AnyBackend) -> Cases:
        return ((name, replace(call, memory=_MEMORY)) for name, call in _memory_probes(operation, dtype))

    check(operation, 8, aspect="memory", dtypes=("float64", "complex64") if "matmul" in operation else ("float64",))(
        cases
    )


def _memory_probes(operation: str, dtype: str) -> Cases:
    draw = Draw("memory", dtype)
    # Made dense, even as booleans, this takes 64 MiB.
    vast = draw.pattern((8192, 8192), 3000)
    if operation in ("csr_matmul", "csr_sampled_matmul", "csr_add", "csr_sampled_sparse_matmul"):
        kernel = next(kernel for kernel in KERNELS if kernel.name == operation)
        yield from (("rows times columns", call) for call in kernel.calls(vast, draw, 2))
        if "sparse" not in operation and operation != "csr_add":
            yield from (
                ("entries times width", call) for call in kernel.calls(draw.pattern((200, 200), 10_000), draw, 1024)
            )
    full = from_cells(*np.divmod(np.arange(200 * 200), 200), (200, 200))
    if operation == "csr_sampled_sparse_matmul":
        diagonal = from_cells(np.arange(200), np.arange(200), (200, 200))
        for flags in ((False, False), (True, True)):
            yield "8 million terms", masked(draw, diagonal, full, full, flags)
    expression = {"csr_product_pattern": PRODUCT, "csr_add_prepare": UNION, "csr_transpose_with_permutation": TRANSPOSE}
    if operation in expression:
        yield "rows times columns", Probe(expression[operation], {"A": vast, "B": vast})
    if operation == "csr_product_pattern":
        yield "8 million terms", Probe(PRODUCT, {"A": full, "B": full})
    if operation in ("csr_gather", "csr_to_dense_backward"):
        dense = _broadcast(draw, (1, 4096), (4096, 4096))
        yield "a broadcast operand", probe(f"ops.{operation}(A, G)", draw, A=draw.pattern((4096, 4096), 3000), G=dense)


for _operation in (
    *(kernel.name for kernel in KERNELS if kernel.name not in ("csr_scatter_add", "csr_to_dense")),
    "csr_product_pattern",
    "csr_add_prepare",
    "csr_transpose_with_permutation",
):
    _frugal(_operation)


def _too_large(expression: str, dtype: str, backend: AnyBackend) -> Cases:
    draw = Draw("too large", dtype)
    call = probe(expression, draw, A=from_rows(2**50, [5]), X=draw.dense(1, 2))
    yield "2**50 columns", replace(call, raises=("SizeError",))


for _expression in (
    "ops.csr_to_dense(A, a)",
    "ops.csr_scatter_add(A, a)",
    "ops.csr_matmul(A, a, X, True)",
    "ops.csr_transpose_with_permutation(A)",
):
    check(_expression[4:].partition("(")[0], 10, aspect="too_large", dtypes=ONCE)(partial(_too_large, _expression))
