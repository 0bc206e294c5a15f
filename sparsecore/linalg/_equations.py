"""`Equations`: a matrix, and the units in which its rows and its columns are alike."""

from __future__ import annotations

from functools import cached_property

from .._contract.aliases import Array, DType
from .._csr import reordering
from .._pattern.plans import row_counts
from .._primitives.lines import scale_lines
from ._operator import Operator, in_range, power_of_two_near

# Enough for units that lie 1e60 apart. A matrix in sensible units takes one or two.
_MOST_SWEEPS = 100


class Equations:
    """What judging a solution needs to know of a matrix. Each vector is a column.

    Attributes
    ----------
    operator, magnitudes
        `A` and `abs(A)`.
    rows, columns
        Powers of two. In `rows * abs(A) * columns.T`, each row and each column sums to about 1.
    rounding
        The share of a row's terms that rounding `x`, and summing them, leaves in its residual.
    dtype
        That of the user's solutions. The operator's may be wider.
    """

    def __init__(self, operator: Operator, dtype: DType = None) -> None:
        self.context, self.xp = operator.context, operator.xp
        self.dtype = operator.values.dtype if dtype is None else dtype
        self.operator, self.magnitudes = operator, Operator(operator.pattern, self.xp.abs(operator.values))
        self.rows, self.columns = _equilibrated(self.magnitudes)
        self.root_of_rows = self.xp.sqrt(self.rows)
        lengths = self.xp.astype(operator.pattern.cached(row_counts), self.rows.dtype)
        self.rounding = operator.precision * (1 + lengths[:, None] / 8)

    @cached_property
    def transposed(self) -> Equations:
        return Equations(Operator(*reordering.transpose(*self.operator)), self.dtype)

    @property
    def is_single(self) -> bool:
        return self.context.names[self.dtype] in ("float32", "complex64")

    def with_rows_scaled(self) -> Operator:
        pattern, values = self.operator
        factors = self.xp.astype(self.rows[:, 0], values.dtype)
        return Operator(pattern, scale_lines.run(self.context, values, factors, pattern, 0))


def _equilibrated(magnitudes: Operator) -> tuple[Array, Array]:
    """Sinkhorn's sweeps. The rows go first, so that the units of the equations have no effect at all."""
    context, xp, pattern = magnitudes.context, magnitudes.xp, magnitudes.pattern
    ones = columns = xp.ones((pattern.shape[0], 1), dtype=magnitudes.values.dtype, device=pattern.device)

    def divisors(sums: Array) -> Array:
        return xp.where(sums == 0, ones, in_range(context, sums))

    for _ in range(_MOST_SWEEPS):
        rows = 1 / divisors(magnitudes(columns))
        sums = magnitudes(rows, transpose=True) * columns
        if xp.all((sums < 2) & ((sums > 0.5) | (sums == 0))):
            break
        columns = in_range(context, columns / divisors(sums))
    return power_of_two_near(context, rows), ones if columns is ones else power_of_two_near(context, columns)
