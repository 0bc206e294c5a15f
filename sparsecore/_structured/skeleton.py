"""A tensor as one array and a static rest, for libraries whose transforms look inside containers."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from .._contract.aliases import Array, Device
from .._contract.errors import BackendError
from .._contract.shapes import dims
from .._csr.tensor import CsrTensor, assemble
from .._dispatch.context import Context
from .._pattern.pattern import Pattern
from .._pattern.plans import digest
from .._validate.arrays import are_apart, type_name
from .layout import Layout
from .storage import Storage
from .tensor import StructuredTensor, build


class Skeleton(Protocol):
    """All of a tensor but its array. It is hashable, and equal to that of any tensor which differs only there."""

    def fill(self, leaf: Any, /) -> Any:
        """Return the tensor around another array, or around a placeholder. Its shape is checked when it is used."""


def _require_not_foreign(context: Context, leaf: Any) -> None:
    if not context.is_own(leaf) and not isinstance(leaf, np.ndarray) and hasattr(leaf, "__dlpack__"):
        raise BackendError(
            f"A tensor on backend {context.backend.name!r} cannot hold a {type_name(leaf)}. "
            "Build it on that library's backend, or convert it with to_backend, before you transform it."
        )


class _OfMatrix:
    def __init__(self, pattern: Pattern) -> None:
        self._pattern = pattern
        self._moved: dict[Device, Pattern] = {}

    def __hash__(self) -> int:
        return hash((self._pattern.shape, self._pattern.nnz))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, _OfMatrix):
            return False
        a, b = self._pattern, other._pattern
        if a is b:
            return True
        is_alike = (a.shape, a.nnz, a.context.backend) == (b.shape, b.nnz, b.context.backend)
        return is_alike and a.cached(digest) == b.cached(digest)

    def __repr__(self) -> str:
        a = self._pattern
        return f"<pattern {a.cached(digest).hex()[:8]}, {dims(a.shape)} with {a.nnz} entries>"

    def fill(self, leaf: Any, /) -> CsrTensor[Any]:
        a, context = self._pattern, self._pattern.context
        _require_not_foreign(context, leaf)
        # A transform may have moved the values, and the pattern follows them.
        if context.is_own(leaf) and are_apart(device := context.device_of(leaf), a.device):
            if device not in self._moved:
                self._moved[device] = a.on_device(device)
            a = self._moved[device]
        return assemble((a, leaf))


@dataclass(frozen=True)
class _OfStructured:
    layout: Layout
    preferred: Device
    backend: Any = field(hash=False)
    home: Context = field(compare=False, repr=False)

    def fill(self, leaf: Any, /) -> StructuredTensor[Any]:
        _require_not_foreign(self.home, leaf)
        return build(self.layout, Storage(self.home, leaf), self.preferred)


def split(tensor: CsrTensor[Any] | StructuredTensor[Any], /) -> tuple[Array, Skeleton]:
    """Return a tensor's values or payload, unchecked, and the rest of it.

    Examples
    --------
    >>> values, skeleton = split(sc.eye(2))
    >>> skeleton.fill(3 * values).values, skeleton == split(sc.diag([5.0, 6.0]))[1]
    (array([3., 3.]), True)
    """
    if isinstance(tensor, CsrTensor):
        return tensor._values, _OfMatrix(tensor._pattern)
    storage = tensor._storage
    return storage.array(), _OfStructured(tensor._layout, tensor._preferred, tensor.backend, storage.home)
