"""`Pattern`: what kernels work on."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeAlias, TypeVar

from numpy.typing import NDArray

from sparsecore.toolkit import Array, Shape

T = TypeVar("T")

STACKING_METHODS = ("csr_softmax", "csr_softmax_derivative")
"""Those whose CPU kernels take a leading axis."""


class Pattern:
    """Valid index arrays that nobody else can write, and the plans derived from them alone.

    `settle` waits for the device's queued work, so that any stream may use a new plan.
    """

    __slots__ = ("__weakref__", "_settle", "indices", "indptr", "nnz", "plans", "shape")

    def __init__(self, indptr: Array, indices: Array, shape: Shape, settle: Callable[[], None]) -> None:
        self.indptr = indptr
        self.indices = indices
        self.shape = shape
        self.nnz: int = indices.shape[0]
        self.plans: dict[str, Any] = {}
        self._settle = settle

    def plan(self, build: Callable[[Pattern], T]) -> T:
        """Return `build(self)`, computed once. A plan is known by the name of the function that builds it.

        There is no lock for a fork to inherit: threads that race each build it, and agree on one.
        """
        key = build.__name__
        try:
            result: T = self.plans[key]
        except KeyError:
            built = build(self)
            self._settle()
            result = self.plans.setdefault(key, built)
        return result


class Matrix(NamedTuple):
    pattern: Pattern
    values: Array


class Summand(NamedTuple):
    """One side of a sum: `factor` times each value goes to its slot of the union."""

    pattern: Pattern
    slots: Array
    values: Array
    factor: complex


Product: TypeAlias = Callable[[NDArray[Any], NDArray[Any]], NDArray[Any]]
"""A pattern's product with dense operands of one form, as a function of the values and such an operand."""


def known_products(pattern: Pattern) -> dict[object, Product]:
    """A plan: the products that have been chosen for the pattern."""
    return {}


def arrays_in(plan: Any) -> Iterator[Array]:
    """Yield a pattern's index arrays and then those of its plans, at any depth."""
    if isinstance(plan, Pattern):
        yield from arrays_in((plan.indptr, plan.indices, plan.plans))
    elif isinstance(plan, dict):
        yield from arrays_in(tuple(plan.values()))
    elif isinstance(plan, tuple):
        for part in plan:
            yield from arrays_in(part)
    elif hasattr(plan, "workspace"):
        yield plan.workspace
    elif hasattr(plan, "dtype"):
        yield plan
