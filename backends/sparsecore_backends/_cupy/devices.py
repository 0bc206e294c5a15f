"""CuPy computes on the current device, and ignores `device=`. These wrappers select it from the arguments."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from sparsecore import CsrAddition, DeviceError
from sparsecore.toolkit import Device

from .runtime import cupy

C = TypeVar("C", bound=type)

_OTHER_KERNELS = ("beside", "bind", "scatter_reduce", "take_entries", "to_host", "native_matrix", "native_coo")


def as_device(device: Device) -> Any:
    """Accept None for the current device, a `cupy.cuda.Device`, its number, or "cuda:<number>"."""
    if device is None or device == "cuda":
        return cupy.cuda.Device()
    number = str(device.id if isinstance(device, cupy.cuda.Device) else device).removeprefix("cuda:")
    count = cupy.cuda.runtime.getDeviceCount()
    if not number.isdecimal() or int(number) >= count:
        raise DeviceError(f"Backend 'cupy' has the devices 0 to {count - 1}; got {device!r}.")
    return cupy.cuda.Device(int(number))


@functools.cache
def total_memory(ordinal: int) -> int:
    return int(cupy.cuda.Device(ordinal).mem_info[1])


def _device_among(arguments: Iterable[Any]) -> Any:
    for argument in arguments:
        if isinstance(argument, CsrAddition):
            argument = argument.output
        elif isinstance(argument, list | tuple) and argument:
            argument = argument[0]
        if isinstance(device := getattr(argument, "device", argument), cupy.cuda.Device):
            return device
    return None


def on_own_device(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def selected(*args: Any, **keywords: Any) -> Any:
        device = _device_among(args) if keywords.get("device") is None else keywords["device"]
        if device is None:
            return function(*args, **keywords)
        with cupy.cuda.Device(device):
            return function(*args, **keywords)

    return selected


def selecting_devices(backend: C) -> C:
    """Make each kernel method of a backend class run on its arguments' device."""
    for name in dir(backend):
        # The target of `csr_to_device` may be the user's current device.
        if (name.startswith("csr_") and name != "csr_to_device") or name in _OTHER_KERNELS:
            setattr(backend, name, on_own_device(getattr(backend, name)))
    return backend


class Namespace:
    """A module whose functions run on their arguments' device. The keywords replace some of them."""

    def __init__(self, module: Any, **replaced: Callable[..., Any]) -> None:
        self._module = module
        vars(self).update({name: on_own_device(function) for name, function in replaced.items()})

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        member = getattr(self._module, name)
        if inspect.isroutine(member) or isinstance(member, cupy.ufunc):
            member = on_own_device(member)
        setattr(self, name, member)
        return member
