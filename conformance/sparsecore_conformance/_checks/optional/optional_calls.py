"""How each optional method that takes values is called on a given pattern, as `calls.py` has it for the others."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import sparsecore as sc
from sparsecore.toolkit import HALF_DTYPES, Array

from ..._engine.calling import Namespace, Pattern, Results
from ..._engine.helpers import pattern_parts, served
from ..._engine.inputs import Handle, Input
from ..._engine.probing import Probe
from ..builders import arrays_of, probe, with_inputs
from ..calls import KERNELS, Kernel
from ..cases import Draw, longest_line, without_duplicates


def plain_add(
    ops: Any, oracle: bool, A: Pattern, a: Array, B: Pattern, b: Array, alpha: complex, beta: complex
) -> Results:
    if oracle:
        left, right = sc.CsrTensor.from_parts(A, a, ops), sc.CsrTensor.from_parts(B, b, ops)
        handle, values = left.add_scaled(right, alpha, beta).into_parts()
    else:
        handle, values = served(ops.csr_plain_add, A, a, B, b, alpha, beta)
    return pattern_parts(ops, handle), values


def _plain_add(pattern: Handle, draw: Draw, width: int) -> Iterator[Probe]:
    near = draw.near(pattern)
    # It is likely to take only sorted, duplicate-free operands.
    tidy, tidy_near = without_duplicates(pattern, sort=True), without_duplicates(near, sort=True)
    for left, right in ((tidy, tidy_near), (pattern, tidy_near), (tidy, near), (pattern, pattern)):
        inputs: dict[str, Input] = {"A": left, "B": right, "alpha": draw.scalar(), "beta": draw.scalar()}
        yield probe(plain_add, draw, inputs, terms=longest_line(left) + longest_line(right))


def take_by_column(ops: Any, xp: Namespace, oracle: bool, A: Pattern, x: Array) -> Array:
    """A pattern's columns make an index that repeats, skips and goes backwards."""
    _, index = ops.csr_indices(A)
    return xp.take(x, index) if oracle else served(ops.take_entries, x, index)


def _take_entries(pattern: Handle, draw: Draw, width: int) -> Iterator[Probe]:
    yield probe(take_by_column, draw, {"A": pattern, "x": draw.dense(pattern.shape[1])})


def extreme_matmul(ops: Any, A: Pattern, a: Array, X: Array, op: str) -> Array:
    return served(ops.csr_extreme_matmul, A, a, X, op)


def _extreme_matmul(pattern: Handle, draw: Draw, width: int) -> Iterator[Probe]:
    for op in ("min", "max"):
        yield probe(extreme_matmul, draw, {"A": pattern, "X": draw.dense(pattern.shape[1], width), "op": op}, terms=1)


def extreme_entries(ops: Any, A: Pattern, a: Array, X: Array, op: str) -> Array:
    return served(ops.csr_extreme_entries, A, a, X, op)


def _extreme_entries(pattern: Handle, draw: Draw, width: int) -> Iterator[Probe]:
    # Products that round could tie in one precision and not in another.
    exact = draw.rescaled(0.0)
    for op in ("min", "max"):
        yield probe(extreme_entries, exact, {"A": pattern, "X": exact.dense(pattern.shape[1], width), "op": op})


def softmax(ops: Any, A: Pattern, a: Array) -> Array:
    return served(ops.csr_softmax, A, a)


def _softmax(pattern: Handle, draw: Draw, width: int) -> Iterator[Probe]:
    yield probe(softmax, draw, {"A": pattern}, slack=2 if draw.dtype in HALF_DTYPES else 16)


def softmax_derivative(ops: Any, A: Pattern, a: Array, g: Array) -> Array:
    return served(ops.csr_softmax_derivative, A, a, g)


def _softmax_derivative(pattern: Handle, draw: Draw, width: int) -> Iterator[Probe]:
    slack = 0
    if draw.scale:
        # A term has three factors, which would overflow at the scales that suit two.
        draw = draw.rescaled(1.0)
        slack = 2 if draw.dtype in HALF_DTYPES else 16 + longest_line(pattern)
    yield probe(softmax_derivative, draw, {"A": pattern, "g": draw.dense(pattern.nnz)}, slack=slack)


PLAIN_ADD = Kernel("csr_plain_add", 20, _plain_add)
TAKE_ENTRIES = Kernel("take_entries", 27, _take_entries)
REAL_KERNELS = {
    kernel.name: kernel
    for kernel in (
        Kernel("csr_extreme_matmul", 30, _extreme_matmul, has_width=True),
        Kernel("csr_extreme_entries", 30, _extreme_entries, has_width=True),
        Kernel("csr_softmax", 31, _softmax),
        Kernel("csr_softmax_derivative", 31, _softmax_derivative),
    )
}
"""The optional kernels that take no complex values."""

BATCHABLE = [
    *(KERNELS[name] for name in ("csr_matmul", "csr_sampled_matmul", "csr_sampled_sparse_matmul", "csr_add")),
    *(REAL_KERNELS[name] for name in ("csr_extreme_matmul", "csr_softmax", "csr_softmax_derivative")),
]
"""The methods that `csr_batched` may be asked for."""


def stacked(kernel: Kernel, length: int) -> Kernel:
    """Return the kernel with `length` different arrays stacked in place of each array. Its probes need `Batched`."""

    def probes(pattern: Handle, draw: Draw, width: int) -> Iterator[Probe]:
        # As above, for the derivative of softmax.
        stacking = draw.rescaled(1.0) if draw.scale and kernel.name == "csr_softmax_derivative" else draw
        for base in kernel.probes(pattern, draw, width):
            stacks = {name: stacking.dense(length, *item.array.shape) for name, item in arrays_of(base).items()}
            yield with_inputs(base, stacks)

    return kernel._replace(probes=probes)
