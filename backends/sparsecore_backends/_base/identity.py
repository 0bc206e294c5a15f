"""`BackendBase`: what every built-in backend has, whatever its handles. It computes nothing."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection
from functools import cached_property, partial
from typing import Any, Generic, TypeVar

from numpy.typing import NDArray

from sparsecore import BackendError
from sparsecore.toolkit import STANDARD_DTYPES, Device, Namespace, Validator, by_public_name, host_memory, type_name

A = TypeVar("A")
H = TypeVar("H")


class BackendBase(ABC, Generic[A, H]):
    """Equality, pickling and the validators."""

    name: str
    xp: Namespace
    dtypes: Collection[str] = STANDARD_DTYPES

    @abstractmethod
    def from_host(self, array: NDArray[Any], device: Device, /) -> A:
        """Return a NumPy array as one of the backend's own. `device=None` is the default device."""

    @abstractmethod
    def _device_of(self, handle: H) -> Device: ...

    @property
    def options(self) -> dict[str, Any]:
        """The keywords that rebuild this backend. Backends of one class and equal options are equal."""
        return {}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, BackendBase) and type(other) is type(self) and other.options == self.options

    def __hash__(self) -> int:
        return hash(type(self))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{key}={value!r}' for key, value in self.options.items())})"

    def __reduce__(self) -> tuple[Any, ...]:
        kind = type(self)
        if kind.__module__.startswith("sparsecore_backends."):
            return by_public_name(f"sparsecore_backends:{kind.__name__}", **self.options)
        return partial(kind, **self.options), ()

    def total_memory(self, device: Device, /) -> int:
        """Return the device's whole memory in bytes: the limit behind `SizeError`."""
        return host_memory()

    def csr_validate_values(self, handle: H, values: A, /) -> None:
        self._validator.csr_validate_values(handle, values)

    def csr_validate_operand(self, handle: H, operand: A, device: Device, shape: tuple[int, ...], /) -> None:
        self._validator.csr_validate_operand(handle, operand, device, shape)

    @cached_property
    def _validator(self) -> Validator:
        return Validator(self, self._device_of, self.total_memory)

    def _foreign_handle(self, handle: object) -> BackendError:
        return BackendError(f"Backend {self.name!r} was given a handle that it did not make: {type_name(handle)}.")
