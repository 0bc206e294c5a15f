"""`sparsecore warm`: compile the common CPU kernels now, so that no program has to wait for them."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from .._csr.building.diagonals import eye
from .._csr.building.kronecker import kron
from .._csr.tensor import CsrTensor
from .._dispatch.registry import compiled, get_backend
from ..linalg import CG, factorize, solve, truncated_svd

_SIZE = 5000
_WIDTHS = (2, 4, 7, 8, 16, 32, 64, 256)
# A result of this many rows is large enough, at width 64, to be written past the cache by a kernel of its own.
_TALL = 40_000


def _steps(dtype: str) -> Iterator[tuple[str, Callable[[], object]]]:
    backend, rng = compiled(get_backend("numpy")), np.random.default_rng(0)

    def matrix(rows: int = _SIZE) -> CsrTensor[Any]:
        cells = rng.integers(0, rows, 10 * _SIZE), rng.integers(0, _SIZE, 10 * _SIZE)
        return CsrTensor.from_coo(*cells, None, (rows, _SIZE), backend=backend, dtype=dtype)

    def few() -> CsrTensor[Any]:
        return CsrTensor.from_coo([0], [0], None, (1, 1), backend=backend, dtype=dtype)

    def dense(*width: int) -> Any:
        return np.ones((_SIZE, *width), dtype)

    def products(width: int) -> object:
        a, x = matrix(), dense(width)
        return a @ x, a @ np.asfortranarray(x), a.sampled_matmul(x, x.T)

    def long_rows() -> object:
        a, x = CsrTensor.from_dense(rng.random((1000, 1000)) < 0.05, backend=backend, dtype=dtype), dense(256)[:1000]
        return a @ x, a.sampled_matmul(x, x.T)

    def sums() -> object:
        a, b = matrix(), matrix()
        # Patterns that are alike are merged by a kernel of their own.
        others = b, CsrTensor.from_data(a.to_data(), backend)
        return [(a + b, a.add_scaled(b, 1.0, 1.0, plan=a.add_prepare(b)), a * b) for b in others]

    def selections() -> object:
        a, some, cells = matrix(), np.arange(0, _SIZE, 2), rng.integers(0, _SIZE, (2, 10 * _SIZE))
        # A batch, like a tensor with gradients, is selected from by the entries' numbers.
        both = a, a.with_values(a.values[None])
        return a[some], a[:, some], a[:, ::-1], a[cells[0], cells[1]], [(b > 0, b.tril(), kron(b, [[1]])) for b in both]

    def reductions() -> object:
        a = matrix()
        return a.sum(0), a.sum(1), a.rmatvec(dense()), a.diagonal(), a * dense(), a * dense(1)

    def softmax() -> object:
        a = matrix()
        return a.softmax(), backend.csr_softmax_derivative(a.handle, a.values, a.values)  # type: ignore[attr-defined]

    def conjugate_gradients() -> object:
        a = eye(_SIZE, backend=backend, dtype=dtype)
        return solve(a, dense(), CG())

    def spectra() -> object:
        a = CsrTensor.from_dense(rng.random((_SIZE, 200)) < 0.1, backend=backend, dtype=dtype)
        return truncated_svd(a, 12, center=True), factorize(eye(2, dtype=dtype)).selected_inverse()

    def on_scipys_arrays() -> object:
        a = matrix().to_scipy()
        arrays, multiply = (a.indptr, a.indices, a.data), get_backend("numpy").untrusted_matmul  # type: ignore[attr-defined]
        return [multiply(*arrays, dense(width), _SIZE, by_rows) for width in (1, *_WIDTHS) for by_rows in (True, False)]

    def dense_cells() -> object:
        a = matrix(200)
        return a.mul_dense(a.to_dense())

    yield "from_coo", lambda: (matrix(), matrix(10), few())
    yield "transposition", lambda: (matrix().T, few().T)
    yield "A @ x", lambda: (matrix() @ dense(), eye(_SIZE, backend=backend, dtype=dtype) @ dense())
    for width in _WIDTHS:
        yield f"A @ X and sampled_matmul, {width} columns", partial(products, width)
    yield "A @ X, large results", lambda: matrix(_TALL) @ dense(64)
    yield "A @ X and sampled_matmul, long rows", long_rows
    yield "A + B", sums
    yield "A @ B", lambda: (a := matrix(), a @ a, a.sampled_sparse_matmul(a, a))
    yield "selections", selections
    yield "sums and scaling along an axis, and rmatvec", reductions
    yield "to_dense and mul_dense", dense_cells
    yield "conjugate gradients", conjugate_gradients
    yield "truncated_svd and selected_inverse", spectra
    if dtype.startswith("float"):
        yield "sparsecore.scipy", on_scipys_arrays
        yield "softmax", softmax
        yield "topk", lambda: (a := matrix(), a.topk(3), a.sparse_matmul(a, topk=3))
        yield "max and argmax", lambda: [(matrix().max(1), matrix().argmax(1)), matrix().min(1)]
        yield "max aggregation", lambda: [matrix(rows).matmul(dense(64), reduce="max") for rows in (_SIZE, _TALL)]


def warm(dtypes: list[str] | None) -> int:
    """Run each operation once in each dtype, and print the progress."""
    steps = [(f"{dtype} {name}", step) for dtype in dtypes or ("float32", "float64") for name, step in _steps(dtype)]
    for number, (name, step) in enumerate(steps, 1):
        print(f"[{number:2}/{len(steps)}] {name} ... ", end="", flush=True)
        started = time.perf_counter()
        step()
        print(f"{time.perf_counter() - started:.1f} s")
    return 0
