"""How each kernel that takes values is called on a given pattern."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

from .._engine.inputs import Handle, Input
from .._engine.probing import Probe
from . import methods
from .builders import probe, with_inputs
from .cases import Draw, longest_line, transposed, without_duplicates


class Flags(NamedTuple):
    """The two flags of `csr_sampled_sparse_matmul`."""

    transpose_left: bool = False
    transpose_right: bool = False


EVERY_FLAG = [Flags(left, right) for left, right in itertools.product((False, True), repeat=2)]


def _matmul(pattern: Handle, draw: Draw, width: int) -> Iterator[Probe]:
    rows, columns = pattern.shape
    for transpose in (False, True):
        rhs = draw.dense(rows if transpose else columns, width)
        yield probe(methods.matmul, draw, {"A": pattern, "X": rhs, "transpose": transpose}, terms=longest_line(pattern))


def _sampled_matmul(pattern: Handle, draw: Draw, width: int) -> Iterator[Probe]:
    rows, columns = pattern.shape
    lhs = draw.dense(rows, width)
    rhs = draw.dense(width, columns)
    yield probe(methods.sampled_matmul, draw, {"A": pattern, "X": lhs, "Y": rhs}, terms=width)
    if rows == columns == width:
        yield probe(methods.sampled_matmul_of_one_array, draw, {"A": pattern, "X": lhs}, terms=width)


def _gather(pattern: Handle, draw: Draw, width: int) -> Iterator[Probe]:
    yield probe(methods.gather, draw, {"A": pattern, "G": draw.dense(*pattern.shape)})


def _scatter_add(pattern: Handle, draw: Draw, width: int) -> Iterator[Probe]:
    yield probe(methods.scatter_add, draw, {"A": pattern}, terms=longest_line(pattern))


def _to_dense(pattern: Handle, draw: Draw, width: int) -> Iterator[Probe]:
    yield probe(methods.to_dense, draw, {"A": pattern})


def _to_dense_backward(pattern: Handle, draw: Draw, width: int) -> Iterator[Probe]:
    yield probe(methods.to_dense_backward, draw, {"A": pattern, "G": draw.dense(*pattern.shape)})


def _add(pattern: Handle, draw: Draw, width: int) -> Iterator[Probe]:
    near = draw.near(pattern)
    for left, right in ((pattern, near), (without_duplicates(near, sort=True), pattern), (pattern, pattern)):
        inputs: dict[str, Input] = {"A": left, "B": right, "alpha": draw.scalar(), "beta": draw.scalar()}
        yield probe(methods.add, draw, inputs, terms=longest_line(left) + longest_line(right))


def sampled_product(draw: Draw, mask: Handle, left: Handle, right: Handle, flags: Flags) -> Probe:
    """Probe `csr_sampled_sparse_matmul`. The factors are given as multiplied; a flagged one is passed transposed."""
    if flags.transpose_left:
        left = transposed(left)
    if flags.transpose_right:
        right = transposed(right)
    inputs = {"P": mask, "L": left, "R": right, **flags._asdict()}
    return probe(methods.sampled_sparse_matmul, draw, inputs, terms=longest_line(left) + longest_line(right))


def _sampled_sparse_matmul(pattern: Handle, draw: Draw, width: int) -> Iterator[Probe]:
    # Twelve calls are slow, so large patterns and further dtypes get one pair of flags for each place.
    thorough = pattern.nnz < 200 and draw.dtype == "float32"
    for place in ("P", "L", "R"):
        chosen = EVERY_FLAG if thorough else [EVERY_FLAG[draw.rng.integers(4)]]
        for flags in chosen:
            yield _in_place_of(place, pattern, flags, draw, width)
    rows, columns = pattern.shape
    if rows == columns:
        inputs: dict[str, Input] = {"A": pattern, "v": draw.dense(pattern.nnz)}
        yield probe(methods.sampled_sparse_matmul_on_one_handle, draw, inputs, terms=2 * longest_line(pattern))


def _in_place_of(place: str, pattern: Handle, flags: Flags, draw: Draw, width: int) -> Probe:
    """Pass the pattern, as it is stored, for the mask "P" or the factor "L" or "R". The other two are drawn to fit."""

    def filler(rows: int, columns: int) -> Handle:
        nnz = min(rows * columns, 12 + 2 * max(rows, columns), 600)
        return draw.pattern((rows, columns), nnz)

    # The product is (m, k) @ (k, n).
    m = k = n = width
    if place == "P":
        m, n = pattern.shape
    elif place == "L":
        m, k = pattern.shape[::-1] if flags.transpose_left else pattern.shape
    else:
        k, n = pattern.shape[::-1] if flags.transpose_right else pattern.shape
    base = sampled_product(draw, filler(m, n), filler(m, k), filler(k, n), flags)

    changes: dict[str, Input] = {place: pattern}
    if place != "P":
        changes[place.lower()] = draw.dense(pattern.nnz)
    terms = base.terms + longest_line(pattern) if base.terms else 0
    return replace(with_inputs(base, changes), terms=terms)


class Kernel(NamedTuple):
    name: str
    rule: int
    probes: Callable[[Handle, Draw, int], Iterator[Probe]]
    """Its probes on a pattern, given a width for any free dimension."""
    has_width: bool = False
    """Whether it has a dense operand with a free dimension."""
    dense_result_or_operand: bool = False
    """Whether it takes or gives a dense matrix of the pattern's shape."""


KERNELS = {
    kernel.name: kernel
    for kernel in (
        Kernel("csr_add", 20, _add),
        Kernel("csr_sampled_sparse_matmul", 22, _sampled_sparse_matmul),
        Kernel("csr_matmul", 23, _matmul, has_width=True),
        Kernel("csr_sampled_matmul", 24, _sampled_matmul, has_width=True),
        Kernel("csr_gather", 25, _gather, dense_result_or_operand=True),
        Kernel("csr_scatter_add", 25, _scatter_add, dense_result_or_operand=True),
        Kernel("csr_to_dense", 26, _to_dense, dense_result_or_operand=True),
        Kernel("csr_to_dense_backward", 26, _to_dense_backward, dense_result_or_operand=True),
    )
}
