"""SuiteSparse:GraphBLAS through python-graphblas. Its results are finished, and so sorted, on the clock."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import graphblas as gb

from ..problem import WIDTHS, Problem, Route, Routes


def _finished(expression: Callable[[], Any], host: Callable[[Any], Any], **options: Any) -> list[Route]:
    return [Route(lambda: expression().new(**options).wait(), host)]


def routes(p: Problem) -> Routes:
    matrix, semiring = gb.io.from_scipy_sparse, gb.semiring.plus_times
    sparse = partial(_finished, host=gb.io.to_scipy_sparse)
    dense = partial(_finished, host=lambda result: result.to_dense(0))
    a = matrix(p.a)

    def full(*shape: int) -> Any:
        return gb.Matrix.from_dense(p.random(*shape))

    def from_coo() -> Any:
        return gb.Matrix.from_coo(*p.shuffled, nrows=p.rows, ncols=p.columns, dup_op=gb.binary.plus).wait()

    return {
        "spmv": lambda: dense(partial(a.mxv, gb.Vector.from_dense(p.random(p.columns)), semiring)),
        **{f"spmm{k}": partial(lambda k: dense(partial(a.mxm, full(p.columns, k), semiring)), k) for k in WIDTHS},
        "transposed64": lambda: dense(partial(a.T.mxm, full(p.rows, 64), semiring)),
        "sddmm64": lambda: sparse(partial(full(p.rows, 64).mxm, full(p.columns, 64).T, semiring), mask=a.S),
        "product_first": lambda: sparse(partial(a.mxm, matrix(p.right), semiring)),
        "masked": lambda: sparse(partial(a.mxm, matrix(p.right), semiring), mask=matrix(p.mask).S),
        "add_first": lambda: sparse(partial(a.ewise_add, matrix(p.summand), gb.binary.plus)),
        "transpose_first": lambda: sparse(lambda: a.T),
        "from_coo": lambda: [Route(from_coo, gb.io.to_scipy_sparse)],
        "mul_dense": lambda: sparse(partial(a.ewise_mult, full(p.rows, p.columns), gb.binary.times)),
    }
