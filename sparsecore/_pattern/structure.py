"""`Structure`: a backend's handle, with what the frontend derives from it."""

from __future__ import annotations

import copy
import weakref
from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

from .._contract.aliases import Array, Device, Shape
from .._contract.errors import DeviceError, DTypeError, ShapeError
from .._contract.protocol import CsrAddition
from .._dispatch.context import Context
from .._validate.arrays import are_apart, require_one_backend, require_one_device, resolve_device
from .index_ops import IndexOps

T = TypeVar("T")


class Structure:
    """The pattern that tensors share, as a primitive gets it. Its cache holds work on it alone, and never values.

    Attributes
    ----------
    handle, shape, nnz, device
        The backend's handle, and its sizes and device.
    token
        For a backend with `Tracing`: the array that stands for this pattern in a graph.
    """

    def __init__(self, context: Context, handle: Any, device: Device) -> None:
        """Call this only inside `Context.eagerly`."""
        self.context = context
        self.index = IndexOps(context.xp)
        self.handle = handle
        self.device = device
        self.shape: Shape = context.backend.csr_shape(handle)
        self.nnz: int = context.backend.csr_nnz(handle)
        self.cache: dict[Callable[..., Any], Any] = {}
        # Those arrays in the cache that are the backend's own, and take no memory of ours.
        self.borrowed: list[Array] = []
        # For a transpose, its source. Were that held strongly, a chain of transposes would never be freed.
        self.source: weakref.ref[Structure] | None = None
        make_token = context.capabilities.autodiff.make_token
        # The token keeps a twin alive, and not this object, which would make a cycle.
        self.token = None if make_token is None else make_token(copy.copy(self))

    def cached(self, derive: Callable[[Structure], T]) -> T:
        """Return `derive(self)`, computed once. Threads that race each compute it, and agree on one."""
        result: T = self.context.eagerly(_cached, self, derive)
        return result

    def sibling(self, handle: Any) -> Structure:
        return Structure(self.context, handle, self.device)

    def on_device(self, device: Device) -> Structure:
        if self.context.has_current_device:
            # The default device is the user's current one, and not the one that `eagerly` selects.
            device = resolve_device("to_device", self.context.backend, device)
        return self.context.eagerly(_moved, self, device) or self

    def check_compatible(self, op: str, other: Structure) -> None:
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


def _cached(structure: Structure, derive: Callable[[Structure], Any]) -> Any:
    if (result := structure.cache.get(derive)) is None:
        result = derive(structure)
        structure.context.synchronize(structure.device)
        result = structure.cache.setdefault(derive, result)
    return result


def _moved(structure: Structure, device: Device) -> Structure | None:
    backend = structure.context.backend
    device = resolve_device("to_device", backend, device)
    if device == structure.device:
        return None
    return Structure(structure.context, backend.csr_to_device(structure.handle, device), device)


class Union(Structure):
    """The output of an addition plan."""

    def __init__(self, like: Structure, plan: CsrAddition[Any, Any]) -> None:
        self.plan = plan
        super().__init__(like.context, plan.output, like.device)


Parts: TypeAlias = tuple[Structure, Array]
"""A matrix as the frontend's algorithms pass it around: its structure and its values."""


def around(context: Context, handle: Any) -> Structure:
    return Structure(context, handle, context.backend.csr_indices(handle)[0].device)


def from_indices(context: Context, indptr: Array, indices: Array, shape: Shape) -> Structure:
    return Structure(context, context.backend.csr_from_indices(indptr, indices, shape), indptr.device)
