"""`Attempt`: a solution in the making, and the measures of how good it is."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

from .._contract.aliases import Array, DType
from .._contract.dtypes import DTYPES
from .._contract.errors import SolveError
from .._dispatch.context import Context
from ._equations import Equations
from ._operator import by_columns, by_rows, in_range, largest, norms, power_of_two_near

_DOUBLE_RTOL, _SINGLE_RTOL = 1e-8, 1e-5
# In ulps of a row's terms: what a factorisation may add to the residual. Stable factors add about ten.
_GROWTH = 64


class Tolerance(NamedTuple):
    """An `rtol` that is given is a promise. The default one gives way to rounding."""

    rtol: float | None = None
    atol: float = 0


class Attempt:
    """Each measure has one element for each column of `b`.

    Attributes
    ----------
    rhs, x, residual
        All divided by `scales`, which puts `rhs` and `x` equally far from the ends of the dtype's range.
    """

    def __init__(self, equations: Equations, b: Array, tolerance: Tolerance) -> None:
        self.equations, self.tolerance = equations, tolerance
        self._context, self._xp = equations.context, equations.xp
        b = by_columns(b)
        self.scales = power_of_two_near(self._context, largest(self._context, b * equations.root_of_rows))
        self.rhs = self.residual = b / self.scales
        self.x: Array = None

    def start_from(self, x0: Array) -> None:
        """A guess whose rounding alone would drown `b`, as any does for a column of zeros, is left out."""
        self.move_to(by_columns(x0) / self.scales)
        is_useful = self.rounding_share() < 1
        if not self._xp.all(is_useful):
            self.move_to(self._xp.where(is_useful, self.x, self._xp.zeros_like(self.x)))

    def correct(self, correction: Array, columns: Array | None) -> None:
        """Add to the marked columns, or to all."""
        x = correction if self.x is None else self.x + correction
        self.move_to(x if columns is None else self._xp.where(columns, x, self.x))

    def move_to(self, x: Array) -> None:
        self.x, self.residual = x, self.rhs - self.equations.operator(x)
        self._terms = self.equations.magnitudes(self._xp.abs(x)) + self._xp.abs(self.rhs)

    # Row by row. No choice of units changes these.

    def beyond_rounding(self) -> Array:
        """Return how many times the worst row's residual is what rounding explains."""
        xp, equations = self._xp, self.equations
        allowed = (equations.rounding + _GROWTH * equations.operator.precision) * self._terms
        allowed += DTYPES[self._context.names[allowed.dtype]].tiny
        return xp.max(xp.abs(self.residual) / allowed, axis=0)

    def _excess(self) -> Array:
        """Return what rounding does not explain of each row's residual."""
        excess = self._xp.abs(self.residual) - self.equations.rounding * self._terms
        return self._xp.maximum(excess, self._xp.zeros_like(excess))

    def noise(self, seed: int) -> Array:
        """Return a sample of what rounding the numbers in `A` and `b` does to the residual."""
        operator = self.equations.operator
        return operator.random_column(seed) * (operator.precision / 2 * self._terms)

    # As a share of b

    @cached_property
    def _plain_size(self) -> Array:
        return in_range(self._context, norms(self._context, self.rhs))

    @cached_property
    def _scaled_size(self) -> Array:
        return in_range(self._context, norms(self._context, self.equations.rows * self.rhs))

    @cached_property
    def weights(self) -> Array:
        """Each row counts as it was given or as it is scaled, whichever is more, so that none can hide another.

        A heavy row is scaled no further than a typical one. It may tie two unknowns together by a penalty, and
        hold the balance of their forces in its last digits.
        """
        xp, rows = self._xp, self.equations.rows
        scales = xp.maximum(rows, xp.exp(xp.sum(xp.log(rows), axis=0) / rows.shape[0]))
        return in_range(self._context, xp.maximum(scales / self._scaled_size, 1 / self._plain_size))

    def size_of(self, residual: Array) -> Array:
        return norms(self._context, self.weights * residual)

    @cached_property
    def allowed(self) -> Array:
        """The `size_of` a residual that the tolerance allows."""
        rtol, atol = self.tolerance
        if rtol is None:
            rtol = _SINGLE_RTOL if self.equations.is_single else _DOUBLE_RTOL
        share = float(atol) / self.scales / self._plain_size
        return in_range(self._context, self._xp.maximum(share, self._xp.full_like(share, float(rtol))))

    def is_rounding_in_norm(self) -> Array:
        return self.size_of(self._excess()) <= _GROWTH * self.equations.operator.precision

    def beyond_tolerance(self, allows_rounding: bool) -> Array:
        """Return how many times the residual is what the tolerance allows."""
        size = self.size_of(self._excess()) if allows_rounding else self.size_of(self.residual)
        if self.tolerance.rtol is not None:
            size = self._xp.maximum(size, self.plain_residual())
        return size / self.allowed

    def size_of_rounding(self) -> Array:
        return self.equations.operator.precision * self.size_of(self._terms)

    def plain_residual(self) -> Array:
        """Return `norm(b - A @ x) / norm(b)`, for the `x` that the user would get."""
        xp, equations, residual = self._xp, self.equations, self.residual
        if self.x.dtype != equations.dtype:
            residual = self.rhs - equations.operator(xp.astype(xp.astype(self.x, equations.dtype), self.x.dtype))
        return norms(self._context, residual) / self._plain_size

    def rounding_share(self) -> Array:
        """Return the share of `b` that rounding `x` blurs. It grows with the condition of the matrix."""
        scaled = norms(self._context, self.equations.rows * self._terms)
        return self.equations.operator.precision * scaled / self._scaled_size

    def backward_error(self) -> Array:
        """Return the residual beyond rounding as a share of its terms, with the rows scaled alike."""
        context, rows = self._context, self.equations.rows
        return norms(context, rows * self._excess()) / in_range(context, norms(context, rows * self._terms))

    def change_by(self, correction: Array) -> Array:
        """Return a correction's size as a share of the solution's."""
        context, columns = self._context, self.equations.columns
        return largest(context, correction / columns) / in_range(context, largest(context, self.x / columns))

    def solution(self, b: Array, is_derivative: bool) -> Array:
        dtype = self.equations.dtype
        if not is_derivative:
            require_in_range(self._context, largest(self._context, self.x), self.scales, dtype, b)
        return by_rows(self._xp.astype(self.x * self.scales, dtype, copy=False))


def require_in_range(context: Context, sizes: Array, scales: Array, dtype: DType, b: Array) -> None:
    """Raise unless `dtype` can hold solutions for `b` whose largest elements are `sizes * scales`."""
    xp = context.xp
    held = xp.abs(xp.astype(sizes * scales, dtype))
    if not xp.all(xp.isfinite(held)):
        raise SolveError(f"solve: the solution is too large for {dtype}. Scale b down, or use a wider dtype.")
    is_subnormal = (held < DTYPES[context.names[dtype]].tiny) & (sizes > 0)
    if xp.any(is_subnormal) and xp.any(is_subnormal & (held < largest(context, b))):
        raise SolveError(f"solve: the solution is too small for {dtype}. Scale b up, or use a wider dtype.")
