"""The three hooks of `ArrayApiOps` for NumPy arrays."""

from __future__ import annotations

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from sparsecore.toolkit import Device, Namespace

from .._kernels.portable.numpy_scatter import scatter_reduce
from .array_api import ArrayApiOps


class NumpyArrayOps(ArrayApiOps[NDArray[Any]]):
    xp: Namespace = np

    def from_host(self, array: NDArray[Any], device: Device, /) -> NDArray[Any]:
        return np.asarray(array, device=device)

    def to_host(self, array: NDArray[Any], /) -> NDArray[Any]:
        return array

    def scatter_reduce(
        self, values: NDArray[Any], index: NDArray[Any], size: int, op: Literal["sum", "max"], /
    ) -> NDArray[Any]:
        return scatter_reduce(values, index, size, op)
