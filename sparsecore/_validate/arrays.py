"""Telling arrays from other things, and whether operands are on one backend and one device."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._contract.aliases import Device
from .._contract.errors import BackendError, DeviceError, SparseError
from .._contract.protocol import AnyBackend


def type_name(value: object) -> str:
    """Name a value's type with its library, for a message.

    Examples
    --------
    >>> type_name(np.ones(1)), type_name([])
    ('numpy.ndarray', 'list')
    """
    kind = type(value)
    library = kind.__module__.partition(".")[0]
    return kind.__name__ if library == "builtins" else f"{library}.{kind.__name__}"


def library_of(array: object) -> str:
    """Name the library that an array comes from. JAX's arrays are defined in jaxlib."""
    return type(array).__module__.partition(".")[0].removesuffix("lib")


def is_array(value: object) -> bool:
    """Tell a dense array of any library from lists, scalars and sparse matrices."""
    return hasattr(value, "__dlpack__") or (hasattr(value, "__array_namespace__") and not isinstance(value, np.generic))


def from_pandas(value: Any) -> Any:
    """Return a Series or a DataFrame as a NumPy array, without its labels, and anything else as it is."""
    return np.asarray(value) if hasattr(type(value), "iloc") else value


def array_type_of(backend: Any) -> type[Any]:
    """Return the type of a backend's arrays: the `array_type` that it declares, or else that of an example."""
    example = backend.from_host(np.zeros(0, np.float32), None)
    declared = getattr(backend, "array_type", None)
    if isinstance(declared, type) and (isinstance(example, declared) or takes_numpy(backend)):
        return declared
    return type(example)


def takes_numpy(backend: Any) -> bool:
    return getattr(backend, "takes_numpy", False) is True


def resolve_device(op: str, backend: Any, device: Device) -> Device:
    """Return `device` as the backend's arrays report it, or raise `DeviceError`. None is the default device.

    Examples
    --------
    >>> resolve_device("to_device", sc.get_backend("scipy"), None)
    'cpu'
    """
    try:
        return backend.from_host(np.zeros(0, np.float32), device).device
    except SparseError:
        raise
    # Array libraries refuse a device with errors of every kind.
    except Exception as error:
        reason = f"{type(error).__name__}: {error}".partition("\n")[0]
        raise DeviceError(f"{op}: backend {backend.name!r} cannot use device {device!r} ({reason}).") from error


def require_one_backend(op: str, first: AnyBackend, second: AnyBackend, fix: str = "") -> None:
    if first is not second and first != second:
        names = f"{first!r} and {second!r}" if first.name == second.name else f"{first.name!r} and {second.name!r}"
        raise BackendError(f"{op}: the operands are on different backends, {names}. {fix}".rstrip())


def are_apart(first: Device | None, second: Device | None) -> bool:
    """None is the device of an array that goes wherever it is needed."""
    return first is not None and second is not None and bool(first != second)


def require_one_device(op: str, first: Device | None, second: Device | None, fix: str = "") -> None:
    if are_apart(first, second):
        raise DeviceError(f"{op}: the operands are on different devices, {first} and {second}. {fix}".rstrip())
