"""A user's solver, held to the rule that ours are."""

from __future__ import annotations

from typing import Any

from .._contract.aliases import Array
from .._contract.errors import DTypeError
from .._primitives.solves import Request
from .._validate.arrays import type_name
from ._attempt import Tolerance
from ._equations import Equations
from ._iteration import Iterated, Run
from ._operator import Operator, returned_like
from ._refinement import MOST_SOLVES, Refined, Substitution, estimate_condition, require_regular
from ._solver import Inverse, Solver, check_tolerance

_ADVICE = "The matrix may be singular. If the solver aims no lower, give it an attribute rtol."


def judged(solver: Solver, function: Any, operator: Operator) -> Inverse:
    """Wrap the `function` that the solver's `factorize` returned."""
    name, context = type(solver).__name__, operator.context
    if not callable(function):
        raise DTypeError(f"{name}.factorize must return a function of b and transpose; got {type_name(function)}.")

    def substitute(b: Array, transpose: bool) -> Array:
        # Copies, as some libraries solve in place, or return one buffer every time.
        return context.copy(returned_like(f"{name}: the solver", context, function(context.copy(b), transpose), b))

    equations = Equations(operator)
    if (rtol := getattr(solver, "rtol", None)) is not None:
        check_tolerance(name, "rtol", rtol)
        return _Approximate(name, equations, rtol, substitute)
    condition = estimate_condition(equations, substitute)
    require_regular(name, equations, condition, "Or else the solver is wrong, or far from accurate: try LU().")
    return Refined(name, equations, substitute, condition, None, _ADVICE)


class _Approximate(Iterated):
    """Each call of the solver is one step."""

    def __init__(self, name: str, equations: Equations, rtol: float, substitute: Substitution) -> None:
        super().__init__(name, equations, Tolerance(rtol), MOST_SOLVES)
        self._substitute = substitute

    def _run(self, equations: Equations, rhs: Array, bounds: Array, limit: int, request: Request) -> Run:
        return Run(self._substitute(rhs, request.transpose), 1, False)

    def _diagnosis(self, run: Run, steps: int) -> tuple[str, str]:
        return "the solution is not accurate", _ADVICE
