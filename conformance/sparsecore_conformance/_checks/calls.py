"""How each kernel that takes values is called on a given pattern."""

from __future__ import annotations

import ast
import functools
import itertools
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

from .._cases import Draw, longest_line, transposed, without_duplicates
from .._inputs import Dense, Handle, Input
from ..probe import Probe


@functools.cache
def used_names(expression: str) -> set[str]:
    return {node.id for node in ast.walk(ast.parse(expression)) if isinstance(node, ast.Name)}


def probe(expression: str, draw: Draw, terms: int = 0, **inputs: Input) -> Probe:
    """Keep the inputs that are used, and give each handle, `A`, its values, `a`. `terms` counts if `draw` rounds."""
    used = used_names(expression)
    for name, item in list(inputs.items()):
        if isinstance(item, Handle):
            inputs[name] = replace(item, dtype=draw.host_dtype)
            if name.lower() in used and name.lower() not in inputs:
                inputs[name.lower()] = draw.dense(item.nnz)
    inputs = {name: item for name, item in inputs.items() if name in used}
    return Probe(expression, inputs, draw.dtype, terms=max(terms, 1) if draw.scale else 0)


def arrays_of(call: Probe) -> list[tuple[str, Dense]]:
    return [(name, item) for name, item in call.inputs.items() if isinstance(item, Dense)]


def with_inputs(call: Probe, **changes: Input) -> Probe:
    return replace(call, inputs={**call.inputs, **changes})


def _matmul(a: Handle, draw: Draw, width: int) -> Iterator[Probe]:
    for flag in (False, True):
        rhs = draw.dense(a.shape[0 if flag else 1], width)
        yield probe(f"ops.csr_matmul(A, a, X, {flag})", draw, longest_line(a), A=a, X=rhs)


def _sampled_matmul(a: Handle, draw: Draw, width: int) -> Iterator[Probe]:
    lhs, rhs = draw.dense(a.shape[0], width), draw.dense(width, a.shape[1])
    yield probe("ops.csr_sampled_matmul(A, X, Y)", draw, width, A=a, X=lhs, Y=rhs)
    if a.shape == (width, width):
        yield probe("(ops.csr_sampled_matmul(A, X, X), ops.csr_sampled_matmul(A, X, X.mT))", draw, width, A=a, X=lhs)


def _on_values(method: str, sums: bool) -> Callable[[Handle, Draw, int], Iterator[Probe]]:
    def calls(a: Handle, draw: Draw, width: int) -> Iterator[Probe]:
        call = probe(f"ops.{method}(A, a)", draw, longest_line(a), A=a)
        yield call if sums else replace(call, terms=0)

    return calls


def _on_dense(method: str) -> Callable[[Handle, Draw, int], Iterator[Probe]]:
    def calls(a: Handle, draw: Draw, width: int) -> Iterator[Probe]:
        yield replace(probe(f"ops.{method}(A, G)", draw, A=a, G=draw.dense(*a.shape)), terms=0)

    return calls


ADD = "ops.csr_add(ops.csr_add_prepare(A, B), a, b, alpha, beta)"


def _add(a: Handle, draw: Draw, width: int) -> Iterator[Probe]:
    near = draw.near(a)
    for left, right in ((a, near), (without_duplicates(near, sort=True), a), (a, a)):
        terms = longest_line(left) + longest_line(right)
        yield probe(ADD, draw, terms, A=left, B=right, alpha=draw.scalar(), beta=draw.scalar())


def masked(draw: Draw, mask: Handle, left: Handle, right: Handle, flags: tuple[bool, ...] = (False, False)) -> Probe:
    """`left` and `right` are the factors as multiplied; a flagged one is passed transposed."""
    expression = f"ops.csr_sampled_sparse_matmul(P, L, l, R, r, {flags[0]}, {flags[1]})"
    left, right = (transposed(side) if flag else side for side, flag in zip((left, right), flags, strict=True))
    return probe(expression, draw, longest_line(left) + longest_line(right), P=mask, L=left, R=right)


def _masked(a: Handle, draw: Draw, width: int) -> Iterator[Probe]:
    """The pattern takes each of the three places, as stored, under each pair of flags."""
    rows, columns = a.shape

    def filler(*shape: int) -> Handle:
        return draw.pattern((shape[0], shape[1]), min(shape[0] * shape[1], 12 + 2 * max(shape), 600))

    every_flag = list(itertools.product((False, True), repeat=2))
    # Twelve calls are slow, so large patterns and further dtypes get one pair of flags for each place.
    thorough = a.nnz < 200 and draw.dtype == "float32"
    for place in ("P", "L", "R"):
        for flags in every_flag if thorough else [every_flag[draw.rng.integers(4)]]:
            m, n = (columns, rows) if place != "P" and flags[place == "R"] else a.shape
            m, k, n = {"P": (m, width, n), "L": (m, n, width), "R": (width, m, n)}[place]
            call = masked(draw, filler(m, n), filler(m, k), filler(k, n), flags)
            inputs: dict[str, Input] = {place: a} if place == "P" else {place: a, place.lower(): draw.dense(a.nnz)}
            yield replace(with_inputs(call, **inputs), terms=call.terms and call.terms + longest_line(a))
    # One handle in several places, with different values.
    if rows == columns:
        yield probe(
            "ops.csr_sampled_sparse_matmul(A, A, a, A, v, False, False)",
            draw,
            2 * longest_line(a),
            A=a,
            v=draw.dense(a.nnz),
        )


class Kernel(NamedTuple):
    name: str
    rule: int
    calls: Callable[[Handle, Draw, int], Iterator[Probe]]
    """Its probes on a pattern, given a width for any free dimension."""
    dense_result_or_operand: bool = False


KERNELS = [
    Kernel("csr_add", 20, _add),
    Kernel("csr_sampled_sparse_matmul", 22, _masked),
    Kernel("csr_matmul", 23, _matmul),
    Kernel("csr_sampled_matmul", 24, _sampled_matmul),
    Kernel("csr_gather", 25, _on_dense("csr_gather"), True),
    Kernel("csr_scatter_add", 25, _on_values("csr_scatter_add", sums=True), True),
    Kernel("csr_to_dense", 26, _on_values("csr_to_dense", sums=False), True),
    Kernel("csr_to_dense_backward", 26, _on_dense("csr_to_dense_backward"), True),
]
