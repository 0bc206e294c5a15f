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


def backward_index_dtypes(matrix: Any) -> tuple[torch.dtype, ...]:
    """With 32-bit indices, torch's gradient is wrong once rows times columns overflows them."""
    return (torch.int32, torch.int64) if matrix.shape[0] * matrix.shape[1] < 2**31 else (torch.int64,)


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


def gradients(p: Problem, product: Callable[..., torch.Tensor], values: torch.Tensor) -> Route:
    """Time a product and the gradients of both its operands. `values` may be a CSR tensor."""
    leaves = values.requires_grad_(), torch.tensor(p.random(p.columns, 64), requires_grad=True)
    upstream = torch.tensor(p.random(p.rows, 64))

    def host(grads: tuple[torch.Tensor, ...]) -> Any:
        return torch.cat([(grads[0].values() if grads[0].is_sparse_csr else grads[0]), grads[1].ravel()]).numpy()

    return Route(lambda: torch.autograd.grad(product(*leaves), leaves, upstream), host)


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

    def training() -> list[Route]:
        rows, columns = (torch.tensor(index, dtype=torch.int64) for index in p.a.tocoo().coords)

        def gather_and_add(values: torch.Tensor, x: torch.Tensor) -> torch.Tensor:
            return x.new_zeros(p.rows, 64).index_add(0, rows, values[:, None] * x.index_select(0, columns))

        return [
            *(
                gradients(p, lambda a, x: torch.sparse.mm(a, x, "sum"), csr(p.a, width))
                for width in backward_index_dtypes(p.a)
            ),
            gradients(p, gather_and_add, torch.tensor(p.a.data)),
        ]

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
        "max64": lambda: each(torch.sparse.mm, p.a, dense(p.columns, 64), "amax"),
        "training64": training,
        "product_first": lambda: each(_sorted_product, p.a, p.right, host=lambda product: product)[:1],
        "add_first": lambda: each(operator.add, p.a, p.summand),
        "transpose_first": lambda: each(lambda a: a.t().to_sparse_csr(), p.a),
        "from_coo": from_coo,
        "mul_dense": lambda: each(operator.mul, p.a, dense(p.rows, p.columns)),
        "to_dense": lambda: each(torch.Tensor.to_dense, p.a),
    }
