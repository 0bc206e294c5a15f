"""Aliases for code that works on any array library."""

from typing import Any, Literal, TypeAlias

# The array API has no static types, so backend-neutral code names its intent with these.
Array: TypeAlias = Any
Device: TypeAlias = Any
DType: TypeAlias = Any
Namespace: TypeAlias = Any

Shape: TypeAlias = tuple[int, int]
Operation: TypeAlias = Literal["none", "transpose", "conjugate_transpose"]
