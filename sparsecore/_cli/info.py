"""`sparsecore info`: what is in a matrix file."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._csr.tensor import CsrTensor
from .._validate.sizes import format_bytes
from .loading import load_matrix
from .spy import plot_pattern
from .table import format_table


def symmetry(a: CsrTensor[Any]) -> str:
    if a.shape[0] != a.shape[1]:
        return "not square"

    def same_pattern(x: CsrTensor[Any], y: CsrTensor[Any]) -> bool:
        return np.array_equal(x.indptr, y.indptr) and np.array_equal(x.indices, y.indices)

    a = a.coalesce()
    # A stored zero needs no mirror image for the matrix to be symmetric.
    nonzero = a.filter(a.values != 0)
    mirror = nonzero.T
    if same_pattern(nonzero, mirror):
        for name, values in (
            ("symmetric", mirror.values),
            ("Hermitian", mirror.values.conj()),
            ("skew-symmetric", -mirror.values),
        ):
            if np.array_equal(nonzero.values, values, equal_nan=True):
                return name
    return "pattern only" if same_pattern(nonzero, mirror) or same_pattern(a, a.T) else "none"


def _spread(lengths: Any) -> str:
    if not len(lengths):
        return "no rows"
    least, median, high, most = np.percentile(lengths, [0, 50, 99, 100], method="inverted_cdf").astype(int)
    return (
        f"min {least:,}, median {median:,}, mean {lengths.mean():.1f}, 99th percentile {high:,}, max {most:,}; "
        f"{np.count_nonzero(lengths == 0):,} empty"
    )


def run(file: str, plot: str | None, dtype: str | None) -> int:
    a = load_matrix("info", file, dtype)
    (rows, columns), zeros = a.shape, np.count_nonzero(a.values == 0)
    density = f", {100 * a.nnz / (rows * columns):.3g}% of the cells" if rows * columns else ""
    memory = a.indptr.nbytes + a.indices.nbytes + a.values.nbytes
    table = [
        ["shape", f"{rows:,} x {columns:,}"],
        ["entries", f"{a.nnz:,}{density}; {zeros:,} stored zeros"],
        ["row lengths", _spread(np.diff(a.indptr))],
        ["symmetry", symmetry(a)],
        ["memory", f"{format_bytes(memory)} as CSR, with {a.dtype} values and {a.indices.dtype} indices"],
    ]
    if plot is not None:
        plot_pattern(a, file, plot)
    print(format_table(table))
    return 0
