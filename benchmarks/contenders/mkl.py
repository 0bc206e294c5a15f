"""Intel MKL: through sparse-dot-mkl, and with a handle that it keeps and has inspected."""

from __future__ import annotations

import ctypes
import os
import sys
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..problem import WIDTHS, Problem, Route, Routes

# From mkl_spblas.h.
_ZERO_BASED, _NOT_TRANSPOSED, _GENERAL, _ROW_MAJOR = 0, 10, 20, 101
_EXPECTED_CALLS = 100_000


class _Description(ctypes.Structure):
    _fields_ = (("type", ctypes.c_int), ("mode", ctypes.c_int), ("diag", ctypes.c_int))


def _address(array: NDArray[Any]) -> Any:
    # NumPy's `ctypes` attribute would add a microsecond to each call.
    return ctypes.byref(ctypes.c_char.from_buffer(array.data))


def _require_success(status: int) -> None:
    if status:
        raise RuntimeError(f"MKL returned status {status}.")


class Inspected:
    """A matrix that MKL has optimised for products with one dense operand. The inspection is never timed."""

    def __init__(self, matrix: Any, x: NDArray[Any]) -> None:
        self._mkl = mkl = ctypes.CDLL(os.environ["MKL_RT"])
        self._matrix, self._x, self._handle = matrix, x, ctypes.c_void_p()
        letter, real = ("s", ctypes.c_float) if x.dtype == np.float32 else ("d", ctypes.c_double)
        arrays = map(_address, (matrix.indptr, matrix.indptr[1:], matrix.indices, matrix.data))
        create = mkl[f"mkl_sparse_{letter}_create_csr"]
        _require_success(create(ctypes.byref(self._handle), _ZERO_BASED, *matrix.shape, *arrays))

        general = _Description(_GENERAL)
        scaled = _NOT_TRANSPOSED, real(1), self._handle, general
        self._after_result = x.shape[1:]
        if x.ndim == 1:
            _require_success(mkl.mkl_sparse_set_mv_hint(self._handle, _NOT_TRANSPOSED, general, _EXPECTED_CALLS))
            self._multiply = partial(mkl[f"mkl_sparse_{letter}_mv"], *scaled, _address(x), real(0))
        else:
            width = x.shape[1]
            hint = self._handle, _NOT_TRANSPOSED, general, _ROW_MAJOR, width, _EXPECTED_CALLS
            _require_success(mkl.mkl_sparse_set_mm_hint(*hint))
            dense = _ROW_MAJOR, _address(x), width, width
            self._multiply = partial(mkl[f"mkl_sparse_{letter}_mm"], *scaled, *dense, real(0))
        _require_success(mkl.mkl_sparse_optimize(self._handle))
        self._shape = (matrix.shape[0], *x.shape[1:])

    def __call__(self) -> NDArray[Any]:
        out = np.empty(self._shape, self._x.dtype)
        _require_success(self._multiply(_address(out), *self._after_result))
        return out

    def __del__(self) -> None:
        self._mkl.mkl_sparse_destroy(self._handle)


def routes(p: Problem) -> Routes:
    # The mkl wheel puts its library where the loader does not look.
    for library in Path(sys.prefix, "lib").glob("libmkl_rt.so*"):
        os.environ.setdefault("MKL_RT", str(library))
    from sparse_dot_mkl import dot_product_mkl as dot

    def times(matrix: Any, *width: int) -> list[Route]:
        x = p.random(matrix.shape[1], *width)
        return [Route(partial(dot, matrix, x)), Route(Inspected(matrix.tocsr(), x))]

    return {
        "spmv": lambda: times(p.a),
        **{f"spmm{k}": partial(times, p.a, k) for k in WIDTHS},
        "spmm64_first": lambda: times(p.a, 64)[:1],
        "transposed64": lambda: times(p.a.T, 64),
        "transposed64_first": lambda: times(p.a.T, 64)[:1],
        "product_first": lambda: [Route(partial(dot, p.a, p.right, reorder_output=True))],
        "masked": lambda: [Route(lambda: dot(p.a, p.right).multiply(p.mask).sorted_indices())],
    }
