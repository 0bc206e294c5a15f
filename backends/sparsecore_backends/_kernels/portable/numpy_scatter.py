"""`scatter_reduce` for NumPy arrays."""

from __future__ import annotations

import math
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray


@np.errstate(all="ignore")
def scatter_reduce(values: NDArray[Any], index: NDArray[Any], size: int, op: Literal["sum", "max"], /) -> NDArray[Any]:
    shape, width = (size, *values.shape[1:]), math.prod(values.shape[1:])
    # `ufunc.at` has a fast path for flat arrays only.
    if width != 1:
        index = (index.astype(np.intp)[:, None] * width + np.arange(width)).reshape(-1)
    values = values.reshape(-1)
    out = np.zeros(size * width, values.dtype)
    if op == "sum":
        np.add.at(out, index, values)
    else:
        out[index] = values
        np.maximum.at(out, index, values)
    return out.reshape(shape)
