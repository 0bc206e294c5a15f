"""The bookkeeping of a Krylov iteration, so that each method is written once, as in a textbook.

A column stops when it has converged, has diverged or has broken down. Its coefficients are zero from then on.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from .._contract.aliases import Array
from .._primitives.products import matmul
from ._iteration import Run
from ._operator import Operator, dots, real_dots

_FEWEST_STEPS_PER_LOOK, _MOST_STEPS_PER_LOOK = 4, 32
# BLAS shares a longer product among its threads, which would change the bits, and spin against our own.
_LONGEST_BLAS_DOT = 8192


class AllColumns:
    """All columns together, on any device. Nothing depends on when the host looks at them, so it looks rarely."""

    def __init__(self, operator: Operator, rhs: Array, bounds: Array) -> None:
        self._context, self._xp, self._weights = operator.context, operator.xp, 1 / bounds
        self.multiply, self.zeros = operator, self._xp.zeros_like(rhs)
        self.dot, self.real_dot = partial(dots, self._context), partial(real_dots, self._context)
        squares = self._squares(rhs)
        self._running, self._ceilings = squares > 1, squares / operator.precision**2
        self._broken = self._xp.zeros_like(self._running)
        self._steps = self._xp.zeros_like(self._running, dtype=self._xp.int32)

    def _squares(self, residual: Array) -> Array:
        weighted = self._weights * residual
        return self.real_dot(weighted, weighted)

    def steps(self, limit: int) -> Iterator[None]:
        done = 0
        while done < limit and self._xp.any(self._running):
            stretch = min(max(_FEWEST_STEPS_PER_LOOK, done // 3), _MOST_STEPS_PER_LOOK, limit - done)
            for _ in range(stretch):
                self._steps = self._steps + self._xp.astype(self._running, self._xp.int32)
                yield
            done += stretch

    def require(self, holds: Array) -> None:
        """A column for which this does not hold has broken down."""
        self._broken = self._broken | (self._running & ~holds)
        self._running = self._running & holds

    def see(self, residual: Array) -> None:
        squares = self._squares(residual)
        self._running = self._running & (squares > 1) & (squares < self._ceilings)

    def ratio(self, top: Array, bottom: Array) -> Array:
        return self._xp.where(self._running, top / bottom, self._xp.zeros_like(top))

    def run(self, x: Array) -> Run:
        return Run(x, int(self._xp.max(self._steps)), bool(self._xp.any(self._broken)))


class OneColumn:
    """The same for one NumPy vector. Its coefficients are plain numbers, which cost a tenth of what arrays do."""

    def __init__(self, operator: Operator, rhs: Array, bounds: Array) -> None:
        pattern, values = operator
        product = operator.context.bound(matmul, (values, rhs[:, None], pattern, False), False)
        self.multiply = lambda x: product(values, x[:, None], pattern, False)[:, 0]
        self.zeros, self._weights = np.zeros_like(rhs), 1 / bounds
        is_complex = rhs.dtype.kind == "c"
        by_blas = np.vdot if is_complex else np.ndarray.dot
        self.dot: Any = by_blas if len(rhs) <= _LONGEST_BLAS_DOT else partial(dots, operator.context)
        self.real_dot = (lambda x, y: self.dot(x, y).real) if is_complex else self.dot
        square = self._square(rhs)
        self._running, self._ceiling = square > 1, square / operator.precision**2
        self._broken, self._steps = False, 0

    def _square(self, residual: Array) -> Any:
        weighted = self._weights * residual
        return self.real_dot(weighted, weighted)

    def steps(self, limit: int) -> Iterator[None]:
        while self._running and self._steps < limit:
            self._steps += 1
            yield

    def require(self, holds: Any) -> None:
        if self._running and not holds:
            self._running, self._broken = False, True

    def see(self, residual: Array) -> None:
        self._running = self._running and 1 < self._square(residual) < self._ceiling

    def ratio(self, top: Any, bottom: Any) -> Any:
        return top / bottom if self._running else 0

    def run(self, x: Array) -> Run:
        return Run(x, self._steps, self._broken)


Columns = AllColumns | OneColumn
