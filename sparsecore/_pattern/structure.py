"""`Structure`: a backend's handle, with what the frontend derives from it."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

from .._contract.aliases import Array, Device, Shape
from .._contract.protocol import CsrAddition
from .._dispatch.context import Context, require_one_backend, require_one_device, resolve_device
from . import index_ops as _entries

T = TypeVar("T")


class Structure:
    """The pattern that tensors share. Its cache holds work on this one pattern, and never values.

    Build one only inside `Context.eagerly`.
    """

    def __init__(self, context: Context, handle: Any, device: Device) -> None:
        self.context = context
        self.handle = handle
        self.device = device
        self.shape: Shape = context.backend.csr_shape(handle)
        self.nnz: int = context.backend.csr_nnz(handle)
        self.cache: dict[Callable[..., Any], Any] = {}
        # The token keeps a twin alive, and not this object, which would make a cycle.
        self.token = None if context.make_token is None else context.make_token(copy.copy(self))

    def cached(self, derive: Callable[[Structure], T]) -> T:
        """Return `derive(self)`, computed once. Threads that race each compute it, and agree on one."""
        result: T = self.context.eagerly(_cached, self, derive)
        return result

    def sibling(self, handle: Any) -> Structure:
        return Structure(self.context, handle, self.device)

    def on_device(self, device: Device) -> Structure:
        return self.context.eagerly(_moved, self, device) or self

    def check_compatible(self, op: str, other: Structure) -> None:
        require_one_backend(op, self.context.backend, other.context.backend, "Convert one with to_backend.")
        require_one_device(op, self.device, other.device, "Move one with to_device.")

    def has_pattern_of(self, handle: Any) -> bool:
        """Compare with a handle by identity and then by content."""
        if handle is self.handle:
            return True
        backend, xp = self.context.backend, self.context.xp
        if backend.csr_shape(handle) != self.shape or backend.csr_nnz(handle) != self.nnz:
            return False
        pairs = zip(self.cached(index_arrays), backend.csr_indices(handle), strict=True)
        return all(mine.device == theirs.device and bool(xp.all(mine == theirs)) for mine, theirs in pairs)


def _cached(structure: Structure, derive: Callable[[Structure], Any]) -> Any:
    if (result := structure.cache.get(derive)) is None:
        result = derive(structure)
        structure.context.synchronize(structure.device)
        result = structure.cache.setdefault(derive, result)
    return result


def _moved(structure: Structure, device: Device) -> Structure | None:
    device = resolve_device("to_device", structure.context.backend, device)
    if device == structure.device:
        return None
    return Structure(structure.context, structure.context.backend.csr_to_device(structure.handle, device), device)


def around(context: Context, handle: Any) -> Structure:
    return Structure(context, handle, context.backend.csr_indices(handle)[0].device)


class Union(Structure):
    """The output of an addition plan."""

    def __init__(self, like: Structure, plan: CsrAddition[Any, Any]) -> None:
        self.plan = plan
        super().__init__(like.context, plan.output, like.device)


Parts: TypeAlias = tuple[Structure, Array]
"""A matrix as the frontend's algorithms pass it around: its structure and its values."""


def from_indices(context: Context, indptr: Array, indices: Array, shape: Shape) -> Structure:
    return Structure(context, context.backend.csr_from_indices(indptr, indices, shape), indptr.device)


# What follows is derived through `Structure.cached`. The arrays are private: users get their own.


def index_arrays(structure: Structure) -> tuple[Array, Array]:
    return structure.context.backend.csr_indices(structure.handle)


def entry_rows(structure: Structure) -> Array:
    return _entries.entry_rows(structure.context.xp, structure.cached(index_arrays)[0])


def coordinates(structure: Structure) -> tuple[Array, Array]:
    return structure.cached(entry_rows), structure.cached(index_arrays)[1]


def is_canonical(structure: Structure) -> bool:
    return _entries.is_canonical(structure.context.xp, *coordinates(structure))


def transposed(structure: Structure) -> tuple[Structure, Array]:
    handle, permutation = structure.context.backend.csr_transpose_with_permutation(structure.handle)
    return structure.sibling(handle), permutation


def places_in_transpose(structure: Structure) -> Array:
    """Return the inverse of the transposing permutation."""
    context, permutation = structure.context, structure.cached(transposed)[1]
    entries = _entries.count_up(context.xp, structure.nnz, permutation)
    return context.backend.scatter_reduce(entries, permutation, structure.nnz, "sum")
