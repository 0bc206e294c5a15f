"""Gradients through `CsrTensor`, for backends that declare autodiff."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from sparsecore._agreement import precision
from sparsecore._registry import AnyBackend

from .._cases import Draw, small_cases
from .calls import used_names
from .catalogue import Cases, check
from .frontend import tensor_probe, with_tensors

GROUPS = {
    "batches": ["tensor(A, H) @ Z", "S.matmul(Z, reduce='mean')", "tensor(A, H).reduce('mean', -2)"],
    "products": [
        "S @ X",
        "S.transpose_matmul(Y)",
        "S.rmatvec(y)",
        "S.sampled_matmul(Y, X.mT)",
        "S @ W",
        "(S @ W).sampled_sparse_matmul(U, W)",
    ],
    "sums": ["S.add_scaled(U, 2, -0.5)", "S.sum(0)", "S.sum(1)", "S.diagonal()"],
    "elementwise": ["S.mul_dense(G)", "S * x * y[:, None]", "S * U", "S.mul_nnz(a, 'csc')"],
    "structure": [
        "S.H",
        "S.coalesce()",
        "S.to_dense()",
        "S.scatter_add()",
        "S.tril()",
        "S[rows][:, indices]",
        "S[rows, indices]",
    ],
    "building": [
        "T.from_coo(rows, indices, a, shape, **on)",
        "T.from_csc(indptr, indices, a, shape[::-1], **on)",
        "sc.hstack([S, U])",
    ],
}
_DIFFERENTIABLE = {"a", "b", "c", "x", "y", "X", "Y", "G", "H", "Z"}


def gradient_cases(expressions: list[str], dtype: str, backend: AnyBackend) -> Cases:
    # Differences in double precision are good to about seven digits.
    slack = max(16, round(1e-6 / precision(dtype)[0]))
    for name in ("no entries", "worked example", "unsorted rows"):
        for expression in map(with_tensors, expressions):
            names = ", ".join(sorted(used_names(expression) & _DIFFERENTIABLE))
            call = tensor_probe(
                f"gradients(lambda {names}: {expression}, {names})", small_cases()[name], Draw(name, dtype)
            )
            yield name, replace(call, slack=slack)


for _name, _expressions in GROUPS.items():
    check("CsrTensor gradients", 28, aspect=_name, needs="vjp")(partial(gradient_cases, _expressions))
