"""Value dtypes by name, and how they promote."""

from __future__ import annotations

from .aliases import Array, DType, Namespace, Shape

ITEM_SIZES = {"float16": 2, "bfloat16": 2, "float32": 4, "float64": 8, "complex64": 8, "complex128": 16}
STANDARD_DTYPES = ("float32", "float64", "complex64", "complex128")
HALF_DTYPES = ("float16", "bfloat16")
INT32_MAX = 2**31 - 1
INT64_MAX = 2**63 - 1


def dtype_table(xp: Namespace) -> dict[DType, str]:
    """Map each floating dtype of `xp`, as its arrays report it, to its name."""
    return {xp.empty(0, dtype=getattr(xp, name)).dtype: name for name in ITEM_SIZES if hasattr(xp, name)}


def promote_names(first: str, second: str) -> str:
    """Promote as the array API does; the two half types meet in float32."""
    if first == second:
        return first
    double = first in ("float64", "complex128") or second in ("float64", "complex128")
    if first.startswith("complex") or second.startswith("complex"):
        return "complex128" if double else "complex64"
    return "float64" if double else "float32"


def index_dtype(xp: Namespace, shape: Shape, nnz: int) -> DType:
    return xp.int32 if max(*shape, nnz) <= INT32_MAX else xp.int64


def is_integer(xp: Namespace, array: Array) -> bool:
    return bool(xp.isdtype(array.dtype, "integral"))


def as_int64(xp: Namespace, array: Array) -> Array:
    return xp.astype(array, xp.int64, copy=False)
