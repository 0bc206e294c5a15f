"""`Context`: how the frontend calls one backend."""

from __future__ import annotations

import collections
import copy
import weakref
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import numpy as np
from array_api_compat import to_device

from .._contract.aliases import Array, Device
from .._contract.dtypes import default_float
from .._contract.errors import BackendError, DTypeError, UnsupportedError
from .._contract.primitive import Primitive
from .._contract.protocol import AnyBackend
from .._validate.arrays import is_array, type_name
from .._validate.sizes import SMALL_RESULT
from .._validate.values import exact_floats
from .arrays import BackendArrays
from .batching import run_batch
from .capabilities import Capabilities
from .guards import require_operands, require_result
from .registry import BUILT_IN, REPLACEABLE, backend_names, get_backend, require_backend, try_backend

T = TypeVar("T")


class Context(BackendArrays):
    """Runs primitives on a backend. Their arguments are trusted: an operation validates them before it calls.

    Attributes
    ----------
    checking
        The same context, except that it checks each primitive's operands. It is for calls that no operation has
        just validated: those of a derivative, whose saved operands may have been resized since, or of a graph.
    for_tracing
        The same context, except that it runs each primitive's `traceable` kernel, and none of the backend's.
    token
        For a backend with `Tracing`: the array that stands for this context in a graph.
    """

    def __init__(self, backend: AnyBackend) -> None:
        super().__init__(backend)
        autodiff, devices = self.capabilities.autodiff, self.capabilities.devices
        self._differentiate = autodiff.differentiate
        self._beside = devices.beside
        self.has_current_device = devices.beside is not None
        self._eagerly = autodiff.eagerly or devices.beside
        self._checks_operands = self._traces = False
        # The token keeps its target alive, so that must be a twin that does not hold the token.
        self.token = None if autodiff.make_token is None else autodiff.make_token(self._checking_twin())
        self.checking = self._checking_twin()

    def _checking_twin(self) -> Context:
        twin = copy.copy(self)
        twin._checks_operands = True
        twin.checking = twin
        return twin

    @property
    def for_tracing(self) -> Context:
        twin = copy.copy(self)
        twin._traces = True
        return twin

    def call(self, primitive: Primitive, *args: Any) -> Array:
        """Run a primitive, recorded for differentiation if the backend has that."""
        if self._differentiate is not None:
            return self._differentiate(self, primitive, *args)
        if self._beside is not None:
            return self._beside(primitive.run, self, *args)
        return self.run(primitive, args)

    def run(self, primitive: Primitive, args: tuple[Any, ...]) -> Array:
        """Run a primitive over its operands' leading axes, and record nothing."""
        if self._checks_operands:
            require_operands(self, primitive, args)
        if not primitive.elementwise:
            for operand, rank in zip(args, primitive.ranks, strict=False):
                if operand.ndim != rank:
                    return run_batch(self, primitive, args, partial(self._run_one, primitive))
        shape = primitive.core_shape(*args)
        # Tracing allocates nothing, and its sizes may be symbols.
        if not self._traces and len(shape) == 2 and shape[0] * shape[1] > SMALL_RESULT:
            require_result(self, primitive, shape, args[0])
        return self._run_one(primitive, args)

    def _run_one(self, primitive: Primitive, args: tuple[Any, ...]) -> Array:
        """Use the backend's own kernel, or the generic one if it has none or declines."""
        if self._traces:
            if primitive.traceable is None:
                raise UnsupportedError(f"{primitive.name} reads its operands' numbers, so it cannot be traced.")
            return primitive.traceable(self, *args)
        own = None if primitive.method is None else self.capabilities.kernel(primitive.method.name)
        if own is not None and (arguments := primitive.method_arguments(args)) is not None:
            result = own(*arguments)
            if result is not NotImplemented:
                return result
            # A backend's kernel reports no overflow or NaN, so what stands in for it must not.
            with np.errstate(all="ignore"):
                return primitive.kernel(self, *args)
        return primitive.kernel(self, *args)

    def has_kernel(self, primitive: Primitive) -> bool:
        method = primitive.method
        return not self._traces and method is not None and self.capabilities.kernel(method.name) is not None

    def reads_freely(self, array: Array) -> bool:
        """Tell whether a look at the numbers is harmless: it waits for no device, and they cannot be traced."""
        return self._differentiate is None and str(array.device) == "cpu"

    def eagerly(self, work: Callable[..., T], *args: Any) -> T:
        """Run work on patterns, whose results are kept and must not belong to a transform or a trace."""
        result: T = work(*args) if self._eagerly is None else self._eagerly(work, *args)
        return result

    def constant(self, array: Array) -> Array:
        """Return an array that the result does not depend on, such as a scale or a guess, without its history."""
        stop_gradient = self.capabilities.autodiff.stop_gradient
        return array if stop_gradient is None else stop_gradient(array)

    def beside(self, work: Callable[..., T], *args: Any) -> T:
        """Run work that uses operators on the device of its arguments."""
        result: T = work(*args) if self._beside is None else self._beside(work, *args)
        return result

    def moved(self, array: Array, device: Device) -> Array:
        """Return a copy of an array on another device."""
        return self.xp.asarray(array, device=device) if self.has_current_device else to_device(array, device)

    def default_floats(self, op: str, integers: Array) -> Array:
        """Cast integers or booleans to the default float, and refuse any that it would round."""
        xp, dtype = self.xp, default_float(self.xp)
        if not self.takes_numpy or integers.dtype == xp.bool:
            return self.beside(exact_floats, op, xp, integers, dtype)
        try:
            return self.adopted(self.eagerly(exact_floats, op, xp, integers, dtype), self.device_of(integers))
        except UnsupportedError:
            raise DTypeError(f"{op}: traced integers might be rounded in {dtype}. Cast them to accept that.") from None

    def synchronize(self, device: Device) -> None:
        if (wait := self.capabilities.devices.synchronize) is not None:
            wait(device)


