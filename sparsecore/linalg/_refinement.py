"""`Refined`: a direct solver, ours or a user's, whose solutions are refined until only rounding is left."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from .._contract.aliases import Array
from .._contract.dtypes import DTYPES
from .._contract.errors import SolveError
from .._primitives.casts import conjugate
from .._primitives.solves import Request
from . import _acceptance as acceptance
from ._attempt import Attempt, Tolerance
from ._equations import Equations
from ._operator import in_range, largest
from ._solver import Inverse

Substitution: TypeAlias = Callable[[Array, bool], Array]
"""Solves for some columns, with the matrix or its transpose, and leaves its argument alone."""

MOST_SOLVES = 5
# An error that the condition bounds by this share of the solution needs no second look.
_HARMLESS = 1e-4


class Condition(NamedTuple):
    """How much a solve magnifies rounding: as an estimate of `abs(inv(A)) @ abs(A)`."""

    norm: float
    """In the units that `Equations` chose."""
    radius: float
    """In the best units found. It tends to the spectral radius, which is the same in all."""
    backward_error: float
    """Of the solve that found this, in its worst row. It tells whether the factors are stable."""


def estimate_condition(equations: Equations, substitute: Substitution) -> Condition:
    """Take two solves, or up to six for a matrix that looks singular."""
    context, xp, operator, columns = equations.context, equations.xp, equations.operator, equations.columns
    limit = 1 / DTYPES[context.names[equations.dtype]].epsilon

    def size(column: Array) -> float:
        return float(largest(context, column)[0])

    # Errors with these signs are magnified most. The shift favours the smooth modes, which are the usual suspects.
    left = substitute((operator.random_column() + 0.5) / columns, True)
    signs = conjugate(context, xp.where(left == 0, xp.ones_like(left), left / xp.abs(left)))
    units, growths = columns, []
    for _ in range(3):
        rhs = signs * equations.magnitudes(units)
        z = substitute(rhs, False)
        growths.append(size(z / columns))
        if growths[-1] < limit:
            break
        # The unknowns may merely be in other units, which z shows.
        units = xp.abs(z) / growths[-1]
    norm, radius = growths[0], growths[-1] or math.inf
    # Unstable factors can hide that the matrix is singular. Then each step of refinement adds as much as z again.
    residual = rhs - operator(z)
    if not size(equations.rows * residual) < _HARMLESS * size(equations.rows * rhs):
        first = substitute(residual, False)
        second = substitute(residual - operator(first), False)
        as_growth = 2 / radius / operator.precision
        norm, radius = max(norm, as_growth * size(first / columns)), max(radius, as_growth * size(second / columns))
    backward_error = size(residual / in_range(context, equations.magnitudes(xp.abs(z)) + xp.abs(rhs)))
    return Condition(norm, radius, math.inf if math.isnan(backward_error) else backward_error)


def require_regular(name: str, equations: Equations, condition: Condition, advice: str) -> None:
    """Raise if rounding the entries of the matrix could make it singular."""
    dtype = equations.dtype
    if condition.radius * DTYPES[equations.context.names[dtype]].epsilon < 1:
        return
    if equations.is_single and equations.operator.values.dtype == dtype:
        advice += f" {acceptance.DOUBLE_WOULD_DO}"
    elif equations.is_single and condition.radius * equations.operator.precision < 1:
        advice += (
            f" Its condition is {condition.radius:.0e}, so double precision (float64) would do, unless it is only "
            "the rounding of its entries that makes it regular."
        )
    elif equations.is_single:
        advice += f" {acceptance.DOUBLE_WOULD_NOT}"
    raise SolveError(f"{name}: the matrix is singular to the precision of {dtype}. {advice}")


class Refined(Inverse):
    """It has no use for `x0`: one solve is more accurate than any guess."""

    def __init__(
        self,
        name: str,
        equations: Equations,
        substitute: Substitution,
        condition: Condition,
        rtol: float | None,
        advice: str,
    ) -> None:
        self._name, self._equations, self._substitute, self._advice = name, equations, substitute, advice
        self._tolerance = Tolerance(rtol)
        self._is_doubtful = not condition.norm * equations.operator.precision <= _HARMLESS

    def solve(self, b: Array, request: Request, x0: Array | None = None) -> Array:
        equations = self._equations.transposed if request.transpose else self._equations
        attempt, xp = Attempt(equations, b, self._tolerance), equations.xp

        def inverse(residual: Array) -> Array:
            return self._substitute(residual, request.transpose)

        unmet, before = None, None
        for _ in range(MOST_SOLVES):
            correction = inverse(attempt.residual)
            attempt.correct(correction, unmet)
            worst = attempt.beyond_rounding()
            is_met = worst <= 1
            if before is not None:
                # The row `x[i] == 0` is 100% off for any noise in `x[i]`, however small that has become.
                is_met |= (worst > before / 2) & attempt.is_rounding_in_norm()
            if self._is_doubtful:
                is_met &= attempt.change_by(correction) <= acceptance.MOST_CHANGE / 10
            if self._tolerance.rtol is not None:
                is_met &= attempt.plain_residual() <= attempt.allowed
            unmet, before = ~is_met if unmet is None else unmet & ~is_met, worst
            if not xp.any(unmet):
                break
        else:
            too_large = unmet & ~(attempt.beyond_tolerance(allows_rounding=True) <= 1)
            what = "the solution is not accurate"
            acceptance.require_small_residual(self._name, attempt, too_large, what, self._advice)
        acceptance.require_settled(self._name, attempt, xp.ones_like(unmet) if self._is_doubtful else unmet, inverse)
        return attempt.solution(b, request.is_derivative)
