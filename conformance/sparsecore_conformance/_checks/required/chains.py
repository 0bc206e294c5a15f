"""Results fed back in as operands, and the adjoint identities that gradients rely on."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import sparsecore as sc
from sparsecore.toolkit import STANDARD_DTYPES, Array

from ..._engine.calling import Call, Namespace, Pattern, Results
from ..._engine.combinators import Piped
from ..._engine.helpers import inner, pattern_parts
from ..._engine.target import Ops
from ..builders import probe
from ..cases import Draw, named_cases
from ..catalogue import Cases, check
from ..groups import F

_SQUARES = ("no rows or columns", "one duplicate", "symmetric pattern", "square, unsorted")


def _on_squares(calls: Sequence[Call], dtype: str, backend: Ops) -> Cases:
    for name, pattern in named_cases(*_SQUARES).items():
        draw = Draw(name, dtype)
        size = pattern.shape[0]
        dense = {
            "X": draw.dense(size, 3),
            "Y": draw.dense(size, 3),
            "G": draw.dense(size, size),
            "v": draw.dense(pattern.nnz),
        }
        for call in calls:
            yield name, probe(call, draw, {"A": pattern, "B": draw.near(pattern), **dense})


def transpose_of(ops: Ops, xp: Namespace, A: Pattern, a: Array) -> tuple[Pattern, Array]:
    handle, permutation = ops.csr_transpose_with_permutation(A)
    return handle, xp.take(a, permutation)


def sum_of(ops: Ops, A: Pattern, a: Array, B: Pattern, b: Array) -> tuple[Pattern, Array]:
    plan = ops.csr_add_prepare(A, B)
    return plan.output, ops.csr_add(plan, a, b, 2, -1)


def product_of(ops: Ops, A: Pattern, a: Array, B: Pattern, b: Array) -> tuple[Pattern, Array]:
    handle = ops.csr_product_pattern(A, B)
    return handle, ops.csr_sampled_sparse_matmul(handle, A, a, B, b, False, False)


def _chained(operation: str) -> Callable[[F], F]:
    """Check a function whose handle `C` and values `c` come from a transpose, from a sum and from a product."""

    def register(consumer: F) -> F:
        chains = [Piped(producer, ("C", "c"), consumer) for producer in (transpose_of, sum_of, product_of)]
        check(operation, 13, aspect="chained", dtypes=("float64", "complex64"))(partial(_on_squares, chains))
        return consumer

    return register


@_chained("csr_matmul")
def matmul(ops: Ops, C: Pattern, c: Array, X: Array) -> Results:
    return ops.csr_matmul(C, c, X, False), ops.csr_matmul(C, c, X, True)


@_chained("csr_sampled_matmul")
def sampled_matmul(ops: Ops, C: Pattern, X: Array) -> Array:
    return ops.csr_sampled_matmul(C, X, X.mT)


@_chained("csr_to_dense")
def to_dense(ops: Ops, C: Pattern, c: Array) -> Array:
    return ops.csr_to_dense(C, c)


@_chained("csr_to_dense_backward")
def to_dense_backward(ops: Ops, C: Pattern, G: Array) -> Array:
    return ops.csr_to_dense_backward(C, G)


@_chained("csr_to_data")
def to_data(ops: Ops, C: Pattern, c: Array) -> sc.CsrData:
    return ops.csr_to_data(C, c)


@_chained("csr_transpose_with_permutation")
def transposing_permutation(ops: Ops, C: Pattern) -> Array:
    _, permutation = ops.csr_transpose_with_permutation(C)
    return permutation


@_chained("csr_add")
def add(ops: Ops, C: Pattern, c: Array, A: Pattern, a: Array) -> Array:
    return ops.csr_add(ops.csr_add_prepare(C, A), c, a, 1, 1)


@_chained("csr_product_pattern")
def product_pattern(ops: Ops, C: Pattern) -> dict[str, Any]:
    return pattern_parts(ops, ops.csr_product_pattern(C, C))


@_chained("csr_sampled_sparse_matmul")
def sampled_sparse_matmul(ops: Ops, C: Pattern, c: Array, B: Pattern, b: Array) -> Array:
    return ops.csr_sampled_sparse_matmul(C, C, c, B, b, True, False)


def _adjoint(operation: str, rule: int) -> Callable[[F], F]:
    """Check a function that returns <y, f(x)> - <adjoint(y), x>, which is exactly zero on these inputs."""

    def register(identity: F) -> F:
        check(operation, rule, aspect="adjoint", dtypes=STANDARD_DTYPES)(partial(_on_squares, [identity]))
        return identity

    return register


@_adjoint("csr_matmul", 23)
def matmul_identity(ops: Ops, xp: Namespace, A: Pattern, a: Array, X: Array, Y: Array) -> Array:
    forward = ops.csr_matmul(A, a, X, False)
    backward = ops.csr_matmul(A, a, Y, True)
    return xp.subtract(inner(xp, Y, forward), inner(xp, backward, X))


@_adjoint("csr_sampled_matmul", 24)
def sampled_matmul_identity(ops: Ops, xp: Namespace, A: Pattern, a: Array, X: Array, Y: Array) -> Array:
    forward = ops.csr_sampled_matmul(A, Y, X.mT)
    backward = ops.csr_matmul(A, a, X, False)
    return xp.subtract(inner(xp, a, forward), inner(xp, backward, Y))


@_adjoint("csr_gather", 25)
def gather_identity(ops: Ops, xp: Namespace, A: Pattern, a: Array, G: Array) -> Array:
    forward = ops.csr_gather(A, G)
    backward = ops.csr_scatter_add(A, a)
    return xp.subtract(inner(xp, a, forward), inner(xp, backward, G))


@_adjoint("csr_to_dense", 26)
def to_dense_identity(ops: Ops, xp: Namespace, A: Pattern, a: Array, G: Array) -> Array:
    forward = ops.csr_to_dense(A, a)
    backward = ops.csr_to_dense_backward(A, G)
    return xp.subtract(inner(xp, G, forward), inner(xp, backward, a))


@_adjoint("csr_sampled_sparse_matmul", 22)
def sampled_sparse_identity(ops: Ops, xp: Namespace, A: Pattern, a: Array, B: Pattern, b: Array, v: Array) -> Array:
    forward = ops.csr_sampled_sparse_matmul(A, A, a, B, b, False, False)
    backward = ops.csr_sampled_sparse_matmul(A, A, v, B, b, False, True)
    return xp.subtract(inner(xp, v, forward), inner(xp, backward, a))
