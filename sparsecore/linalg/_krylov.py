"""What `CG` and `BiCGStab` share: their options, their preconditioners, and the choice of their bookkeeping."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from operator import mul
from typing import Any, ClassVar, Literal, TypeAlias

import numpy as np

from .._contract.aliases import Array
from .._contract.errors import OptionError, SolveError
from .._csr.selecting import selection
from .._csr.tensor import CsrTensor
from .._primitives.casts import conjugate
from .._primitives.solves import Request
from .._validate.arrays import type_name
from .._validate.options import as_integer
from ._attempt import Tolerance
from ._columns import AllColumns, Columns, OneColumn
from ._equations import Equations
from ._iteration import Iterated, Run
from ._operator import Operator, norms, returned_like
from ._solver import check_tolerance

Function: TypeAlias = Callable[[Array], Array]
Method: TypeAlias = Callable[[Columns, Function, Array, int], Run]
"""An iteration from zero, given its bookkeeping, a preconditioner, the right-hand side and the most steps."""

# CG copes with less than this, which leaves room for rounding and for finite differences.
_MOST_ASYMMETRY = 1e-3
# With units further apart than this, an iteration without a preconditioner sees only the largest.
_MOST_SPREAD = 64


@dataclass(frozen=True)
class Options:
    rtol: float | None = None
    atol: float = 0
    maxiter: int | None = None
    preconditioner: Literal["jacobi"] | Callable[[Any], Any] | None = "jacobi"

    def __post_init__(self) -> None:
        name, given = type(self).__name__, self.preconditioner
        if self.rtol is not None:
            check_tolerance(name, "rtol", self.rtol)
        check_tolerance(name, "atol", self.atol)
        if self.maxiter is not None and as_integer(name, "maxiter", self.maxiter) < 0:
            raise OptionError(f"{name}: maxiter must be 0 or more; got {self.maxiter}.")
        if not (given is None or callable(given) or (isinstance(given, str) and given == "jacobi")):
            raise OptionError(
                f"{name}: preconditioner must be 'jacobi', None or a function of the residual, such as "
                f"lambda r: M @ r; got {repr(given) if isinstance(given, str) else type_name(given)}."
            )


class Krylov(Iterated):
    breakdown: ClassVar[tuple[str, str]]
    """What a breakdown means, and what to try."""

    def __init__(self, name: str, options: Options, A: CsrTensor[Any]) -> None:
        operator = Operator(*A._parts)
        if not A.nnz:
            raise SolveError(f"{name}: the matrix is singular, as it has no entries. Check how it was built.")
        limit = max(10 * A.shape[0], 1000) if options.maxiter is None else int(options.maxiter)
        super().__init__(name, Equations(operator), Tolerance(options.rtol, options.atol), limit)
        self._context, self._given = operator.context, options.preconditioner
        self._diagonal = selection.diagonal(name, *operator, 0)[:, None]

    def __call__(self, b: Array, transpose: bool) -> Array:
        return self._context.beside(super().__call__, b, transpose)

    @abstractmethod
    def _run(self, equations: Equations, rhs: Array, bounds: Array, limit: int, request: Request) -> Run: ...

    def _diagnosis(self, run: Run, steps: int) -> tuple[str, str]:
        if run.broke_down:
            return self.breakdown
        if steps >= self._limit:
            advice = "Raise maxiter, or try a better preconditioner or LU(). The matrix may also be singular."
            return f"no convergence in {steps} steps", advice
        return f"no more progress after {steps} steps", "The matrix may be singular. Try LU()."

    @cached_property
    def _is_hermitian(self) -> bool:
        """Both sides are scaled, so that large entries do not hide the others."""
        context, operator, scales = self._context, self._equations.operator, self._equations.root_of_rows
        column = scales * operator.random_column()
        image, mirrored = scales * operator(column), scales * conjugate(context, operator(column, transpose=True))
        return bool(context.xp.all(norms(context, image - mirrored) <= _MOST_ASYMMETRY * norms(context, image)))

    # Preconditioners

    def _preconditioner(self, equations: Equations, request: Request) -> Function | Array:
        """Return the user's function, or else a column of weights to multiply by."""
        xp, given = self._context.xp, self._given
        units = equations.rows * equations.columns
        if given is None and xp.max(units) <= _MOST_SPREAD * xp.min(units):
            # A constant changes no step, and keeps the inner products in range.
            return xp.full_like(units, float(xp.max(units)))
        if callable(given):
            if not request.transpose:
                return self._calling(given, request.vectors)
            # A function for the matrix can ruin an iteration on its transpose, so it is used only where it fits.
            if self._is_hermitian:
                return self._conjugated(self._calling(given, request.vectors))
            if self._given_adjoint is not None:
                return self._conjugated(self._given_adjoint)
        return xp.where(self._diagonal == 0, units, 1 / self._diagonal)

    @cached_property
    def _given_adjoint(self) -> Function | None:
        """A SciPy `LinearOperator` has the method even when it was given no function for it."""
        if (method := getattr(self._given, "rmatvec", None)) is None:
            return None
        adjoint = self._calling(method, vectors=True)
        try:
            adjoint(self._equations.operator.random_column())
        except NotImplementedError:
            return None
        return adjoint

    def _calling(self, function: Callable[[Any], Any], vectors: bool) -> Function:
        context, source = self._context, f"{self._name}: the preconditioner"

        def precondition(residual: Array) -> Array:
            # Copies, as the function may write its argument, or return one buffer every time.
            return context.copy(returned_like(source, context, function(context.copy(residual)), residual))

        def by_columns(residual: Array) -> Array:
            return context.xp.stack([precondition(residual[:, at]) for at in range(residual.shape[1])], axis=1)

        return by_columns if vectors else precondition

    def _conjugated(self, adjoint: Function) -> Function:
        return lambda residual: conjugate(self._context, adjoint(conjugate(self._context, residual)))


def iterate(
    method: Method, operator: Operator, preconditioner: Function | Array, rhs: Array, bounds: Array, limit: int
) -> Run:
    """Run NumPy's columns one by one, unless a user's function expects them together."""
    if callable(preconditioner) and (type(rhs) is not np.ndarray or rhs.shape[1] > 1):
        return method(AllColumns(operator, rhs, bounds), preconditioner, rhs, limit)
    if type(rhs) is not np.ndarray:
        return method(AllColumns(operator, rhs, bounds), partial(mul, preconditioner), rhs, limit)
    if callable(preconditioner):
        precondition: Function = lambda residual: preconditioner(residual[:, None])[:, 0]  # noqa: E731
    else:
        precondition = partial(mul, preconditioner[:, 0])
    pairs = zip(np.ascontiguousarray(rhs.T), np.ascontiguousarray(bounds.T), strict=True)
    runs = [method(OneColumn(operator, column, bound), precondition, column, limit) for column, bound in pairs]
    xs, steps, breakdowns = zip(*runs, strict=True)
    return Run(np.stack(xs).T, max(steps), any(breakdowns))
