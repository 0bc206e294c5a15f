"""`Pattern`: what tensors share, with the one cache of the work on it."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any, TypeAlias, TypeVar

from .._contract.aliases import Array, Device, Shape
from .._contract.errors import DeviceError, DTypeError, ShapeError
from .._contract.protocol import CsrAddition
from .._dispatch.binding import Call, remember
from .._dispatch.context import Context
from .._validate.arrays import are_apart, is_array, require_one_backend, require_one_device, resolve_device
from .index_ops import IndexOps

T = TypeVar("T")


class Pattern:
    """An immutable pattern, as a primitive gets it. It keeps work on itself alone, and never values.

    The handle of a backend on the base classes is such an object. Any other backend's handle sits inside one.

    Attributes
    ----------
    handle, shape, nnz, device
        The backend's handle, and its sizes and device.
    token
        For a backend with `make_token`: the array that stands for this pattern in a graph.
    """

    context: Context
    device: Device
    index: IndexOps
    token: Any = None
    owner: object = None
    """The backend that has this very object as its handle."""
    source: weakref.ref[Pattern] | None = None
    """For a transpose, its source. Were that held strongly, a chain of transposes would never be freed."""

    def __init__(self, shape: Shape, nnz: int, handle: Any = None) -> None:
        self.shape, self.nnz, self._handle = shape, nnz, handle
        self.cache: dict[Hashable, Any] = {}
        self.calls: dict[Hashable, Call] = {}

    @property
    def handle(self) -> Any:
        return self if self._handle is None else self._handle

    def attach(self, context: Context, device: Device) -> None:
        """Make the pattern ready for the frontend. Call this only inside `Context.eagerly`."""
        # The token keeps a twin alive, and not this object, which would make a cycle.
        twin = object.__new__(type(self))
        known = {"device": device, "index": IndexOps(context.xp), "context": context}
        vars(twin).update(vars(self), **known)
        # In one step, as another thread takes `context` for a sign that the rest is there.
        vars(self).update(known, token=context.capabilities.autodiff.make_token(twin))

    def cached(self, derive: Callable[[Pattern], T]) -> T:
        """Return `derive(self)`, computed once. Threads that race each compute it, and agree on one."""
        result: T = self.context.eagerly(_cached, self, derive)
        return result

    def bound(self, bind: Callable[..., Call], operands: tuple[Any, ...], *options: Hashable) -> Call:
        """Return `bind(self, has_form, *operands, *options)`, computed once for each form of the operands."""
        if (form := self.context.form_of(*operands)) is None:
            return bind(self, False, *operands, *options)
        key = bind, options, form
        return self.calls.get(key) or remember(self.calls, key, bind(self, True, *operands, *options))

    def sibling(self, handle: Any) -> Pattern:
        return around(self.context, handle, self.device)

    # A backend's kernels may keep these themselves. Use them through `plans`, which caches them.

    def entry_rows(self) -> Array:
        return self.index.entry_rows(self.cached(index_arrays)[0])

    def is_canonical(self) -> bool:
        return self.index.is_canonical(self.cached(entry_rows), self.cached(index_arrays)[1])

    def merged(self) -> tuple[Any, Array] | None:
        """Return the sorted, duplicate-free handle and each entry's place in it, or None to have them sorted."""
        return None

    def own_arrays(self) -> Iterable[Array]:
        """Return the backend's two index arrays, and then those of any plans that are not in `cache`."""
        held = self.context.capabilities.kernel("csr_held_arrays")(self.handle)
        return () if held is NotImplemented else held

    def held_arrays(self) -> Iterator[Array]:
        """Yield the index arrays and then those of the plans, at any depth. Some may come twice."""
        yield from self.own_arrays()
        yield from _arrays_in(self.cache)

    def on_device(self, device: Device) -> Pattern:
        if self.context.has_current_device:
            # The default device is the user's current one, and not the one that `eagerly` selects.
            device = resolve_device("to_device", self.context.backend, device)
        return self.context.eagerly(_moved, self, device) or self

    def check_compatible(self, op: str, other: Pattern) -> None:
        require_one_backend(op, self.context.backend, other.context.backend, "Convert one with to_backend.")
        require_one_device(op, self.device, other.device, "Move one with to_device.")

    def check_still_fit(self, values: Array) -> None:
        """Raise if values that fitted have since been resized, cast or moved in place. Users share them."""
        if values.ndim == 0 or values.shape[-1] != self.nnz:
            raise ShapeError(
                f"The pattern has {self.nnz} entries, but its values now have shape {tuple(values.shape)}. "
                "They were resized in place; build the tensor again."
            )
        if not (self.context.supports(values) or values.dtype == self.context.boolean):
            raise DTypeError(f"The values now have dtype {values.dtype}, but {self.context.supported_dtypes()}.")
        if are_apart(self.context.device_of(values), self.device):
            raise DeviceError(f"The pattern is on {self.device}, but its values are now on {values.device}.")


def index_arrays(a: Pattern) -> tuple[Array, Array]:
    arrays: tuple[Array, Array] = a.context.capabilities.bound("csr_indices", a.handle)(a.handle)
    return arrays


def entry_rows(a: Pattern) -> Array:
    return a.entry_rows()


def _arrays_in(plan: Any) -> Iterator[Array]:
    if isinstance(plan, Pattern):
        yield from plan.held_arrays()
    elif isinstance(plan, dict | tuple):
        for part in tuple(plan.values()) if isinstance(plan, dict) else plan:
            yield from _arrays_in(part)
    elif is_array(array := getattr(plan, "workspace", plan)):
        yield array


def _cached(pattern: Pattern, derive: Callable[[Pattern], Any]) -> Any:
    if (result := pattern.cache.get(derive)) is None:
        result = derive(pattern)
        pattern.context.synchronize(pattern.device)
        result = pattern.cache.setdefault(derive, result)
    return result


def _moved(pattern: Pattern, device: Device) -> Pattern | None:
    backend = pattern.context.backend
    device = resolve_device("to_device", backend, device)
    if device == pattern.device:
        return None
    return around(pattern.context, backend.csr_to_device(pattern.handle, device), device)


class Union(Pattern):
    """The output of an addition plan."""

    def __init__(self, like: Pattern, plan: CsrAddition[Any, Any]) -> None:
        self.plan = plan
        super().__init__(like.shape, like.context.backend.csr_nnz(plan.output), plan.output)
        self.attach(like.context, like.device)


Parts: TypeAlias = tuple[Pattern, Array]
"""A matrix as the frontend's algorithms pass it around: its pattern and its values."""


def around(context: Context, handle: Any, device: Device = None) -> Pattern:
    """Return the pattern of a handle, which is the handle itself if it can be."""
    backend = context.backend
    if not (isinstance(handle, Pattern) and handle.owner is backend):
        pattern = Pattern(backend.csr_shape(handle), backend.csr_nnz(handle), handle)
        pattern.attach(context, backend.csr_indices(handle)[0].device if device is None else device)
        return pattern
    if "context" not in vars(handle):
        handle.attach(context, handle.device if device is None else device)
    return handle


def from_indices(context: Context, indptr: Array, indices: Array, shape: Shape) -> Pattern:
    return around(context, context.backend.csr_from_indices(indptr, indices, shape), indptr.device)
