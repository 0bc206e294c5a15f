"""Conversion of user values to a backend's value dtypes, refusing any that would lose data."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from .._contract.aliases import Array, DType, Namespace
from .._contract.errors import DTypeError
from .._contract.indices import first_true


def rounding_error(op: str, integer: int, dtype: DType) -> DTypeError:
    return DTypeError(f"{op}: the integer {integer} would be rounded in {dtype}. Pass dtype= to accept that.")


def unordered_error(op: str, dtype: DType) -> DTypeError:
    return DTypeError(f"{op} needs real numbers, which have an order; got {dtype}.")


def exact_floats(op: str, xp: Namespace, integers: Array, dtype: DType) -> Array:
    """Cast integers or booleans to a real `dtype` that holds each of them exactly."""
    floats = xp.astype(integers, dtype)
    if integers.dtype == xp.bool:
        return floats
    # The largest integers round up to a power of two that the integer type cannot hold.
    overflows = floats >= float(xp.iinfo(integers.dtype).max + 1)
    rounded = overflows | (xp.astype(xp.where(overflows, xp.zeros_like(floats), floats), integers.dtype) != integers)
    if bool(xp.any(rounded)):
        value = int(xp.reshape(integers, (-1,))[first_true(xp, xp.reshape(rounded, (-1,)))])
        raise rounding_error(op, value, dtype)
    return floats


def cast_values(op: str, xp: Namespace, values: Array, dtype: DType) -> Array:
    if values.dtype == dtype:
        return values
    if xp.isdtype(values.dtype, "complex floating") and not xp.isdtype(dtype, "complex floating"):
        raise DTypeError(
            f"{op}: casting {values.dtype} to {dtype} would drop the imaginary parts. Use a complex dtype."
        )
    return xp.astype(values, dtype)


def as_scalar(value: Any) -> complex | None:
    """Return a Python or NumPy scalar as a Python number, which never widens an array; else None."""
    if isinstance(value, np.generic):
        if isinstance(value, np.complexfloating):
            return complex(value)
        return float(value) if isinstance(value, np.floating | np.integer | np.bool) else None
    if isinstance(value, int):
        if abs(value) > sys.float_info.max:
            raise DTypeError(f"An integer of {value.bit_length()} bits is too large for any float. Use math.inf.")
        return float(value)
    return value if isinstance(value, float | complex) else None
