"""`Definite`: a positive definite matrix as `L @ D @ L.H`, which its LU factors are if they pivot on the diagonal."""

from __future__ import annotations

from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from .._contract.errors import SolveError
from .._csr.tensor import assemble
from .._dispatch.context import context_of
from .._dispatch.registry import compiled, get_backend
from .._pattern.remap import grouped
from ._acceptance import IF_SINGULAR
from ._direct import SYMMETRIC, on_host
from ._host_factors import HostFactors, stable_factors
from ._operator import Operator
from ._refinement import require_regular
from ._superlu import ZeroPivotError
from ._symmetry import require_hermitian

# A negative pivot that is a smaller share of its diagonal element is taken for the rounding of a zero.
_CLEARLY_NEGATIVE = 1e-4


class Definite:
    """The factors of a matrix without duplicates. Those of `LU(symmetric=True)` serve, if there are any yet."""

    def __init__(self, op: str, name: str, operator: Operator, factors: HostFactors | None = None) -> None:
        self._op, self._name = op, name
        require_hermitian(op, name, operator)
        matrix = on_host(op, assemble(operator))
        diagonal = matrix.diagonal().real
        if (diagonal <= 0).any():
            at = (diagonal <= 0).argmax()
            self._refuse(f"{name}[{at}, {at}] is {diagonal[at]:.3g}")
        try:
            self.factors = factors or stable_factors(op, matrix, [SYMMETRIC])
        except ZeroPivotError:
            self._refuse(f"it is singular. {IF_SINGULAR[:-1]}")
        equations, lu = self.factors.equations, self.factors.superlu
        row_places, self._places = lu.places()
        # SuperLU leaves the diagonal only where that has become zero.
        if (row_places != self._places).any():
            self._refuse("it has an eigenvalue that is negative or zero")
        self._row_scales, column_scales, diagonal = map(self._ordered, (equations.rows, equations.columns, diagonal))
        self._pivots = lu.triangles()[1].diagonal().real / self._row_scales / column_scales
        if (self._pivots < -_CLEARLY_NEGATIVE * diagonal).any():
            self._refuse("it has a negative eigenvalue")
        require_regular(op, equations, self.factors.condition, f"So {name} is not positive definite. {IF_SINGULAR}")
        if not (self._pivots > 0).all():
            self._refuse("it has a small negative eigenvalue")

    def _refuse(self, reason: str) -> NoReturn:
        raise SolveError(f"{self._op}: {self._name} is not positive definite, as {reason}.") from None

    def _ordered(self, by_row: NDArray[Any]) -> NDArray[Any]:
        """Return one number for each row, in the order of elimination."""
        ordered = np.empty(len(by_row))
        ordered[self._places] = by_row.ravel()
        return ordered

    def logdet(self) -> float:
        return float(np.log(self._pivots).sum())

    def inverse_at(self, rows: NDArray[Any], columns: NDArray[Any]) -> NDArray[Any]:
        """Return these elements of the inverse. They must include each cell that the matrix stores."""
        context, lower = context_of(compiled(get_backend("numpy"))), self.factors.superlu.triangles()[0]
        rows, columns = self._places[rows], self._places[columns]
        wanted = grouped(context, np.maximum(rows, columns), np.minimum(rows, columns), lower.shape)
        # Undo the scaling of the rows.
        values = lower.data * np.repeat(self._row_scales, np.diff(lower.indptr)) / self._row_scales[lower.indices]
        arguments = wanted.pattern.handle, values, lower.indptr, lower.indices, self._pivots
        found = np.empty(len(rows), values.dtype)
        found[wanted.sources] = context.capabilities.bound("csr_inverse_from_factors", *arguments)(*arguments)
        return np.conjugate(found, out=found, where=rows < columns)
