"""What a solver is."""

from __future__ import annotations

import numbers
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from .._contract.aliases import Array
from .._contract.errors import OptionError
from .._csr.tensor import CsrTensor
from .._primitives.solves import Request


class Solver(Protocol):
    """A way to solve with one matrix. Batches, derivatives and the checks of a solution are done around it.

    It is held to the accuracy of `LU`, unless it has an attribute `rtol`. Then it counts as an iteration.

    Examples
    --------
    >>> class Dense:
    ...     def factorize(self, A):
    ...         inverse = np.linalg.inv(A.to_scipy().toarray())
    ...         return lambda b, transpose: (inverse.T if transpose else inverse) @ np.asarray(b)
    >>> sc.linalg.solve(sc.diag([2.0, 4.0]), np.ones(2), Dense())
    array([0.5 , 0.25])
    """

    def factorize(self, A: CsrTensor[Any], /) -> Callable[[Any, bool], Any]:
        """Return a function of `b` and `transpose` that solves `A @ x == b`, or `A.T @ x == b`.

        `A` is one square matrix with sorted rows, no duplicates and finite values, in single or double precision.
        `b` is a 2-D array of its backend and dtype. Neither carries gradients, and neither may be written. `x` is
        such an array too, or a NumPy array.
        """


class Inverse(ABC):
    """What the solvers here make of a matrix. It judges its own solutions."""

    symmetric_factors: Any = None
    """Its `HostFactors`, if they pivot on the diagonal. They then serve `logdet` too."""

    def __call__(self, b: Array, transpose: bool) -> Array:
        # A column that has stopped divides by zero, and a failure is raised, not warned of.
        with np.errstate(all="ignore"):
            return self.solve(b, Request(transpose))

    @abstractmethod
    def solve(self, b: Array, request: Request, x0: Array | None = None) -> Array:
        """Solve for each column of `b`, or raise. `x0` has the shape of `b`."""


def check_tolerance(solver: str, name: str, value: object) -> None:
    if not isinstance(value, numbers.Real) or not 0 <= value <= sys.float_info.max:  # type: ignore[operator]
        raise OptionError(f"{solver}: {name} must be a finite number, 0 or more; got {value!r}.")
