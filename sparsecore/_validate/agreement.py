"""When a backend's result agrees with the reference's: the standard bound on a rounded sum."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._contract.dtypes import DTYPES, HALF_DTYPES


@np.errstate(all="ignore")
def rounding_bound(dtype: str, expected: NDArray[Any], terms: int, magnitude: NDArray[Any]) -> NDArray[Any]:
    """Bound the error of sums of `terms` products whose absolute values add up to `magnitude`.

    It holds for any order of summation. Half precision accumulates in float32 and rounds once.

    Examples
    --------
    >>> bool(rounding_bound("float32", np.array(1.0), 10, np.array(5.0)) < 1e-5)
    True
    """
    _, epsilon, tiny = DTYPES[dtype]
    accumulator = DTYPES["float32"].epsilon if dtype in HALF_DTYPES else epsilon
    bound: NDArray[Any] = (terms + 4) * accumulator * np.abs(magnitude) + epsilon * np.abs(expected) + tiny
    return bound


@np.errstate(all="ignore")
def first_difference(got: NDArray[Any], expected: NDArray[Any], bound: NDArray[Any] | float) -> tuple[int, ...] | None:
    """Return the first position at which arrays of one shape differ by more than `bound`.

    Real NaNs and infinities must match. Complex arithmetic has no agreed answer for which
    non-finite number comes out, so any one will do.

    Examples
    --------
    >>> first_difference(np.array([np.nan, 2.0]), np.array([np.nan, 2.5]), 0.1)
    (1,)
    """
    if expected.dtype.kind not in "fc":
        agree = got == expected
    elif expected.dtype.kind == "c":
        agree = np.where(np.isfinite(expected), np.isfinite(got) & (abs(got - expected) <= bound), ~np.isfinite(got))
    else:
        same = (got == expected) | (np.isnan(got) & np.isnan(expected))
        agree = same | (np.isfinite(expected) & np.isfinite(got) & (abs(got - expected) <= bound))
    return None if agree.all() else tuple(int(at) for at in np.unravel_index(agree.argmin(), agree.shape))
