"""The three hooks of `ArrayApiOps` for NumPy arrays."""

from __future__ import annotations

import math
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from sparsecore._contract.aliases import Device, Namespace

from .array_api import ArrayApiOps


@np.errstate(all="ignore")
def scatter_reduce(values: NDArray[Any], index: NDArray[Any], size: int, op: Literal["sum", "max"], /) -> NDArray[Any]:
    shape, width = (size, *values.shape[1:]), math.prod(values.shape[1:])
    # `ufunc.at` has a fast path for flat arrays only.
    if width != 1:
        index = (index.astype(np.intp)[:, None] * width + np.arange(width)).reshape(-1)
    values, out = values.reshape(-1), np.zeros(size * width, values.dtype)
    if op == "sum":
        np.add.at(out, index, values)
    else:
        out[index] = values
        np.maximum.at(out, index, values)
    return out.reshape(shape)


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
