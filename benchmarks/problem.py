"""The operands that every contender gets, and the operations that are timed."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

WIDTHS = (7, 16, 64, 256)
OPERATIONS = {
    "spmv": "SpMV",
    **{f"spmm{width}": f"SpMM K={width}" for width in WIDTHS},
    "spmm64_first": "SpMM K=64, first use",
    "transposed64": "Aᵀ·X, K=64",
    "transposed64_first": "Aᵀ·X, K=64, first use",
    "sddmm64": "SDDMM, K=64",
    "max64": "max aggregation, K=64",
    "training64": "torch forward + backward, K=64",
    "product_first": "sparse product, first use",
    "product_refill": "product refill",
    "masked": "masked product",
    "add_first": "add, first use",
    "add_planned": "add, planned",
    "transpose_first": "transpose, first use",
    "transpose_cached": "transpose, cached",
    "from_coo": "from_coo, shuffled",
    "mul_dense": "mul_dense",
    "to_dense": "to_dense",
}
# A library with no plans to build or reuse does the same work either way.
SAME_WITHOUT_PLANS = {
    "spmm64_first": "spmm64",
    "transposed64_first": "transposed64",
    "product_refill": "product_first",
    "add_planned": "add_first",
    "transpose_cached": "transpose_first",
}
DENSE_OPERATIONS = ("mul_dense", "to_dense")
MOST_DENSE_CELLS = 1 << 28


class Route(NamedTuple):
    """`run(*setup())` is timed without its setup. `host` turns the result into NumPy's or SciPy's."""

    run: Callable[..., Any]
    host: Callable[[Any], Any] = lambda result: result
    setup: Callable[[], tuple[Any, ...]] = tuple


Routes: TypeAlias = dict[str, Callable[[], list[Route]]]


class Problem:
    """Seeded operands around the pattern in a SciPy `.npz` file."""

    def __init__(self, path: Path, dtype: str) -> None:
        self.dtype = np.dtype(dtype)
        pattern: Any = scipy.sparse.load_npz(path)
        self.a: Any = scipy.sparse.csr_array((self.random(pattern.nnz), pattern.indices, pattern.indptr), pattern.shape)
        self.rows, self.columns = self.a.shape

    def random(self, *shape: int) -> NDArray[Any]:
        return np.random.default_rng(shape).random(shape, self.dtype)

    @cached_property
    def right(self) -> Any:
        """The second factor of sparse products: A itself, or its transpose if A is not square."""
        return self.a if self.rows == self.columns else self.a.T.tocsr()

    @cached_property
    def mask(self) -> Any:
        """A's pattern, cut to the product's shape, with values of one."""
        square = self.a if self.rows == self.columns else self.a.copy()
        square.resize(self.rows, self.rows)
        return scipy.sparse.csr_array((np.ones_like(square.data), square.indices, square.indptr), square.shape)

    @cached_property
    def summand(self) -> Any:
        """A with its columns moved on by one, so that the patterns overlap only in part."""
        a = self.a
        return scipy.sparse.csr_array((a.data, (a.indices + 1) % self.columns, a.indptr), a.shape).sorted_indices()

    @cached_property
    def shuffled(self) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
        coo, order = self.a.tocoo(), np.random.default_rng(0).permutation(self.a.nnz)
        return coo.row[order], coo.col[order], coo.data[order]
