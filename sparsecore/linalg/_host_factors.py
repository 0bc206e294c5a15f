"""SuperLU's factors of a scaled matrix, always in double precision.

In single precision they would take up to a third less time, and lose all their digits on a fine mesh. The residuals
are found by SciPy too, so that a direct solve never waits for a kernel to compile.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._contract.aliases import Array
from .._dispatch.context import context_of
from .._pattern.pattern import from_indices
from ._equations import Equations
from ._operator import Operator
from ._refinement import Condition, Substitution, estimate_condition
from ._superlu import SuperLU, ZeroPivotError

# A backward error that one step of refinement removes.
_STABLE = 1e-11


class Pivoting(NamedTuple):
    options: dict[str, Any]
    """Those of `splu`."""
    is_scaled: bool = True


class HostFactors(NamedTuple):
    equations: Equations
    substitute: Substitution
    condition: Condition
    superlu: SuperLU


def stable_factors(name: str, matrix: Any, choices: Sequence[Pivoting]) -> HostFactors:
    """Factorise a CSR matrix in the first way that is stable, or else in the most stable."""
    pattern = from_indices(context_of("scipy"), matrix.indptr, matrix.indices, matrix.shape)
    values = matrix.data.astype(np.promote_types(matrix.dtype, np.float64), copy=False)
    equations, best = Equations(Operator(pattern, values), matrix.dtype), None
    for pivoting in choices:
        try:
            superlu, substitute = _factorize(name, matrix, equations, pivoting)
        except ZeroPivotError:
            # With its columns alike, the matrix had good pivots if it has any.
            if np.ptp(equations.columns) == 0:
                break
            continue
        found = HostFactors(equations, substitute, estimate_condition(equations, substitute), superlu)
        if best is None or found.condition.backward_error < best.condition.backward_error:
            best = found
        if best.condition.backward_error <= _STABLE:
            break
    if best is None:
        raise ZeroPivotError
    return best


def _factorize(name: str, matrix: Any, equations: Equations, pivoting: Pivoting) -> tuple[SuperLU, Substitution]:
    rows, columns, values = 1.0, 1.0, equations.operator.values
    if pivoting.is_scaled:
        rows, columns = equations.rows, equations.columns
        values = equations.with_rows_scaled().values * equations.columns[matrix.indices, 0]
    by_columns = type(matrix)((values, matrix.indices, matrix.indptr), matrix.shape).tocsc()
    by_columns.eliminate_zeros()
    factors = SuperLU(name, by_columns, pivoting.options)

    def substitute(b: Array, transpose: bool) -> Array:
        before, after = (columns, rows) if transpose else (rows, columns)
        return after * factors.solve(before * b, transpose)

    return factors, substitute
