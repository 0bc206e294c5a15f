"""Leading axes, on a tensor's values and on dense operands. `groups.py` lists the operands."""

from __future__ import annotations

import sparsecore as sc
from sparsecore.toolkit import Array

from ..._engine.calling import Namespace, Results, Tensor
from ..catalogue import SPREAD
from ..groups import result_group

batches = result_group("CsrTensor batches", 29, dtypes=SPREAD)


@batches
def dense_products(batch: Tensor, S: Tensor, H: Array, x: Array, X: Array, Y: Array, Z: Array) -> Results:
    no_matrices = batch.with_values(H[:0, ...])
    return batch @ Z, batch @ x, S @ Z, batch.transpose_matmul(Y), no_matrices @ X


@batches
def sampled_matmul(xp: Namespace, batch: Tensor, S: Tensor, X: Array) -> Tensor:
    # Of shape (2, 3, n), and contiguous in neither order.
    rhs = xp.permute_dims(xp.stack([X, xp.negative(X)], axis=1), (1, 2, 0))
    return S.sampled_matmul(batch @ X, rhs)


@batches
def sparse_results(batch: Tensor, U: Tensor, W: Tensor, x: Array) -> Results:
    return batch + U, batch @ W, batch * U, batch * x, batch.mH, batch.coalesce(), batch.tril(), sc.hstack([batch, U])


@batches
def dense_results(batch: Tensor) -> Results:
    merged = batch.gather(batch.scatter_add())
    return (
        batch.to_dense(),
        batch.to_dense(duplicates="last"),
        batch.sum(0),
        batch.sum(1),
        batch.sum(-1),
        batch.diagonal(),
        merged,
    )
