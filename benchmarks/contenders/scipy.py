"""scipy.sparse, which runs on one thread."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
import scipy.sparse

from ..problem import WIDTHS, Problem, Route, Routes


def _sorted(matrix: Any) -> Any:
    matrix.sort_indices()
    return matrix


def routes(p: Problem) -> Routes:
    a = p.a

    def times(matrix: Any, *width: int) -> list[Route]:
        return [Route(partial(matrix.__matmul__, p.random(matrix.shape[1], *width)))]

    def sddmm() -> list[Route]:
        lhs, rhs, rows = p.random(p.rows, 64), p.random(p.columns, 64), a.tocoo().row
        return [
            Route(
                lambda: np.einsum("ek,ek->e", lhs[rows], rhs[a.indices]),
                lambda values: scipy.sparse.csr_array((values, a.indices, a.indptr), a.shape),
            )
        ]

    def from_coo() -> Any:
        rows, columns, values = p.shuffled
        return scipy.sparse.coo_array((values, (rows, columns)), a.shape).tocsr()

    return {
        "spmv": lambda: times(a),
        **{f"spmm{k}": partial(times, a, k) for k in WIDTHS},
        "transposed64": lambda: times(a.T, 64),
        "sddmm64": sddmm,
        "product_first": lambda: [Route(lambda: _sorted(a @ p.right))],
        "masked": lambda: [Route(lambda: _sorted((a @ p.right).multiply(p.mask)))],
        "add_first": lambda: [Route(partial(a.__add__, p.summand))],
        "transpose_first": lambda: [Route(lambda: a.T.tocsr())],
        "from_coo": lambda: [Route(from_coo)],
        "mul_dense": lambda: [Route(partial(a.multiply, p.random(p.rows, p.columns)))],
        "to_dense": lambda: [Route(a.toarray)],
    }
