"""The one rule by which every solver's solutions are accepted.

1. The residual is small: in each row no more than rounding explains, or else within the tolerance.
2. Rounding cannot have spoilt the solution. Where the matrix's condition leaves a doubt, the solver is asked what a
   rounding of `A` and `b`, or a smaller residual, would change, and that must be little.

`Refined` and `Iterated` differ in how they get there, and in how they come by their doubts.
"""

from __future__ import annotations

from collections.abc import Callable

from .._contract.aliases import Array
from .._contract.errors import SolveError
from ._attempt import Attempt

MOST_CHANGE = 1e-2
"""The share of a solution by which rounding may change it."""
_MOST_SAMPLES = 4

IF_SINGULAR = "Look for a missing boundary condition or a repeated equation, or add a small multiple of sc.eye(n)."
DOUBLE_WOULD_DO = "Double precision (float64) would do, unless the matrix is singular."
DOUBLE_WOULD_NOT = "Casting it to double precision (float64) would not help."


def require_small_residual(name: str, attempt: Attempt, unmet: Array, what: str, advice: str) -> None:
    """Raise if any column is marked as `unmet`. `what` and `advice` give the solver's own account of that."""
    equations, xp = attempt.equations, attempt.equations.xp
    if not xp.any(unmet):
        return
    measures = attempt.plain_residual(), attempt.size_of(attempt.residual), attempt.allowed, attempt.rounding_share()
    column, (plain, weighted, needed, blur) = _first(attempt, unmet, *measures)
    _, (beyond_rounding,) = _first(attempt, unmet, attempt.beyond_rounding())
    if attempt.tolerance.rtol is not None and beyond_rounding <= 1 and blur < MOST_CHANGE:
        wider = ", or solve in double precision (float64)" if equations.is_single else ""
        advice = f"Rounding allows no less. Leave rtol at its default{wider}, or give the solver rtol={3 * plain:.0e}."
    elif equations.is_single:
        advice += f" {DOUBLE_WOULD_DO if blur >= MOST_CHANGE else 'Double precision (float64) may help too.'}"
    if not xp.all(xp.isfinite(attempt.x[:, column])):
        reached = "not finite, as the solution is not"
    elif plain > needed:
        reached = f"{plain:.1e} of norm(b)"
    else:
        reached = f"{weighted:.1e} of norm(b) once the rows are scaled alike"
    raise _error(f"{name}: {what}. The residual is {reached}, and {needed:.1e} is needed. {advice}", column, plain)


def require_settled(name: str, attempt: Attempt, doubtful: Array, inverse: Callable[[Array], Array]) -> None:
    """Raise if rounding, or what is left of the residual, would change a column that is marked as `doubtful`."""
    xp = attempt.equations.xp
    for seed in range(_MOST_SAMPLES):
        if not xp.any(doubtful):
            return
        probe = attempt.residual + attempt.noise(seed)
        change = attempt.change_by(inverse(xp.where(doubtful, probe, xp.zeros_like(probe))))
        refuse_as_blurred(name, attempt, doubtful & ~(change <= MOST_CHANGE))
        # Where only a few rows matter, as those of a tie, one sample may nearly cancel.
        doubtful = doubtful & (change > MOST_CHANGE / 30)


def refuse_as_blurred(name: str, attempt: Attempt, blurred: Array) -> None:
    """Raise if any column is marked as `blurred`."""
    equations = attempt.equations
    if equations.xp.any(blurred):
        column, (plain,) = _first(attempt, blurred, attempt.plain_residual())
        message = (
            f"{name}: the matrix is singular, or so ill-conditioned that rounding in {equations.dtype} can change the "
            f"solution by more than {MOST_CHANGE:.0%}. {IF_SINGULAR}"
        )
        raise _error(f"{message} {DOUBLE_WOULD_DO}" if equations.is_single else message, column, plain)


def refuse_as_vague(name: str, attempt: Attempt, vague: Array, steps: int, is_out_of_steps: bool) -> None:
    """Raise if any column is marked as `vague`: its residual is small, but it has not been seen to stop changing."""
    if attempt.equations.xp.any(vague):
        column, (plain,) = _first(attempt, vague, attempt.plain_residual())
        longer = "a larger maxiter, " if is_out_of_steps else ""
        wider = "double precision (float64), " if attempt.equations.is_single else ""
        message = (
            f"{name}: the solution has not settled after {steps} steps. The residual is only {plain:.1e} of norm(b), "
            f"but the matrix is ill-conditioned. Try {longer}{wider}a better preconditioner or LU(). If a small "
            "residual is all you need, give the solver an rtol."
        )
        raise _error(message, column, plain)


def _first(attempt: Attempt, marks: Array, *measures: Array) -> tuple[int, list[float]]:
    """Return the first column that is marked, and its element of each measure."""
    to_host = attempt.equations.context.backend.to_host
    column = int(to_host(marks).argmax())
    return column, [float(to_host(measure)[column]) for measure in measures]


def _error(message: str, column: int, residual: float) -> SolveError:
    error = SolveError(message)
    error.residual, error._column = residual, column
    return error
