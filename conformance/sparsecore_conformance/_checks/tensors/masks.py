"""Boolean matrices, which reach a backend's methods as ones. `groups.py` lists the operands."""

from __future__ import annotations

import sparsecore as sc
from sparsecore.toolkit import Array

from ..._engine.calling import Namespace, On, Results, Shape, Tensor
from ..catalogue import ONCE
from ..groups import gradient_group, result_group

masks = result_group("CsrTensor masks", 43, dtypes=ONCE)


def _as_stored(xp: Namespace, S: Tensor) -> Tensor:
    """Return a mask that has duplicates, and stores False."""
    return S.with_values(xp.greater(S.values, xp.zeros_like(S.values)))


@masks
def built(xp: Namespace, rows: Array, indices: Array, a: Array, G: Array, shape: Shape) -> Results:
    summed = sc.CsrTensor.from_coo(rows, indices, xp.greater(a, xp.zeros_like(a)), shape)
    return summed, sc.CsrTensor.from_dense(xp.greater(G, xp.zeros_like(G))), summed.to_data()


@masks
def compared(S: Tensor, U: Tensor, batch: Tensor, G: Array) -> Results:
    return S > U, batch < S, S.astype(bool), S == G


@masks
def logical(xp: Namespace, S: Tensor, U: Tensor, W: Tensor) -> Results:
    M, N = _as_stored(xp, S), U > 0
    return M | N, M & N, M ^ N, M @ (W < 0)


@masks
def moved(xp: Namespace, S: Tensor, U: Tensor) -> Results:
    M = _as_stored(xp, S)
    return M.mT, M[::2], M.coalesce(), sc.vstack([M, U < 0]), M.toarray()


@masks
def counted(xp: Namespace, S: Tensor) -> Results:
    M = _as_stored(xp, S)
    return M.sum(0), M.sum(keepdims=True), M.any(1), M.all(0)


@masks
def with_numbers(xp: Namespace, S: Tensor, U: Tensor, X: Array) -> Results:
    M = _as_stored(xp, S)
    return M @ X, U * M, U + M, U[M]


@gradient_group("CsrTensor gradients", "masks", ONCE)
def selected(S: Tensor, indptr: Array, indices: Array, shape: Shape, on: On) -> Tensor:
    result: Tensor = S * sc.CsrTensor.from_csr(indptr, indices, None, shape, **{**on, "dtype": bool}).tril()
    return result
