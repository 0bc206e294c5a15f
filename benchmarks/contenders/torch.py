"""torch.sparse, with 32- and 64-bit indices, and both of its routes for SpMM."""

from __future__ import annotations

import operator
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import scipy.sparse
import torch

from ..problem import WIDTHS, Problem, Route, Routes


def csr(matrix: Any, index_dtype: torch.dtype) -> torch.Tensor:
    indptr, indices = (torch.tensor(array, dtype=index_dtype) for array in (matrix.indptr, matrix.indices))
    return torch.sparse_csr_tensor(indptr, indices, torch.tensor(matrix.data), matrix.shape)


def _host(result: torch.Tensor) -> Any:
    if result.layout == torch.strided:
        return result.numpy()
    arrays = result.values().numpy(), result.col_indices().numpy(), result.crow_indices().numpy()
    return scipy.sparse.csr_array(arrays, (result.shape[0], result.shape[1]))


def _sorted_product(left: torch.Tensor, right: torch.Tensor) -> Any:
    # torch leaves the rows unsorted, and SciPy sorts them in place faster than torch can.
    product = _host(left @ right)
    product.sort_indices()
    return product


def routes(p: Problem) -> Routes:
    warnings.simplefilter("ignore", UserWarning)

    def dense(*shape: int) -> torch.Tensor:
        return torch.tensor(p.random(*shape))

    def each(function: Callable[..., Any], *operands: Any, host: Callable[[Any], Any] = _host) -> list[Route]:
        return [
            Route(partial(function, *(csr(x, width) if scipy.sparse.issparse(x) else x for x in operands)), host)
            for width in (torch.int32, torch.int64)
        ]

    def spmm(width: int) -> list[Route]:
        x = dense(p.columns, width)
        return each(operator.matmul, p.a, x) + each(torch.sparse.mm, p.a, x, "sum")

    def transposed() -> list[Route]:
        x = dense(p.rows, 64)
        return each(lambda a: a.t() @ x, p.a) + each(lambda a: torch.sparse.mm(a.t().to_sparse_csr(), x, "sum"), p.a)

    def from_coo() -> list[Route]:
        rows, columns, values = map(torch.tensor, p.shuffled)
        coordinates = torch.stack([rows, columns]).long()
        return [Route(lambda: torch.sparse_coo_tensor(coordinates, values, p.a.shape).to_sparse_csr(), _host)]

    sddmm = partial(torch.sparse.sampled_addmm, beta=0.0)
    return {
        "spmv": lambda: each(operator.matmul, p.a, dense(p.columns)),
        **{f"spmm{k}": partial(spmm, k) for k in WIDTHS},
        "transposed64": transposed,
        "sddmm64": lambda: each(sddmm, p.a, dense(p.rows, 64), dense(p.columns, 64).T),
        "product_first": lambda: each(_sorted_product, p.a, p.right, host=lambda product: product)[:1],
        "add_first": lambda: each(operator.add, p.a, p.summand),
        "transpose_first": lambda: each(lambda a: a.t().to_sparse_csr(), p.a),
        "from_coo": from_coo,
        "mul_dense": lambda: each(operator.mul, p.a, dense(p.rows, p.columns)),
        "to_dense": lambda: each(torch.Tensor.to_dense, p.a),
    }
