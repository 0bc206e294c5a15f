"""Plain calls of a backend's methods, which several checks probe. Lower case holds the values of upper case."""

from __future__ import annotations

from typing import Any

import sparsecore as sc
from sparsecore.toolkit import Array

from .._engine.calling import Pattern, Results
from .._engine.helpers import pattern_parts, plan_parts
from .._engine.target import Ops


def matmul(ops: Ops, A: Pattern, a: Array, X: Array, transpose: bool) -> Array:
    return ops.csr_matmul(A, a, X, transpose)


def sampled_matmul(ops: Ops, A: Pattern, X: Array, Y: Array) -> Array:
    return ops.csr_sampled_matmul(A, X, Y)


def sampled_matmul_of_one_array(ops: Ops, A: Pattern, X: Array) -> Results:
    return ops.csr_sampled_matmul(A, X, X), ops.csr_sampled_matmul(A, X, X.mT)


def sampled_sparse_matmul(
    ops: Ops,
    P: Pattern,
    L: Pattern,
    l: Array,  # noqa: E741
    R: Pattern,
    r: Array,
    transpose_left: bool,
    transpose_right: bool,
) -> Array:
    return ops.csr_sampled_sparse_matmul(P, L, l, R, r, transpose_left, transpose_right)


def sampled_sparse_matmul_on_one_handle(ops: Ops, A: Pattern, a: Array, v: Array) -> Array:
    return ops.csr_sampled_sparse_matmul(A, A, a, A, v, False, False)


def add(ops: Ops, A: Pattern, a: Array, B: Pattern, b: Array, alpha: complex, beta: complex) -> Array:
    plan = ops.csr_add_prepare(A, B)
    return ops.csr_add(plan, a, b, alpha, beta)


def add_prepare(ops: Ops, A: Pattern, B: Pattern) -> sc.CsrAddition[Any, Any]:
    return ops.csr_add_prepare(A, B)


def gather(ops: Ops, A: Pattern, G: Array) -> Array:
    return ops.csr_gather(A, G)


def scatter_add(ops: Ops, A: Pattern, a: Array) -> Array:
    return ops.csr_scatter_add(A, a)


def to_dense(ops: Ops, A: Pattern, a: Array) -> Array:
    return ops.csr_to_dense(A, a)


def to_dense_backward(ops: Ops, A: Pattern, G: Array) -> Array:
    return ops.csr_to_dense_backward(A, G)


def to_data(ops: Ops, A: Pattern, a: Array) -> sc.CsrData:
    return ops.csr_to_data(A, a)


def transpose(ops: Ops, A: Pattern) -> Results:
    handle, permutation = ops.csr_transpose_with_permutation(A)
    return pattern_parts(ops, handle), permutation


def union(ops: Ops, A: Pattern, B: Pattern) -> dict[str, Any]:
    return plan_parts(ops, ops.csr_add_prepare(A, B))


def product_pattern(ops: Ops, A: Pattern, B: Pattern) -> dict[str, Any]:
    return pattern_parts(ops, ops.csr_product_pattern(A, B))


def transposed_handle(ops: Ops, A: Pattern) -> Pattern:
    handle, _ = ops.csr_transpose_with_permutation(A)
    return handle


def stored_values(ops: Ops, A: Pattern) -> Array:
    return ops.csr_values(A)


def validate_values(ops: Any, A: Pattern, a: Array) -> object:
    # The result is compared too: it must be None.
    return ops.csr_validate_values(A, a)
