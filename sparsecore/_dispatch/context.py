"""`Context`: how the frontend calls one backend."""

from __future__ import annotations

import collections
import copy
import weakref
from collections.abc import Hashable
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np
from array_api_compat import to_device

from .._contract.aliases import Array, Device
from .._contract.dtypes import default_float
from .._contract.errors import BackendError, DTypeError, UnsupportedError
from .._contract.primitive import Primitive
from .._contract.protocol import AnyBackend
from .._validate.arrays import is_array, type_name
from .._validate.values import exact_floats
from .arrays import BackendArrays
from .batching import run_batch
from .binding import Call, bind_kernel, remember
from .capabilities import Capabilities
from .guards import require_operands
from .registry import BUILT_IN, backend_names, get_backend, require_backend, try_backend

_RANK = attrgetter("ndim")


def _no_form(*operands: Any) -> None:
    return None


def _form_of_option(argument: Any) -> Hashable:
    """Describe an argument that is no operand: a flag, a size, an index array, a pattern or a coefficient."""
    if isinstance(argument, int):
        return argument
    kind = argument.dtype if hasattr(argument, "dtype") else getattr(argument, "nnz", None)
    return getattr(argument, "shape", None), kind


class Context(BackendArrays):
    """Runs primitives on a backend.

    Attributes
    ----------
    form_of
        Returns all that a bound call takes on trust about its operands, or None if they must take the backend's
        `differentiate` and `autocast`.
    eagerly
        Runs work on patterns, whose results are kept and must not belong to a transform or a trace.
    beside
        Runs work that uses operators on the device of its arguments.
    constant
        Returns an array that the result does not depend on, such as a scale or a guess, without its history.
    calls
        What has been bound for the primitives that take no pattern.
    token
        For a backend with `make_token`: the array that stands for this context in a graph.
    """

    def __init__(self, backend: AnyBackend) -> None:
        super().__init__(backend)
        found = self.capabilities
        autodiff, devices = found.autodiff, found.devices
        self.differentiates, self.has_current_device = found.offers("differentiate"), found.offers("beside")
        self.has_forms = found.offers("form_of")
        self.eagerly = autodiff.eagerly if found.offers("eagerly") else devices.beside
        self.beside, self.synchronize, self.constant = devices.beside, devices.synchronize, autodiff.stop_gradient
        self._raw_form_of = self.form_of = autodiff.form_of if self.has_forms else self._usual_form_of
        hidden = [name for name in ("differentiate", "autocast") if found.offers(name)]
        if hidden and not found.may_go_round("form_of", *hidden):
            self.form_of = _no_form
        self.calls: dict[Hashable, Call] = {}
        # The token keeps its target alive, so that must be a twin that does not lead back to the token.
        twin = copy.copy(self)
        twin.calls = {}
        self.token = autodiff.make_token(twin)

    @property
    def for_tracing(self) -> Context:
        """The same context, except that it runs each primitive's `traceable` kernel, and none of the backend's."""
        twin = copy.copy(self)
        twin.traces = True
        twin._raw_form_of = twin.form_of = _no_form
        return twin

    def call(self, primitive: Primitive, *args: Any) -> Array:
        """Run a primitive over its operands' leading axes, recorded for differentiation if the backend has that."""
        return self.bound(primitive, args, True)(*args)

    def bound(self, primitive: Primitive, args: tuple[Any, ...], is_recorded: bool) -> Call:
        """Return the function for arguments of this form. They are checked when it is made."""
        count = len(primitive.ranks)
        form = (self.form_of if is_recorded else self._raw_form_of)(*args[:count])
        if form is None:
            if is_recorded:
                return partial(self.capabilities.autodiff.differentiate, self, primitive)
            require_operands(self, primitive, args)
            return self.bind(primitive, args, False)
        # The first pattern keeps the call, and so need not be described.
        calls, rest = getattr(args[count], "calls", None) if args[count:] else None, args[count + 1 :]
        if calls is None:
            calls, rest = self.calls, args[count:]
        key = primitive, is_recorded, form, *map(_form_of_option, rest)
        if (call := calls.get(key)) is None:
            require_operands(self, primitive, args)
            call = remember(calls, key, self.bind(primitive, args, is_recorded))
        return call

    def bind(self, primitive: Primitive, args: tuple[Any, ...], is_recorded: bool = True) -> Call:
        """Make that function, for arguments that are known to be valid."""
        call: Call
        if not primitive.elementwise and tuple(map(_RANK, args[: len(primitive.ranks)])) != primitive.ranks:
            call = partial(run_batch, self, primitive)
        elif not self.traces:
            call = bind_kernel(self, primitive, args)
        elif primitive.traceable is not None:
            call = partial(primitive.traceable, self)
        else:
            raise UnsupportedError(f"{primitive.name} reads its operands' numbers, so it cannot be traced.")
        if self.has_current_device:
            call = partial(self.beside, call)
        return self.capabilities.autodiff.record(self, primitive, call, *args) if is_recorded else call

    def has_kernel(self, primitive: Primitive) -> bool:
        return not self.traces and primitive.method is not None and self.capabilities.offers(primitive.method.name)

    def reads_freely(self, array: Array) -> bool:
        """Tell whether a look at the numbers is harmless: it waits for no device, and they cannot be traced."""
        return not self.differentiates and str(array.device) == "cpu"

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
    if built_in is not None:
        return context_of(built_in)
    for name in backend_names():
        plugin = None if name in BUILT_IN else try_backend(name)
        if plugin is not None and isinstance(array, (context := context_of(plugin)).array_type):
            return context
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
    >>> found.offers("csr_sort_coordinates"), found.offers("differentiate")
    (True, False)
    """
    return context_of(backend).capabilities
