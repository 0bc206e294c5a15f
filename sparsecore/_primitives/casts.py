"""The casts that kernels and derivatives share."""

from __future__ import annotations

from .._contract.aliases import Array
from .._contract.dtypes import HALF_DTYPES, promote_names
from .._dispatch.context import Context


def conjugate(context: Context, values: Array) -> Array:
    return context.xp.conj(values) if context.xp.isdtype(values.dtype, "complex floating") else values


def real_part(context: Context, array: Array) -> Array:
    return context.xp.real(array) if context.is_complex(array) else array


def widened(context: Context, array: Array) -> Array:
    """Return half precision as float32, in which it accumulates."""
    return context.xp.astype(array, context.xp.float32) if context.names[array.dtype] in HALF_DTYPES else array


def for_long_sums(context: Context, array: Array) -> Array:
    """Return double precision on the CPU, where it is cheap: a float32 total drifts by 1% in a million terms."""
    if str(context.device_of(array)) != "cpu" or "complex128" not in context.backend.dtypes:
        return widened(context, array)
    double = promote_names(context.names[array.dtype], "float64")
    return context.xp.astype(array, context.dtypes[double], copy=False)