# By identity, as a backend need not be hashable. A context keeps its backend alive, so ids stay unique.
_contexts: weakref.WeakValueDictionary[int, Context] = weakref.WeakValueDictionary()
# The latest few outlive their tensors, so that a loop of short-lived tensors does not rebuild them.
_recent: collections.deque[Context] = collections.deque(maxlen=16)


def context_of(backend: AnyBackend | str) -> Context:
    if isinstance(backend, str):
        backend = get_backend(backend)
    context = _contexts.get(id(backend))
    if context is None:
        context = _contexts[id(backend)] = Context(require_backend(backend))
        _recent.append(context)
    return context


def context_for(op: str, backend: AnyBackend | str | None, *arrays: object) -> Context:
    """Return the context of `backend` or, if that is None, of the library that the arrays come from."""
    if backend is not None:
        return context_of(backend)
    array = next((array for array in arrays if is_array(array) and not isinstance(array, np.ndarray)), None)
    if array is None:
        return context_of("numpy")
    libraries = (kind.__module__.partition(".")[0] for kind in type(array).__mro__)
    built_in = next((library for library in libraries if library in BUILT_IN), None)
    if built_in is None or built_in in REPLACEABLE:
        for name in backend_names():
            plugin = None if name in BUILT_IN else try_backend(name)
            if plugin is not None and isinstance(array, (context := context_of(plugin)).array_type):
                return context
    if built_in is not None:
        return context_of(built_in)
    raise BackendError(f"{op}: no registered backend takes a {type_name(array)}. Pass one as backend=.")


def capabilities_of(backend: AnyBackend | str, /) -> Capabilities:
    """Return the optional methods that sparsecore has found on a backend.

    Raises
    ------
    BackendError
        If it is not a backend, or the name of one.

    Examples
    --------
    >>> found = capabilities_of("scipy")
    >>> found.offers("csr_sort_coordinates"), found.autodiff.differentiate
    (True, None)
    """
    return context_of(backend).capabilities
