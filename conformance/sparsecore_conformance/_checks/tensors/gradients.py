"""Gradients through `CsrTensor`, for backends that declare autodiff. `groups.py` lists the operands."""

from __future__ import annotations

import sparsecore as sc
from sparsecore.toolkit import Array

from ..._engine.calling import Tensor
from ..groups import gradient_group
from . import frontend

batches = gradient_group("CsrTensor gradients", "batches")


@batches
def batch_matmul(batch: Tensor, Z: Array) -> Array:
    return batch @ Z


@batches
def mean_of_a_stack(S: Tensor, Z: Array) -> Array:
    return S.matmul(Z, reduce="mean")


@batches
def column_means_of_a_batch(batch: Tensor) -> Array:
    return batch.reduce("mean", -2)


products = gradient_group("CsrTensor gradients", "products")
products(frontend.matmul)


@products
def transpose_matmul(S: Tensor, Y: Array) -> Array:
    return S.transpose_matmul(Y)


@products
def rmatvec(S: Tensor, y: Array) -> Array:
    return S.rmatvec(y)


products(frontend.sampled_matmul)


@products
def sparse_matmul(S: Tensor, W: Tensor) -> Tensor:
    return S @ W


products(frontend.sampled_sparse_matmul)

sums = gradient_group("CsrTensor gradients", "sums")


@sums
def add_scaled(S: Tensor, U: Tensor) -> Tensor:
    return S.add_scaled(U, 2, -0.5)


@sums
def column_sums(S: Tensor) -> Array:
    return S.sum(0)


@sums
def row_sums(S: Tensor) -> Array:
    return S.sum(1)


@sums
def diagonal(S: Tensor) -> Array:
    return S.diagonal()


elementwise = gradient_group("CsrTensor gradients", "elementwise")


@elementwise
def mul_dense(S: Tensor, G: Array) -> Tensor:
    return S.mul_dense(G)


@elementwise
def scale_columns_and_rows(S: Tensor, x: Array, y: Array) -> Tensor:
    scaled: Tensor = S * x * y[:, None]
    return scaled


@elementwise
def mul_sparse(S: Tensor, U: Tensor) -> Tensor:
    return S * U


@elementwise
def mul_nnz_by_columns(S: Tensor, a: Array) -> Tensor:
    return S.mul_nnz(a, "csc")


structure = gradient_group("CsrTensor gradients", "structure")


@structure
def adjoint(S: Tensor) -> Tensor:
    return S.H


@structure
def coalesce(S: Tensor) -> Tensor:
    return S.coalesce()


@structure
def to_dense(S: Tensor) -> Array:
    return S.to_dense(duplicates="last")


@structure
def scatter_add(S: Tensor) -> Array:
    return S.scatter_add()


@structure
def tril(S: Tensor) -> Tensor:
    return S.tril()


@structure
def rows_then_columns(S: Tensor, rows: Array, indices: Array) -> object:
    return S[rows][:, indices]


@structure
def cells(S: Tensor, rows: Array, indices: Array) -> Array:
    return S[rows, indices]


building = gradient_group("CsrTensor gradients", "building")
building(frontend.from_coo)
building(frontend.from_csc)


@building
def hstack(S: Tensor, U: Tensor) -> Tensor:
    return sc.hstack([S, U])
