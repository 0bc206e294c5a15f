"""The tuned CPU kernels on tensors, which they see as NumPy arrays with no copy."""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Callable

import numpy as np
import torch
from numpy import ndarray

from sparsecore.toolkit import STANDARD_DTYPES, Array, Shape

from .._kernels.cpu.kernels import CpuKernels
from .._kernels.cpu.runtime.launch import Team
from .._kernels.cpu.runtime.parts import Buffer
from .._kernels.cpu.selecting import coordinates
from .._kernels.pattern import Matrix
from .forms import layout_of
from .native import require_storage


def _readable(tensor: torch.Tensor) -> torch.Tensor:
    # Forward mode makes zeros with no memory behind them, on which `numpy` crashes.
    if tensor._is_zerotensor():
        tensor = torch.zeros(tensor.shape, dtype=tensor.dtype, device="cpu")
    require_storage(tensor)
    return tensor


def lasting_view(tensor: torch.Tensor) -> Buffer:
    """Return a view that may be kept. To keep it valid, torch never again lets the storage be resized."""
    return _readable(tensor).numpy(force=True)


def _passing_view(tensor: torch.Tensor) -> Buffer:
    """Return a view for the length of one kernel. The storage stays free to be resized, as FSDP needs."""
    tensor = _readable(tensor).detach()
    if tensor.is_conj() or tensor.is_neg():
        return tensor.numpy(force=True)
    return torch._C._from_dlpack(torch._C._to_dlpack(tensor)).numpy()


def _as_tensor(array: Buffer) -> torch.Tensor:
    tensor = torch.from_numpy(array)
    return tensor.view(torch.bfloat16) if tensor.dtype == torch.int16 else tensor


# All of memory as one buffer. NumPy views a part of it in a tenth of the time that an exchange with torch takes.
_FIRST_ADDRESS = 64
_MEMORY = memoryview((ctypes.c_char * (sys.maxsize - _FIRST_ADDRESS)).from_address(_FIRST_ADDRESS))
_NUMPY_DTYPES = {getattr(torch, name): np.dtype(name) for name in (*STANDARD_DTYPES, "float16", "int32", "int64")}
_NUMPY_DTYPES[torch.bfloat16] = np.dtype(np.int16)
_INDEX_DTYPES = torch.int32, torch.int64


class TensorKernels(CpuKernels):
    """NumPy has no bfloat16, so its bits travel as int16, a dtype that no index array has."""

    def __init__(self) -> None:
        super().__init__(Team(torch.get_num_threads, torch._C.__file__))

    def view(self, array: Array) -> Buffer:
        return _passing_view(array.detach().resolve_neg().view(torch.int16) if array.dtype == torch.bfloat16 else array)

    def viewer(self, array: Array) -> Callable[[Array], Buffer] | None:
        """The view does not keep the tensor alive. The caller does, for the length of one kernel."""
        if array.dtype not in _NUMPY_DTYPES or (layout := layout_of(array)) is None:
            return None
        shape, dtype = tuple(array.shape), _NUMPY_DTYPES[array.dtype]
        strides = None if layout is True else [stride * dtype.itemsize for stride in array.stride()]
        return lambda tensor: ndarray(shape, dtype, _MEMORY, tensor.data_ptr() - _FIRST_ADDRESS, strides)

    def from_coo(self, rows: Array, columns: Array, values: Array, shape: Shape) -> Matrix | None:
        """Build a small matrix from tensors whose coordinates have not been checked."""
        are_plain = rows.dtype in _INDEX_DTYPES and columns.dtype in _INDEX_DTYPES and values.itemsize > 2
        if not (are_plain and coordinates.is_small(len(rows), shape)):
            return None
        views = self.glance(rows), self.glance(columns), self.prepare(self.glance(values))
        if (found := coordinates.sort_alone(self, *views, shape)) is None:
            return None
        (indptr, indices, *_), sums = found
        return Matrix(self.canonical_pattern(indptr, indices, shape), torch.from_numpy(sums))

    def prepare(self, array: Buffer) -> Buffer:
        return self._packed(_as_tensor(array).float().numpy() if array.itemsize == 2 else array)

    def exit(self, dtype: torch.dtype) -> Callable[[Buffer], torch.Tensor]:
        return torch.from_numpy if dtype.itemsize > 2 else lambda result: _as_tensor(result).to(dtype)

    def lend(self, indices: Array) -> torch.Tensor:
        return torch.from_numpy(indices)

    def share(self, indices: Array) -> torch.Tensor:
        # A tensor cannot be read-only.
        return torch.from_numpy(np.array(indices))
