"""Intel MKL through sparse-dot-mkl."""

from __future__ import annotations

import os
import sys
from functools import partial
from pathlib import Path
from typing import Any

from ..problem import WIDTHS, Problem, Route, Routes


def routes(p: Problem) -> Routes:
    # The mkl wheel puts its library where the loader does not look.
    for library in Path(sys.prefix, "lib").glob("libmkl_rt.so*"):
        os.environ.setdefault("MKL_RT", str(library))
    from sparse_dot_mkl import dot_product_mkl as dot

    def times(matrix: Any, *width: int) -> list[Route]:
        return [Route(partial(dot, matrix, p.random(matrix.shape[1], *width)))]

    return {
        "spmv": lambda: times(p.a),
        **{f"spmm{k}": partial(times, p.a, k) for k in WIDTHS},
        "transposed64": lambda: times(p.a.T, 64),
        "product_first": lambda: [Route(partial(dot, p.a, p.right, reorder_output=True))],
        "masked": lambda: [Route(lambda: dot(p.a, p.right).multiply(p.mask).sorted_indices())],
    }
