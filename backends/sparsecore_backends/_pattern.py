"""Patterns and handles of the backends that are built on `ArrayApiOps`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

from sparsecore._typing import Array, Shape

if TYPE_CHECKING:
    from ._kernels import Kernels

T = TypeVar("T")


class Pattern:
    """Valid index arrays that nobody else can write, and the plans derived from them alone."""

    __slots__ = ("__weakref__", "indices", "indptr", "kernels", "nnz", "plans", "shape")

    def __init__(self, kernels: Kernels, indptr: Array, indices: Array, shape: Shape) -> None:
        self.kernels = kernels
        self.indptr = indptr
        self.indices = indices
        self.shape = shape
        self.nnz: int = indices.shape[0]
        self.plans: dict[str, Any] = {}

    def plan(self, build: Callable[[Pattern], T]) -> T:
        """Return `build(self)`, computed once.

        There is no lock for a fork to inherit: threads that race each build it, and agree on one.
        """
        key = build.__name__
        if key not in self.plans:
            built = build(self)
            self.kernels.settle()
            self.plans.setdefault(key, built)
        result: T = self.plans[key]
        return result


@dataclass(frozen=True, eq=False, slots=True, weakref_slot=True)
class CsrHandle:
    """An opaque pattern of one backend, with the values that `csr_from_data` was given, if any."""

    owner: object
    pattern: Pattern
    device: Any
    values: Array = None
    permutations: tuple[Array, ...] = ()
    """Those of the transpositions since `csr_from_data`; `csr_values` applies them on request."""

    def __repr__(self) -> str:
        rows, columns = self.pattern.shape
        return f"<CsrHandle {rows}x{columns}, {self.pattern.nnz} entries, {self.owner!r} on {self.device}>"
