"""What a call may allocate: sizes at which temporaries show, and results too large for any device."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TypeAlias

import numpy as np

from ..._engine.calling import Function
from ..._engine.inputs import Handle, Input
from ..._engine.probing import Probe
from ..._engine.target import Ops
from .. import methods
from ..builders import probe, raising
from ..calls import KERNELS, Flags, sampled_product
from ..cases import Draw, from_cells, from_rows
from ..catalogue import ONCE, Cases, check

_MOST_BYTES = 48 << 20

# Takes the operation's name, seeded numbers, and a pattern that has far more cells than entries.
Workload: TypeAlias = Callable[[str, Draw, Handle], Cases]


def _frugal(*operations: str, dtypes: tuple[str, ...] = ("float64",)) -> Callable[[Workload], Workload]:
    """Check, for each operation, that the workload's probes stay within the memory limit."""

    def register(workload: Workload) -> Workload:
        def cases(operation: str, dtype: str, backend: Ops) -> Cases:
            draw = Draw("memory", dtype)
            # Made dense, even as booleans, this takes 64 MiB.
            vast = draw.pattern((8192, 8192), 3000)
            for name, base in workload(operation, draw, vast):
                yield name, replace(base, memory=_MOST_BYTES)

        for operation in operations:
            check(operation, 8, aspect="memory", dtypes=dtypes)(partial(cases, operation))
        return workload

    return register


def _full() -> Handle:
    """Return a pattern whose product with itself has 8 million terms."""
    rows, columns = np.divmod(np.arange(200 * 200), 200)
    return from_cells(rows, columns, (200, 200))


@_frugal("csr_add")
def _kernel_calls(operation: str, draw: Draw, vast: Handle) -> Cases:
    for base in KERNELS[operation].probes(vast, draw, 2):
        yield "rows times columns", base


@_frugal("csr_sampled_sparse_matmul", dtypes=("float64", "complex64"))
def _sparse_products(operation: str, draw: Draw, vast: Handle) -> Cases:
    yield from _kernel_calls(operation, draw, vast)
    diagonal = from_cells(np.arange(200), np.arange(200), (200, 200))
    full = _full()
    for flags in (Flags(), Flags(transpose_left=True, transpose_right=True)):
        yield "8 million terms", sampled_product(draw, diagonal, full, full, flags)


@_frugal("csr_matmul", "csr_sampled_matmul", dtypes=("float64", "complex64"))
def _dense_products(operation: str, draw: Draw, vast: Handle) -> Cases:
    yield from _kernel_calls(operation, draw, vast)
    for base in KERNELS[operation].probes(draw.pattern((200, 200), 10_000), draw, 1024):
        yield "entries times width", base


@_frugal("csr_gather", "csr_to_dense_backward")
def _dense_reads(operation: str, draw: Draw, vast: Handle) -> Cases:
    function = methods.gather if operation == "csr_gather" else methods.to_dense_backward
    dense = draw.broadcast((1, 4096), (4096, 4096))
    yield "a broadcast operand", probe(function, draw, {"A": draw.pattern((4096, 4096), 3000), "G": dense})


@_frugal("csr_product_pattern")
def _product_patterns(operation: str, draw: Draw, vast: Handle) -> Cases:
    yield "rows times columns", Probe(methods.product_pattern, {"A": vast, "B": vast})
    full = _full()
    yield "8 million terms", Probe(methods.product_pattern, {"A": full, "B": full})


@_frugal("csr_add_prepare")
def _unions(operation: str, draw: Draw, vast: Handle) -> Cases:
    yield "rows times columns", Probe(methods.union, {"A": vast, "B": vast})


@_frugal("csr_transpose_with_permutation")
def _transposes(operation: str, draw: Draw, vast: Handle) -> Cases:
    yield "rows times columns", Probe(methods.transpose, {"A": vast})


def _too_large(function: Function, dtype: str, backend: Ops) -> Cases:
    draw = Draw("too large", dtype)
    inputs: dict[str, Input] = {"A": from_rows(2**50, [5]), "X": draw.dense(1, 2), "transpose": True}
    yield "2**50 columns", raising(probe(function, draw, inputs), "SizeError")


_WITH_VAST_RESULTS: dict[str, Function] = {
    "csr_to_dense": methods.to_dense,
    "csr_scatter_add": methods.scatter_add,
    "csr_matmul": methods.matmul,
    "csr_transpose_with_permutation": methods.transposed_handle,
}
for _operation, _function in _WITH_VAST_RESULTS.items():
    check(_operation, 10, aspect="too_large", dtypes=ONCE)(partial(_too_large, _function))
