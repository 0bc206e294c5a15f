"""`CpuBase`: what every family of tuned kernels needs, and the table of the optional ones."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import numpy as np

from sparsecore.toolkit import Array, Shape

from ..pattern import STACKING_METHODS, CsrPattern
from ..portable.host import HostKernels
from . import movement, sorting
from .runtime.launch import Team
from .runtime.machine import CONVERTS_FLOAT16, VECTOR_BYTES
from .runtime.parts import Buffer

F = TypeVar("F", bound=Callable[..., Any])

CACHE_LINE = 64
FEW_ENTRIES = 1 << 12
"""Below this, NumPy moves values as fast as a kernel, and needs no compiling."""
_READS_PER_MOVE = 48
FEW_BYTES = 1 << 16
"""Below this, it does not matter where a matrix lies."""

OPTIONAL_KERNELS: dict[str, Callable[..., Any]] = {}


def optional_kernel(function: F) -> F:
    """Offer `function(kernels, pattern, *arguments)` as the CPU's kernel for the primitive of the same name.

    Its arrays are views of the operands, in any layout. `kernels.prepare` makes one fit for compiled code, with
    half precision copied to float32. A kernel that reads only through `simd` can use `for_products`, which keeps it.
    """
    OPTIONAL_KERNELS[function.__name__] = function
    return function


def computed_dtype(stored: np.dtype[Any]) -> np.dtype[Any]:
    """Half precision is summed in float32."""
    return np.dtype(np.float32) if stored.itemsize == 2 else stored


def aligned_empty(rows: int, columns: int, dtype: np.dtype[Any]) -> Buffer:
    """Start large matrices on a cache line, so that vector accesses do not straddle two."""
    size = rows * columns * dtype.itemsize
    if size < FEW_BYTES:
        return np.empty((rows, columns), dtype)
    raw = np.empty(size + CACHE_LINE, np.uint8).data
    # NumPy's `ctypes.data` builds a Python object on every call.
    address = ctypes.addressof(ctypes.c_char.from_buffer(raw))
    return np.ndarray((rows, columns), dtype, raw, -address % CACHE_LINE)


class CpuBase(HostKernels):
    def __init__(self, team: Team | None = None) -> None:
        super().__init__()
        self.team = team or Team()

    def optional(self, name: str, pattern: CsrPattern, width: int) -> Callable[..., Array] | None:
        return partial(OPTIONAL_KERNELS[name], self) if name in OPTIONAL_KERNELS else None

    def takes_batch(self, method: str, size: int) -> bool:
        return method in STACKING_METHODS

    def prepare(self, array: Buffer) -> Buffer:
        return self._packed(array)

    def for_products(self, array: Buffer) -> Buffer:
        if array.strides[-1] == array.itemsize > 2 and array.flags.aligned:
            return array
        return self._packed(self.readable(array))

    def readable(self, array: Buffer) -> Buffer:
        """Return an array, in any layout, whose dtype the kernels of products can read."""
        return self.prepare(array) if array.dtype == np.float16 and not CONVERTS_FLOAT16 else array

    def _packed(self, array: Buffer) -> Buffer:
        """Return an array with a unit stride on its last axis. Its rows may lie any distance apart."""
        if not array.flags.aligned:
            return array.copy()
        if array.strides[-1] == array.itemsize or array.shape[-1] <= 1:
            return array
        if array.ndim != 2 or array.size < 1 << 14:
            return np.ascontiguousarray(array)
        return self.copy_into(aligned_empty(array.shape[0], array.shape[1], array.dtype), array)

    def for_rereading(self, shape: Shape, dtype: np.dtype[Any], reads: int) -> Callable[[Buffer], Buffer]:
        """Return `for_products` for a matrix whose rows get so many `reads` in all. It may align the matrix too.

        NumPy's arrays mostly start within a cache line. Loads then straddle two, and a product takes a third longer.
        """
        row_bytes = shape[1] * dtype.itemsize
        boundary = math.gcd(row_bytes, CACHE_LINE)
        if boundary < 32 or shape[0] * row_bytes < FEW_BYTES or reads < _READS_PER_MOVE * shape[0]:
            return self.for_products

        def aligned(array: Buffer) -> Buffer:
            if (array := self.for_products(array)).ctypes.data % boundary == 0:
                return array
            moved = aligned_empty(array.shape[0], array.shape[1], array.dtype)
            moved[...] = array
            return moved

        return aligned

    def copy_into(self, packed: Buffer, array: Buffer) -> Buffer:
        """Copy a matrix of any layout into one with contiguous rows."""
        side = min(16, VECTOR_BYTES // array.itemsize)
        if not array.flags.aligned:
            packed[...] = array
        elif array.strides[1] == array.itemsize:
            self.team.run(movement.copy_rows, array.nbytes // 8, array, packed)
        elif array.strides[0] == array.itemsize and array.dtype.kind != "c" and min(array.shape) >= side:
            self.team.run(movement.transpose_tiles(side), array.size // 2, array.T, packed)
        else:
            self.team.run(movement.copy_tiles, 2 * array.size, array, packed)
        return packed

    def take_entries(self, values: Buffer, index: Buffer) -> Buffer:
        if len(index) < FEW_ENTRIES or not (values.flags.c_contiguous and values.flags.aligned):
            taken: Buffer = values[index]
            return taken
        out = np.empty(len(index), values.dtype)
        self.team.run(movement.take, len(index), values, index, out)
        return out

    def entry_rows(self, pattern: CsrPattern) -> Buffer:
        rows: Buffer = np.empty_like(pattern.indices)
        self.team.run(sorting.fill_rows, pattern.nnz + 8 * pattern.shape[0], pattern.indptr, rows)
        return rows

    def is_canonical(self, pattern: CsrPattern) -> bool:
        found = np.zeros(1, np.int8)
        work = pattern.nnz // 4 + 4 * pattern.shape[0]
        self.team.run(sorting.find_disorder, work, pattern.indptr, pattern.indices, found)
        return not found[0]
