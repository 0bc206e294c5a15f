"""SpMV and SpMM of the cuSPARSE library, on addresses.

It is called through ctypes, because torch users do not have CuPy's binding and `cuda-bindings` has none.
"""

from __future__ import annotations

import ctypes
import threading
import weakref
from collections.abc import Callable
from contextlib import AbstractContextManager
from ctypes import byref, c_int, c_int64, c_void_p
from typing import Any, NamedTuple

import numpy as np

from sparsecore import BackendError

# From cusparse.h and library_types.h.
_VALUE_TYPES = {"float32": 0, "float64": 1, "complex64": 4, "complex128": 5}
_INDEX_32, _INDEX_64, _BASE_ZERO, _ROW_MAJOR, _UNTRANSPOSED, _NOT_SUPPORTED = 2, 3, 0, 2, 0, 10
SPMV_ALGORITHMS = {"ALG1": 2, "ALG2": 3}
SPMM_ALGORITHMS = {"ALG1": 4, "ALG2": 6, "ALG3": 12}

_SPMV = [c_void_p, c_int, *[c_void_p] * 5, c_int, c_int, c_void_p]
_SPMM = [c_void_p, c_int, *_SPMV[1:]]
_SIGNATURES: dict[str, list[Any]] = {
    "Create": [c_void_p],
    "SetStream": [c_void_p] * 2,
    "CreateCsr": [c_void_p, *[c_int64] * 3, *[c_void_p] * 3, *[c_int] * 4],
    "CreateDnVec": [c_void_p, c_int64, c_void_p, c_int],
    "CreateDnMat": [c_void_p, *[c_int64] * 3, c_void_p, c_int, c_int],
    **{f"{kind}SetValues": [c_void_p] * 2 for kind in ("SpMat", "DnVec", "DnMat")},
    **{f"Destroy{kind}": [c_void_p] for kind in ("SpMat", "DnVec", "DnMat")},
    **dict.fromkeys(("SpMV_bufferSize", "SpMV"), _SPMV),
    **dict.fromkeys(("SpMM_bufferSize", "SpMM_preprocess", "SpMM"), _SPMM),
}


class Declined(BackendError):
    """cuSPARSE does not support this combination of types and sizes."""


class Cusparse:
    """The library, with a handle for the device that `current` selects. Hold `lock` to use the handle."""

    def __init__(self, path: str, current: Callable[[], AbstractContextManager[object]]) -> None:
        self._library = ctypes.CDLL(path)
        self._library.cusparseGetErrorString.restype = ctypes.c_char_p
        for name, types in _SIGNATURES.items():
            getattr(self._library, f"cusparse{name}").argtypes = types
        self.current, self.lock = current, threading.Lock()
        with current():
            self.handle = self.create("")

    def call(self, name: str, *args: Any) -> None:
        if status := getattr(self._library, f"cusparse{name}")(*args):
            error = Declined if status == _NOT_SUPPORTED else BackendError
            raise error(f"cusparse{name} failed: {self._library.cusparseGetErrorString(status).decode()}.")

    def create(self, kind: str, *args: Any) -> c_void_p:
        made = c_void_p()
        self.call(f"Create{kind}", byref(made), *args)
        return made


class Layout(NamedTuple):
    """A product of a duplicate-free CSR matrix and `width` contiguous, row-major columns."""

    rows: int
    columns: int
    nnz: int
    width: int
    dtype: str
    wide_indices: bool
    indptr: int
    indices: int


class Product:
    """The descriptors and workspace of one layout, for use on one stream.

    `operands` are the addresses of the values, the dense operand and the result. `allocate(size)` returns an array
    of that many bytes and its address. The default algorithms are the ones that are bitwise repeatable.
    """

    def __init__(
        self,
        library: Cusparse,
        layout: Layout,
        stream: int,
        operands: tuple[int, int, int],
        allocate: Callable[[int], tuple[object, int]],
        algorithm: str | None = None,
    ) -> None:
        self._library, self._stream = library, stream
        rows, columns, nnz, width = layout[:4]
        kind, index = _VALUE_TYPES[layout.dtype], _INDEX_64 if layout.wide_indices else _INDEX_32
        self._name, dense = ("SpMV", "DnVec") if width == 1 else ("SpMM", "DnMat")
        code = SPMV_ALGORITHMS[algorithm or "ALG2"] if width == 1 else SPMM_ALGORITHMS[algorithm or "ALG3"]
        self._scalars = np.array([1, 0], layout.dtype)
        one, zero = self._scalars.ctypes.data, self._scalars[1:].ctypes.data
        self._descriptors: list[tuple[str, c_void_p]] = []
        with library.lock, library.current():
            arrays = layout.indptr, layout.indices, operands[0]
            self._keep("SpMat", library.create("Csr", rows, columns, nnz, *arrays, index, index, _BASE_ZERO, kind))
            for size, address in zip((columns, rows), operands[1:], strict=True):
                shape = (size, address, kind) if width == 1 else (size, width, width, address, kind, _ROW_MAJOR)
                self._keep(dense, library.create(dense, *shape))
            matrix, rhs, out = (descriptor for _, descriptor in self._descriptors)
            flags = [_UNTRANSPOSED] * (1 if width == 1 else 2)
            arguments, needed = (library.handle, *flags, one, matrix, rhs, zero, out, kind, code), ctypes.c_size_t()
            library.call("SetStream", library.handle, stream)
            library.call(f"{self._name}_bufferSize", *arguments, byref(needed))
            self.workspace, address = allocate(max(1, needed.value))
            self._arguments = (*arguments, address)
            if width > 1:
                library.call("SpMM_preprocess", *self._arguments)

    def _keep(self, kind: str, descriptor: c_void_p) -> None:
        self._descriptors.append((kind, descriptor))
        weakref.finalize(self, self._library.call, f"Destroy{kind}", descriptor).atexit = False

    def run(self, operands: tuple[int, int, int]) -> None:
        library = self._library
        with library.lock, library.current():
            for (kind, descriptor), address in zip(self._descriptors, operands, strict=True):
                library.call(f"{kind}SetValues", descriptor, address)
            library.call("SetStream", library.handle, self._stream)
            library.call(self._name, *self._arguments)
