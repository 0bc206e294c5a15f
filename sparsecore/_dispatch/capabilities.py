"""`Capabilities`: the optional methods that a backend offers. No other module looks for them."""

from __future__ import annotations

import functools
import inspect
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, fields
from typing import Any, Literal, TypeVar

from .._contract import optional
from .._contract.aliases import Array, Device, Shape
from .._contract.errors import BackendError
from .._contract.memory_space import MemorySpace
from .._contract.primitive import methods
from .._contract.protocol import AnyBackend, SparseOps
from .._validate.arrays import array_type_of, takes_numpy

G = TypeVar("G", "KernelHooks", "AutodiffHooks", "DeviceHooks", "InteropHooks")

# More than any call passes as the `*args` of a Protocol's method.
_MANY_ARGUMENTS = 8


@dataclass(frozen=True)
class KernelHooks:
    """Faster routes, and plans. For the kernels of primitives, see `Capabilities.kernel`."""

    csr_batched: Callable[..., Array] | None
    csr_plain_add: Callable[[Any, Array, Any, Array, complex, complex], Any] | None
    csr_plain_matmul: Callable[[Any, Array, Array], Array] | None
    csr_sort_coordinates: Callable[[Array, Array, Shape], tuple[Any, Array, Array | None]] | None
    csr_take_rows: Callable[[Any, Array, Array | None], tuple[Any, Array]] | None
    csr_take_columns: Callable[[Any, Array, Array | None], tuple[Any, Array]] | None
    csr_filter: Callable[[Any, Array, Array | None], tuple[Any, Array]] | None
    csr_intersect: Callable[[Any, Any], tuple[Any, Array, Array]] | None
    csr_conjugate_gradient: Callable[[Any, Array, Array, Array | None, Array, int], tuple[Array, int, bool]] | None
    csr_entry_rows: Callable[[Any], Array] | None
    csr_is_canonical: Callable[[Any], bool] | None
    csr_merged: Callable[[Any], tuple[Any, Array]] | None
    csr_held_arrays: Callable[[Any], Iterable[Array]] | None
    csr_release_plans: Callable[[Any], None] | None
    trusted_kernel: Callable[[str], Callable[..., Any] | None] | None


@dataclass(frozen=True)
class AutodiffHooks:
    differentiate: Callable[..., Array] | None
    eagerly: Callable[..., Any] | None
    stop_gradient: Callable[[Array], Array] | None
    vjp: Callable[[Callable[..., Array], tuple[Array, ...], Array], tuple[Array, ...]] | None
    autocast: Callable[[Array], Array] | None
    make_token: Callable[[object], Any] | None
    complex_gradients: Literal["conjugate transpose", "transpose"]
    compiles_each_shape: bool


@dataclass(frozen=True)
class DeviceHooks:
    array_device: Callable[[Array], Device | None] | None
    total_memory: Callable[[Device], int] | None
    synchronize: Callable[[Device], None] | None
    beside: Callable[..., Any] | None
    memory_space: Callable[[Array], MemorySpace] | None
    start_copy: Callable[[Array, MemorySpace], optional.Transfer[Array]] | None


@dataclass(frozen=True)
class InteropHooks:
    array_type: type[Any]
    takes_numpy: bool
    is_weak: Callable[[Array], bool] | None
    lazy_copy: Callable[[Array], Array] | None
    native_arrays: Callable[[Any], optional.NativeArrays[Array]] | None
    native_matrix: Callable[[Array, Array, Array, Shape], Any] | None
    native_coo: Callable[[Any], Any] | None


@functools.cache
def _protocol_arities() -> dict[str, int]:
    """Return how many arguments each method of the optional Protocols is called with."""
    arities = {}
    for _, protocol in inspect.getmembers(optional, inspect.isclass):
        if protocol.__module__ == optional.__name__:
            for name, function in inspect.getmembers(protocol, inspect.isfunction):
                spec = inspect.getfullargspec(function)
                arities[name] = len(spec.args[1:]) + (_MANY_ARGUMENTS if spec.varargs else 0)
    return arities


def _expected_signature(name: str, arity: int) -> str:
    protocols = [protocol for _, protocol in inspect.getmembers(optional, inspect.isclass) if name in vars(protocol)]
    if not protocols:
        return f" with {arity} arguments"
    spec = inspect.getfullargspec(vars(protocols[0])[name])
    return f"({', '.join([*spec.args[1:], *[f'*{spec.varargs}'] * bool(spec.varargs)])})"


def _binds(function: Callable[..., Any], count: int) -> bool:
    try:
        inspect.signature(function, follow_wrapped=False).bind(*[None] * count)
        # A decorator may supply further arguments, but the function behind it must take ours.
        inspect.signature(function).bind_partial(*[None] * count)
    except TypeError:
        return False
    except ValueError:
        # Compiled functions often have no signature to read.
        return True
    return True


# Reading a signature is slow, and programs make many instances of one class.
_function_binds = functools.lru_cache(512)(_binds)


def _fits(method: Any, count: int) -> bool:
    if inspect.ismethod(method) and inspect.isfunction(method.__func__):
        return _function_binds(method.__func__, count + 1)
    return callable(method) and _binds(method, count)


