"""Results fed back in as operands, and the adjoint identities that gradients rely on."""

from __future__ import annotations

from functools import partial

from sparsecore._dtypes import STANDARD_DTYPES
from sparsecore._registry import AnyBackend

from .._cases import Draw, small_cases
from .calls import probe
from .catalogue import Cases, check

_SUM = "(plan := ops.csr_add_prepare(A, B)).output, ops.csr_add(plan, a, b, 2, -1)"
_PRODUCT = "(h := ops.csr_product_pattern(A, B)), ops.csr_sampled_sparse_matmul(h, A, a, B, b, False, False)"
_TRANSPOSE = "(t := ops.csr_transpose_with_permutation(A))[0], xp.take(a, t[1])"
_CONSUMERS = {
    "csr_matmul": "(ops.csr_matmul(C, c, X, False), ops.csr_matmul(C, c, X, True))",
    "csr_sampled_matmul": "ops.csr_sampled_matmul(C, X, X.mT)",
    "csr_to_dense": "ops.csr_to_dense(C, c)",
    "csr_to_dense_backward": "ops.csr_to_dense_backward(C, G)",
    "csr_to_data": "ops.csr_to_data(C, c)",
    "csr_transpose_with_permutation": "ops.csr_transpose_with_permutation(C)[1]",
    "csr_add": "ops.csr_add(ops.csr_add_prepare(C, A), c, a, 1, 1)",
    "csr_product_pattern": "pattern(ops.csr_product_pattern(C, C))",
    "csr_sampled_sparse_matmul": "ops.csr_sampled_sparse_matmul(C, C, c, B, b, True, False)",
}
# Each is <y, f(x)> - <adjoint(y), x>, which is exactly zero on these inputs.
_ADJOINTS = {
    "csr_matmul": "inner(Y, ops.csr_matmul(A, a, X, False)) - inner(ops.csr_matmul(A, a, Y, True), X)",
    "csr_sampled_matmul": "inner(a, ops.csr_sampled_matmul(A, Y, X.mT)) - inner(ops.csr_matmul(A, a, X, False), Y)",
    "csr_gather": "inner(a, ops.csr_gather(A, G)) - inner(ops.csr_scatter_add(A, a), G)",
    "csr_to_dense": "inner(G, ops.csr_to_dense(A, a)) - inner(ops.csr_to_dense_backward(A, G), a)",
    "csr_sampled_sparse_matmul": "inner(v, ops.csr_sampled_sparse_matmul(A, A, a, B, b, False, False))"
    " - inner(ops.csr_sampled_sparse_matmul(A, A, v, B, b, False, True), a)",
}


def _on_squares(expressions: list[str], dtype: str, backend: AnyBackend) -> Cases:
    for name in ("no rows or columns", "one duplicate", "symmetric pattern", "square, unsorted"):
        a, draw = small_cases()[name], Draw(name, dtype)
        size = a.shape[0]
        dense = {
            "X": draw.dense(size, 3),
            "Y": draw.dense(size, 3),
            "G": draw.dense(size, size),
            "v": draw.dense(a.nnz),
        }
        for expression in expressions:
            yield name, probe(expression, draw, 0, A=a, B=draw.near(a), **dense)


for _operation, _consumer in _CONSUMERS.items():
    _chains = [f"(lambda C, c: {_consumer})({producer})" for producer in (_TRANSPOSE, _SUM, _PRODUCT)]
    check(_operation, 13, aspect="chained", dtypes=("float64", "complex64"))(partial(_on_squares, _chains))

for _operation, _identity in _ADJOINTS.items():
    _rules = {"csr_matmul": 23, "csr_sampled_matmul": 24, "csr_gather": 25, "csr_to_dense": 26}
    check(_operation, _rules.get(_operation, 22), aspect="adjoint", dtypes=STANDARD_DTYPES)(
        partial(_on_squares, [_identity])
    )
