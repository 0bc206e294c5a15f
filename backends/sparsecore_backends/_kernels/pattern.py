"""`CsrPattern`: what kernels work on, and the handle of the backends on the base classes."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeAlias, TypeVar

from numpy.typing import NDArray

from sparsecore.extensions import Pattern
from sparsecore.toolkit import Array, Device, Shape

T = TypeVar("T")

STACKING_METHODS = ("csr_softmax", "csr_softmax_derivative")
"""Those whose CPU kernels take a leading axis."""


class CsrPattern(Pattern):
    """A pattern with valid index arrays that nobody else can write. They are arrays of its device's `kernels`."""

    values: Array = None
    """Those that `csr_from_data` was given, if any."""
    permutations: tuple[Array, ...] = ()
    """Those of the transpositions since `csr_from_data`; `csr_values` applies them on request."""

    def __init__(self, indptr: Array, indices: Array, shape: Shape, kernels: Any) -> None:
        super().__init__(shape, indices.shape[0])
        self.indptr, self.indices, self.kernels = indptr, indices, kernels

    def __repr__(self) -> str:
        return f"<CsrPattern {self.shape[0]}x{self.shape[1]}, {self.nnz} entries, of {self.owner!r}>"

    def owned_by(self, owner: object, kernels: Any, device: Device) -> CsrPattern:
        """Make a pattern that a kernel has built a handle of this backend."""
        self.kernels, self.device, self.owner = kernels, device, owner
        return self

    def adopt(self, pattern: CsrPattern) -> CsrPattern:
        """Make it a handle beside this one."""
        return pattern.owned_by(self.owner, self.kernels, self.device)

    def entry_rows(self) -> Array:
        return self.kernels.lend(self.plan(self.kernels.entry_rows))

    def is_canonical(self) -> bool:
        return bool(self.plan(self.kernels.is_canonical))

    def merged(self) -> tuple[CsrPattern, Array]:
        pattern, slots = self.plan(self.kernels.merged)
        return self.adopt(pattern), self.kernels.lend(slots)

    def own_arrays(self) -> Iterable[Array]:
        return self.indptr, self.indices

    def plan(self, build: Callable[[CsrPattern], T]) -> T:
        """Return `build(self)`, computed once. A plan is known by the name of the function that builds it.

        There is no lock for a fork to inherit: threads that race each build it, and agree on one.
        """
        key = build.__name__
        try:
            result: T = self.cache[key]
        except KeyError:
            built = build(self)
            # So that any stream may use it.
            self.kernels.settle()
            result = self.cache.setdefault(key, built)
        return result


class Matrix(NamedTuple):
    pattern: CsrPattern
    values: Array


class Summand(NamedTuple):
    """One side of a sum: `factor` times each value goes to its slot of the union."""

    pattern: CsrPattern
    slots: Array
    values: Array
    factor: complex


Product: TypeAlias = Callable[[NDArray[Any], NDArray[Any]], NDArray[Any]]
"""A pattern's kernel for two arrays of one form. It holds the index arrays, and not the pattern, which keeps it."""
