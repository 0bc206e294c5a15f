"""sparsecore's public API on the default backend. A first use gets patterns with no plans."""

from __future__ import annotations

from functools import partial
from typing import Any

import sparsecore as sc

from ..problem import WIDTHS, Problem, Route, Routes


def _tensor(matrix: Any) -> sc.CsrTensor[Any]:
    return sc.CsrTensor.from_csr(matrix.indptr, matrix.indices, matrix.data, matrix.shape)


def routes(p: Problem) -> Routes:
    a, sparse = _tensor(p.a), partial(Route, host=sc.CsrTensor.to_scipy)

    def fresh(*matrices: Any) -> Any:
        return lambda: tuple(map(_tensor, matrices))

    def first_product(method: Any, rows: int) -> list[Route]:
        x = p.random(rows, 64)
        return [Route(lambda fresh_a: method(fresh_a, x), setup=fresh(p.a))]

    def training() -> list[Route]:
        import torch

        from .torch import gradients

        pattern = a.to_backend("torch")
        return [gradients(p, lambda values, x: pattern.with_values(values) @ x, torch.tensor(p.a.data))]

    def refill() -> list[Route]:
        right = _tensor(p.right)
        return [sparse(partial((a @ right).sampled_sparse_matmul, a, right))]

    def planned_add() -> list[Route]:
        b = _tensor(p.summand)
        return [sparse(partial(a.add_scaled, b, 1, 1, plan=a.add_prepare(b)))]

    return {
        "spmv": lambda: [Route(partial(a.__matmul__, p.random(p.columns)))],
        **{f"spmm{k}": partial(lambda k: [Route(partial(a.__matmul__, p.random(p.columns, k)))], k) for k in WIDTHS},
        "spmm64_first": lambda: first_product(sc.CsrTensor.matmul, p.columns),
        "transposed64": lambda: [Route(partial(a.transpose_matmul, p.random(p.rows, 64)))],
        "transposed64_first": lambda: first_product(sc.CsrTensor.transpose_matmul, p.rows),
        "sddmm64": lambda: [sparse(partial(a.sampled_matmul, p.random(p.rows, 64), p.random(p.columns, 64).T))],
        "max64": lambda: [Route(partial(a.matmul, p.random(p.columns, 64), reduce="max"))],
        "training64": training,
        "product_first": lambda: [sparse(sc.CsrTensor.sparse_matmul, setup=fresh(p.a, p.right))],
        "product_refill": refill,
        "masked": lambda: [sparse(partial(_tensor(p.mask).sampled_sparse_matmul, a, _tensor(p.right)))],
        "add_first": lambda: [sparse(sc.CsrTensor.add, setup=fresh(p.a, p.summand))],
        "add_planned": planned_add,
        "transpose_first": lambda: [sparse(sc.CsrTensor.transpose, setup=fresh(p.a))],
        "transpose_cached": lambda: [sparse(a.transpose)],
        "from_coo": lambda: [sparse(partial(sc.CsrTensor.from_coo, *p.shuffled, p.a.shape))],
        "mul_dense": lambda: [sparse(partial(a.mul_dense, p.random(p.rows, p.columns)))],
        "to_dense": lambda: [Route(a.to_dense)],
    }
