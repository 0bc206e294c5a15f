"""Conjugate gradients."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from .._contract.aliases import Array
from .._contract.errors import SolveError
from .._csr.tensor import CsrTensor
from .._primitives.solves import Request
from ._columns import Columns
from ._equations import Equations
from ._iteration import Run
from ._krylov import Function, Krylov, Options, iterate
from ._operator import largest, power_of_two_near
from ._solver import Inverse


@dataclass(frozen=True)
class CG(Options):
    """Conjugate gradients, for a symmetric or Hermitian positive definite matrix, on any backend and device.

    Parameters
    ----------
    rtol, atol
        A column has converged when its true residual is within `max(rtol * norm(b), atol)`, and is as small a share
        of `b` once the rows are scaled alike. By default `rtol` is 1e-8, or 1e-5 in single precision, and what
        rounding explains is allowed on top. If neither is given, an ill-conditioned solve goes on until its solution
        settles. The solves that give derivatives go by `rtol` alone.
    maxiter
        The most steps: by default ten for each row, and at least 1000.
    preconditioner
        "jacobi" divides by the diagonal. So does None, but only if the rows or columns differ widely in scale. A
        function gets a residual `r`, which is a vector if `b` is and otherwise a matrix, and returns roughly
        `solve(A, r)`. It need not be differentiable.

    Examples
    --------
    >>> A = sc.CsrTensor.from_dense([[2.0, 1.0], [1.0, 3.0]])
    >>> sc.linalg.solve(A, np.array([3.0, 4.0]), sc.linalg.CG(rtol=1e-12))
    array([1., 1.])
    """

    def factorize(self, A: CsrTensor[Any], /) -> Inverse:
        """See `Solver`."""
        return A._pattern.context.beside(_ByCG, self, A)


def conjugate_gradient(columns: Columns, precondition: Function, rhs: Array, limit: int) -> Run:
    """It breaks down where the matrix or the preconditioner proves not to be positive definite."""
    x, residual, direction = columns.zeros, rhs, precondition(rhs)
    rho = columns.real_dot(residual, direction)
    for _ in columns.steps(limit):
        image = columns.multiply(direction)
        curvature = columns.real_dot(direction, image)
        columns.require((curvature > 0) & (rho > 0))
        alpha = columns.ratio(rho, curvature)
        x += alpha * direction
        residual = residual - alpha * image
        columns.see(residual)
        preconditioned = precondition(residual)
        previous_rho, rho = rho, columns.real_dot(residual, preconditioned)
        direction = preconditioned + columns.ratio(rho, previous_rho) * direction
    return columns.run(x)


class _ByCG(Krylov):
    breakdown = ("the matrix, or the preconditioner, is not positive definite", "Try BiCGStab() or LU().")
    survives_breakdown = False

    def __init__(self, options: CG, A: CsrTensor[Any]) -> None:
        super().__init__("CG", options, A)
        context, is_complex = self._context, self._context.is_complex(self._diagonal)
        if is_complex:
            self._diagonal = context.xp.real(self._diagonal)
        if not context.xp.all(positive := self._diagonal > 0):
            at = int(context.backend.to_host(positive).argmin())
            raise SolveError(
                f"CG: the matrix is not positive definite, as A[{at}, {at}] is not positive. "
                "Try BiCGStab() or LU(); or, if it is negative definite, solve(-A, -b)."
            )
        # Otherwise CG could take all its steps to fail.
        if not self._is_hermitian:
            kind = "Hermitian" if is_complex else "symmetric"
            raise SolveError(f"CG: the matrix is not {kind}, as a positive definite one is. Try BiCGStab() or LU().")

    def _run(self, equations: Equations, rhs: Array, bounds: Array, limit: int, request: Request) -> Run:
        context, operator, roots = self._context, equations.operator, equations.root_of_rows
        # `rho` then starts as far above 1 as it ends below.
        start, end = largest(context, roots * rhs), context.xp.min(roots * bounds, axis=0)
        scales = power_of_two_near(context, context.xp.sqrt(start) * context.xp.sqrt(context.xp.minimum(start, end)))
        rhs, bounds = rhs / scales, bounds / scales
        preconditioner = self._preconditioner(equations, request)
        run: Any = NotImplemented
        if not callable(preconditioner):
            fused = context.capabilities.kernel("csr_conjugate_gradient")
            run = fused(operator.pattern.handle, operator.values, rhs, preconditioner[:, 0], bounds, limit)
        if run is NotImplemented:
            run = iterate(conjugate_gradient, operator, preconditioner, rhs, bounds, limit)
        return Run(run[0] * scales, *run[1:])
