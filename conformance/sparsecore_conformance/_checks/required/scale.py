"""Sizes at which indices and counters wrap."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from sparsecore.extensions import capabilities_of

from ..._engine.calling import Function
from ..._engine.inputs import Handle
from ..._engine.probing import Probe
from ..._engine.target import Ops
from .. import methods
from ..builders import probe
from ..calls import EVERY_FLAG, KERNELS, Flags, Kernel, sampled_product
from ..cases import Draw, from_rows, large_cases, transposed, wide_cases
from ..catalogue import ONCE, Cases, check

_CORNERS = "rows times columns past 2**32"
_LONG_ROW = "a row of 70,001 entries"

# Its dense operands exist only as broadcasts. No copy could hold them, so a backend that copies may refuse.
_VERY_WIDE = from_rows(2**50, [2**50 - 1, 5, 5], [], [2**32])


@check("csr_matmul", 7, aspect="wide", dtypes=ONCE)
def wide_matmul(dtype: str, backend: Ops) -> Cases:
    draw = Draw("wide", dtype)
    rhs = draw.broadcast((1, 2), (2**50, 2))
    base = probe(methods.matmul, draw, {"A": _VERY_WIDE, "X": rhs, "transpose": False})
    yield "2**50 columns", replace(base, may_refuse=True)


@check("csr_sampled_matmul", 7, aspect="wide", dtypes=ONCE)
def wide_sampled_matmul(dtype: str, backend: Ops) -> Cases:
    draw = Draw("wide", dtype)
    rhs = draw.broadcast((2, 1), (2, 2**50))
    base = probe(methods.sampled_matmul, draw, {"A": _VERY_WIDE, "X": draw.dense(3, 2), "Y": rhs})
    yield "2**50 columns", replace(base, may_refuse=True)


def _wide_reads(function: Function, dtype: str, backend: Ops) -> Cases:
    draw = Draw("wide", dtype)
    tall = replace(large_cases()[_CORNERS], shape=(70_001, 2**31 - 1))
    base = probe(function, draw, {"A": tall, "G": draw.broadcast((70_001, 1), tall.shape)})
    # A library that compiles has no views: outside a compiled function, it fills the whole of a broadcast.
    yield "2**31 - 1 columns", replace(base, may_refuse=capabilities_of(backend).autodiff.compiles_each_shape)
    base = probe(function, draw, {"A": _VERY_WIDE, "G": draw.broadcast((3, 1), _VERY_WIDE.shape)})
    yield "2**50 columns", replace(base, may_refuse=True)


check("csr_gather", 7, aspect="wide", dtypes=ONCE)(partial(_wide_reads, methods.gather))
check("csr_to_dense_backward", 7, aspect="wide", dtypes=ONCE)(partial(_wide_reads, methods.to_dense_backward))


def _large(kernel: Kernel, dtype: str, backend: Ops) -> Cases:
    most = 1 if kernel.name == "csr_add" else 2
    for name, pattern in large_cases().items():
        rows, columns = pattern.shape
        if kernel.dense_result_or_operand and rows * columns >= 2**22:
            continue
        for base in list(kernel.probes(pattern, Draw(name, dtype), 2))[:most]:
            yield name, base
    corners = large_cases()[_CORNERS]
    draw = Draw("corners", dtype)
    if kernel.has_width:
        for base in kernel.probes(corners, draw, 1):
            yield "70,001 rows, width 1", base
    if kernel.name == "csr_sampled_sparse_matmul":
        for flags in EVERY_FLAG:
            yield "70,001 rows in each pattern", sampled_product(draw, corners, corners, corners, flags)


for _kernel in KERNELS.values():
    check(_kernel.name, 7, _kernel.rule, aspect="large", dtypes=ONCE)(partial(_large, _kernel))


@check("csr_transpose_with_permutation", 7, 18, aspect="large", dtypes=ONCE)
def large_transpose(dtype: str, backend: Ops) -> Cases:
    for name, pattern in large_cases().items():
        yield name, Probe(methods.transpose, {"A": pattern})


@check("csr_add_prepare", 7, 19, aspect="large", dtypes=ONCE)
def large_union(dtype: str, backend: Ops) -> Cases:
    for name, pattern in (wide_cases() | large_cases()).items():
        yield name, Probe(methods.union, {"A": pattern, "B": Draw(name, dtype).near(pattern)})


def _selector(pattern: Handle) -> Handle:
    """Return a left factor that picks and merges the pattern's rows."""
    rows = pattern.shape[0]
    return from_rows(rows, [0], range(rows), [], [rows - 1, 0])


@check("csr_product_pattern", 7, 21, aspect="large", dtypes=ONCE)
def large_product(dtype: str, backend: Ops) -> Cases:
    for name, pattern in wide_cases().items():
        yield name, Probe(methods.product_pattern, {"A": _selector(pattern), "B": pattern})
    corners = large_cases()[_CORNERS]
    yield _CORNERS, Probe(methods.product_pattern, {"A": corners, "B": corners})
    long_row = large_cases()[_LONG_ROW]
    yield _LONG_ROW, Probe(methods.product_pattern, {"A": _selector(long_row), "B": long_row})
    row = from_rows(2**16, range(2**16))
    yield "65,536 terms in one cell", Probe(methods.product_pattern, {"A": row, "B": transposed(row)})


@check("csr_add", 7, 20, aspect="wide", dtypes=ONCE)
def wide_add(dtype: str, backend: Ops) -> Cases:
    for name, pattern in wide_cases().items():
        draw = Draw(name, dtype)
        yield name, probe(methods.add, draw, {"A": pattern, "B": draw.near(pattern), "alpha": 2, "beta": -1})


@check("csr_sampled_sparse_matmul", 7, 22, aspect="wide", dtypes=ONCE)
def wide_sampled_sparse_matmul(dtype: str, backend: Ops) -> Cases:
    """A wide product, and the two products that its gradients need."""
    for name, wide in wide_cases().items():
        draw = Draw(name, dtype)
        rows = wide.shape[0]
        square = draw.pattern((rows, rows), 20)
        yield name, sampled_product(draw, draw.near(wide), square, wide, Flags())
        yield name, sampled_product(draw, draw.near(wide), square, wide, Flags(transpose_left=True))
        # `sampled_product` takes the factors as multiplied, and this right one would have too many rows to store.
        inputs = {"P": square, "L": wide, "R": draw.near(wide), **Flags(transpose_right=True)._asdict()}
        yield name, probe(methods.sampled_sparse_matmul, draw, inputs)
