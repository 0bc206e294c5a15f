"""`Iterated`: a solver that aims at a tolerance. It is restarted from the true residual until that is small."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Callable
from typing import ClassVar, NamedTuple

from .._contract.aliases import Array
from .._primitives.solves import Request
from . import _acceptance as acceptance
from ._attempt import Attempt, Tolerance
from ._equations import Equations
from ._operator import norms
from ._solver import Inverse

# If rounding x blurs this share of b, x is as large as a singular matrix makes it, and its residual means nothing.
_MOST_BLUR = 0.1
# An iteration takes about as many steps as the root of the condition that it meets. On strings, beams and plates, its
# error is near this share of the squared steps times the backward error.
_LIKELY_SHARE = 0.1
_MOST_FURTHER_RUNS = 5


class Run(NamedTuple):
    """An iteration's answer, the steps that it took, and whether some column broke down."""

    x: Array
    steps: int
    broke_down: bool


class Iterated(Inverse):
    survives_breakdown: ClassVar[bool] = True
    """Whether a restart may get past one."""

    def __init__(self, name: str, equations: Equations, tolerance: Tolerance, limit: int) -> None:
        self._name, self._equations, self._tolerance, self._limit = name, equations, tolerance, limit

    @abstractmethod
    def _run(self, equations: Equations, rhs: Array, bounds: Array, limit: int, request: Request) -> Run:
        """Solve from zero, until each column has `norm(residual / bounds) <= 1`, in at most `limit` steps."""

    @abstractmethod
    def _diagnosis(self, run: Run, steps: int) -> tuple[str, str]:
        """Say what went wrong, given the last run and the steps of all, and what to try."""

    def solve(self, b: Array, request: Request, x0: Array | None = None) -> Array:
        equations = self._equations.transposed if request.transpose else self._equations
        xp, precision = equations.xp, equations.operator.precision
        # `atol` is in the units of b. A small gradient would meet it at once, and come back as zeros.
        tolerance = Tolerance(self._tolerance.rtol or None) if request.is_derivative else self._tolerance
        attempt = Attempt(equations, b, tolerance)
        if x0 is not None:
            attempt.start_from(x0)

        def run_on(residual: Array, aims: Array, limit: int) -> Run:
            # One run cannot gain more digits than there are.
            floors = precision * norms(equations.context, equations.rows * residual) / equations.rows
            return self._run(equations, residual, xp.maximum(aims / attempt.weights, floors), limit, request)

        steps, aims, unmet, before = 0, attempt.allowed, None, math.inf
        while True:
            run = run_on(attempt.residual, aims, self._limit - steps)
            steps += run.steps
            attempt.correct(run.x, unmet)
            # A run that was cut short leaves a smooth residual, which does far more harm than rounding's noise.
            shortfalls = attempt.beyond_tolerance(allows_rounding=steps < self._limit and not run.broke_down)
            unmet = ~(shortfalls <= 1) if unmet is None else unmet & ~(shortfalls <= 1)
            if not xp.any(unmet):
                break
            is_stuck = xp.any(unmet & ~(shortfalls < before / 2))
            if is_stuck or steps >= self._limit or (run.broke_down and not self.survives_breakdown):
                acceptance.require_small_residual(self._name, attempt, unmet, *self._diagnosis(run, steps))
            # Lower, so that a near miss is not repeated.
            aims, before = xp.where(unmet, attempt.allowed / 4, xp.full_like(aims, math.inf)), shortfalls

        if tolerance == Tolerance():
            self._go_on_until_still(attempt, run_on, steps)

        def inverse(residual: Array) -> Array:
            run = run_on(residual, xp.minimum(attempt.allowed, attempt.size_of(residual) / 4), self._limit)
            return run.x * math.nan if run.broke_down and not self.survives_breakdown else run.x

        if xp.any(doubtful := ~(attempt.size_of_rounding() <= math.sqrt(precision))):
            acceptance.refuse_as_blurred(self._name, attempt, ~(attempt.rounding_share() <= _MOST_BLUR))
            acceptance.require_settled(self._name, attempt, doubtful, inverse)
        return attempt.solution(b, request.is_derivative)

    def _go_on_until_still(self, attempt: Attempt, run_on: Callable[[Array, Array, int], Run], steps: int) -> None:
        """Where a small residual may hide an error, lower it tenfold until that no longer changes the solution."""
        xp, most = attempt.equations.xp, acceptance.MOST_CHANGE
        per_squared_step = _LIKELY_SHARE * attempt.backward_error()
        errors = per_squared_step * steps**2
        moving = errors > most / 100
        for done in range(_MOST_FURTHER_RUNS):
            if steps >= self._limit or not xp.any(moving):
                break
            kept, aims = attempt.x, attempt.size_of(attempt.residual) / 10
            run = run_on(attempt.residual, xp.where(moving, aims, xp.full_like(aims, math.inf)), self._limit - steps)
            steps += run.steps
            if not done:
                # Until a change has been measured, the steps are all the evidence.
                errors = xp.where(moving, per_squared_step * steps**2, errors)
            attempt.correct(run.x, moving)
            # A run may diverge, as on a singular matrix once it aims below the rounding of `b`.
            moving = moving & (attempt.beyond_tolerance(allows_rounding=True) <= 1)
            attempt.move_to(xp.where(moving, attempt.x, kept))
            changes = attempt.change_by(run.x)
            if steps >= self._limit or run.broke_down:
                # It was cut short, and so its small change proves nothing.
                changes = xp.maximum(changes, errors)
            errors = xp.where(moving, changes, errors)
            moving = moving & (errors > most / 2)
        acceptance.refuse_as_vague(self._name, attempt, errors > most, steps, steps >= self._limit)
