"""Stabilised biconjugate gradients."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

from .._contract.aliases import Array
from .._csr.tensor import CsrTensor
from .._primitives.solves import Request
from ._columns import Columns
from ._equations import Equations
from ._iteration import Run
from ._krylov import Function, Krylov, Options, iterate
from ._operator import largest, power_of_two_near
from ._solver import Inverse


@dataclass(frozen=True)
class BiCGStab(Options):
    """Stabilised biconjugate gradients, for any regular matrix, on any backend and device.

    The parameters are those of `CG`. Gradients need a solve with the transpose. If that is another matrix, a
    preconditioner of yours serves it through a method `rmatvec`, as a SciPy `LinearOperator` has; else Jacobi does.

    Examples
    --------
    >>> A = sc.CsrTensor.from_dense([[2.0, 1.0], [0.0, 3.0]])
    >>> sc.linalg.solve(A, np.array([3.0, 3.0]), sc.linalg.BiCGStab(rtol=1e-12))
    array([1., 1.])
    """

    def factorize(self, A: CsrTensor[Any], /) -> Inverse:
        """See `Solver`."""
        return A._pattern.context.beside(_ByBiCGStab, "BiCGStab", self, A)


def _is_divisor(numbers: Array) -> Array:
    return (abs(numbers) > 0) & (abs(numbers) < math.inf)


def bicgstab(shadow: Array, columns: Columns, precondition: Function, rhs: Array, limit: int) -> Run:
    """Van der Vorst's method, preconditioned on the right. `shadow` is the column that residuals are projected on."""
    shadow = shadow[:, 0] if rhs.ndim == 1 else shadow
    x, residual, direction = columns.zeros, rhs, rhs
    rho = columns.dot(shadow, residual)
    for _ in columns.steps(limit):
        step = precondition(direction)
        image = columns.multiply(step)
        projection = columns.dot(shadow, image)
        columns.require(_is_divisor(projection) & _is_divisor(rho))
        alpha = columns.ratio(rho, projection)
        x += alpha * step
        residual = residual - alpha * image
        columns.see(residual)

        smoothing = precondition(residual)
        smoothed = columns.multiply(smoothing)
        overlap = columns.dot(smoothed, residual)
        columns.require(_is_divisor(overlap))
        omega = columns.ratio(overlap, columns.dot(smoothed, smoothed))
        x += omega * smoothing
        residual = residual - omega * smoothed
        columns.see(residual)

        previous_rho, rho = rho, columns.dot(shadow, residual)
        beta = columns.ratio(rho, previous_rho) * columns.ratio(alpha, omega)
        direction = residual + beta * (direction - omega * image)
    return columns.run(x)


class _ByBiCGStab(Krylov):
    breakdown = ("the iteration broke down", "The matrix may be singular. Try LU(), or another preconditioner.")

    def _run(self, equations: Equations, rhs: Array, bounds: Array, limit: int, request: Request) -> Run:
        """Iterate on scaled rows, so that the inner products see all of them."""
        operator, given = equations.with_rows_scaled(), self._preconditioner(equations, request)
        rows = equations.rows
        scales = power_of_two_near(self._context, largest(self._context, rows * rhs))
        preconditioner = (lambda scaled: given(scaled / rows)) if callable(given) else given / rows
        # The usual shadow, the first residual, breaks down on many sparse right-hand sides.
        method = partial(bicgstab, operator.random_column())
        run = iterate(method, operator, preconditioner, rows * rhs / scales, rows * bounds / scales, limit)
        return run._replace(x=run.x * scales)
