"""Patterns and handles of the backends that are built on `ArrayApiOps`."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

from sparsecore._contract.aliases import Array, Shape
from sparsecore._dispatch.context import is_array

if TYPE_CHECKING:
    from .portable.kernels import Kernels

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
        try:
            result: T = self.plans[key]
        except KeyError:
            built = build(self)
            self.kernels.settle()
            result = self.plans.setdefault(key, built)
        return result


def arrays_in(plan: Any) -> Iterator[Array]:
    """Yield a pattern's index arrays and then those of its plans, at any depth."""
    if isinstance(plan, Pattern):
        plan = (plan.indptr, plan.indices, plan.plans)
    if isinstance(plan, tuple | dict):
        for part in tuple(plan.values()) if isinstance(plan, dict) else plan:
            yield from arrays_in(part)
    elif is_array(array := getattr(plan, "workspace", plan)):
        yield array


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