def _depth(backend: AnyBackend, name: str) -> float:
    """Return how far up the backend's ancestry an attribute is defined. One that is only forwarded is nowhere."""
    owners = [getattr(backend, "__dict__", {}), *map(vars, type(backend).__mro__)]
    return next((depth for depth, owner in enumerate(owners) if name in owner), math.inf)


# The hooks that read a handle directly, and the methods that they go round.
_BYPASSES = {
    "csr_entry_rows": ["csr_indices"],
    "csr_is_canonical": ["csr_indices"],
    "csr_merged": ["csr_indices", "csr_sort_coordinates"],
    "csr_take_rows": ["csr_indices", "csr_from_indices"],
    "csr_take_columns": ["csr_indices", "csr_from_indices"],
    "csr_filter": ["csr_indices", "csr_from_indices"],
    "csr_intersect": ["csr_indices", "csr_from_indices", "csr_add_prepare"],
    "csr_cells": ["csr_indices"],
    "csr_line_sum": ["csr_indices"],
    "csr_scale_lines": ["csr_indices"],
    "csr_conjugate_gradient": ["csr_indices", "csr_matmul"],
}


def _knows_the_handles(backend: AnyBackend, hook: str) -> bool:
    """An inherited or forwarded hook knows nothing of the methods, or handles, put in front of it."""
    depth = _depth(backend, hook)
    return depth < math.inf and all(depth <= _depth(backend, name) for name in _BYPASSES[hook])


class Capabilities:
    """What a backend offers beside `SparseOps`. A hook is None if the backend lacks it.

    Attributes
    ----------
    kernels, autodiff, devices, interop
        The methods of `sparsecore.extensions`, each under its own name, and the attributes of its `Traits`.
    """

    def __init__(self, backend: AnyBackend) -> None:
        self._backend = backend
        self._hooks: dict[str, Callable[..., Any] | None] = {}
        self._trusted: dict[str, Callable[..., Any] | None] = {}
        self._kernels: dict[str, Callable[..., Any] | None] = {}
        is_plain = getattr(backend, "complex_gradients", None) == "transpose"
        self.autodiff = self._group(
            AutodiffHooks,
            complex_gradients="transpose" if is_plain else "conjugate transpose",
            compiles_each_shape=getattr(backend, "compiles_each_shape", False) is True,
        )
        self.devices = self._group(DeviceHooks)
        self.interop = self._group(InteropHooks, array_type=array_type_of(backend), takes_numpy=takes_numpy(backend))
        self.kernels = self._group(KernelHooks)
        # So that a mistyped signature is reported now, and not when its operation is first used.
        for name in methods():
            self.method(name)

    def __repr__(self) -> str:
        found = sorted(filter(self.offers, _protocol_arities()))
        return f"<Capabilities of {self._backend.name!r}: {', '.join(found) or 'no optional methods'}>"

    def offers(self, name: str) -> bool:
        """Tell whether the backend has the method of this name, and raise if its signature does not fit."""
        return self.method(name) is not None

    def method(self, name: str) -> Callable[..., Any] | None:
        """Return a method of `SparseOps`, of an optional Protocol or of a primitive."""
        if name not in self._hooks:
            self._hooks[name] = self._look_up(name)
        return self._hooks[name]

    def trusted(self, name: str) -> Callable[..., Any] | None:
        """Return what the backend's `trusted_kernel` has for a method."""
        if name not in self._trusted:
            find = self.kernels.trusted_kernel
            self._trusted[name] = None if find is None else find(name)
        return self._trusted[name]

    def kernel(self, name: str) -> Callable[..., Any] | None:
        """Return the quickest way to call a method with arguments that are known to be valid."""
        try:
            return self._kernels[name]
        except KeyError:
            return self._kernels.setdefault(name, self.trusted(name) or self.method(name))

    def _group(self, kind: type[G], **known: Any) -> G:
        hooks = {field.name: self.method(field.name) for field in fields(kind) if field.name not in known}
        return kind(**hooks, **known)  # type: ignore[arg-type]

    def _look_up(self, name: str) -> Callable[..., Any] | None:
        backend = self._backend
        if name in vars(SparseOps) or name == "csr_indices":
            # Read on each call, so that a profiler or a mock put in its place later is honoured.
            return lambda *args: getattr(backend, name)(*args)
        found: Callable[..., Any] | None = getattr(backend, name, None)
        arities = _protocol_arities() | {method.name: method.arity for method in methods().values()}
        if not callable(found) or name not in arities:
            return None
        if not _fits(found, arities[name]):
            raise BackendError(
                f"Backend {backend.name!r} has {name}{inspect.signature(found)}, but sparsecore calls "
                f"{name}{_expected_signature(name, arities[name])}. Change it to that or, if it has another "
                "purpose, rename it."
            )
        if name in _BYPASSES and not _knows_the_handles(backend, name):
            return None
        if name in vars(optional.Shortcuts) or name == "trusted_kernel":
            # These go round the backend's other methods, so a wrapper that only forwards them would be skipped.
            if getattr(found, "__self__", None) is not backend:
                return None
            if name != "trusted_kernel" and self.autodiff.differentiate is not None:
                return None
        return found
