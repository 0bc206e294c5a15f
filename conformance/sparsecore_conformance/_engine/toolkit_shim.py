"""Stands in for `sparsecore.toolkit`. No other module of the suite imports anything private from `sparsecore`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

from sparsecore._agreement import first_difference, precision, rounding_bound
from sparsecore._context import context_of, resolve_device
from sparsecore._dtypes import HALF_DTYPES, ITEM_SIZES, STANDARD_DTYPES
from sparsecore._dtypes import dtype_table as dtype_names
from sparsecore._registry import require_backend
from sparsecore._threads import limited as limited_threads
from sparsecore._typing import Array, Device

__all__ = [
    "DTYPES",
    "HALF_DTYPES",
    "STANDARD_DTYPES",
    "Array",
    "Device",
    "capabilities_of",
    "dtype_names",
    "first_difference",
    "limited_threads",
    "resolve_device",
    "rounding_bound",
]


class _DTypeInfo(NamedTuple):
    item_size: int
    epsilon: float
    tiny: float


DTYPES = {name: _DTypeInfo(size, *precision(name)) for name, size in ITEM_SIZES.items()}


class _Interop(NamedTuple):
    array_type: type[Any]


@dataclass(frozen=True)
class _Capabilities:
    backend: Any

    def offers(self, method_name: str) -> bool:
        return hasattr(self.backend, method_name)

    @property
    def interop(self) -> _Interop:
        return _Interop(context_of(self.backend).array_type)


def capabilities_of(backend: Any) -> _Capabilities:
    return _Capabilities(require_backend(backend))
