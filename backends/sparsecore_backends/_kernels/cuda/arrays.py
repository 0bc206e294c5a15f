"""`ArrayKernels`: every operation on a GPU, through the array library alone."""

from __future__ import annotations

from collections.abc import Callable

from sparsecore import UnsupportedError
from sparsecore.toolkit import Array, Device

from ..pattern import CsrPattern, Matrix, Summand
from ..portable.kernels import Kernels, scaled
from .library import Library
from .runs import Runs, reduce_runs, runs_of

NOT_WARMED_UP = (
    "This operation must prepare its matrix first, and a CUDA graph cannot capture that. "
    "Run the same work once before the capture, on a matrix that you keep, with at most eight kinds of product."
)


class ArrayKernels(Kernels):
    """Half precision is widened late. In `take_entries`, `transpose` and `coalesce`, values may be a batch."""

    chunk_elements = 1 << 24

    def __init__(
        self, library: Library, scatter_reduce: Callable[..., Array], total_memory: Callable[[Device], int]
    ) -> None:
        super().__init__(library.xp, scatter_reduce, total_memory)
        self.library = library

    def view(self, array: Array) -> Array:
        return self.library.plain(array)

    def prepare(self, array: Array) -> Array:
        return array

    def widened(self, array: Array) -> Array:
        return super().prepare(array)

    def settle(self) -> None:
        if self.library.is_capturing():
            raise UnsupportedError(NOT_WARMED_UP)
        self.library.synchronize()

    def take_entries(self, values: Array, index: Array) -> Array:
        return self.xp.take(values, index, axis=values.ndim - 1)

    # Duplicates

    def cell_runs(self, pattern: CsrPattern) -> Runs:
        """Group the entries of a pattern that is not canonical by their cell."""
        return runs_of(self.xp, pattern.plan(self.merged).slots)

    def coalesce(self, matrix: Matrix) -> Matrix:
        pattern, values = matrix.pattern, self.widened(matrix.values)
        if pattern.plan(self.is_canonical):
            return Matrix(pattern, values)
        sums = reduce_runs(self.xp, values.mT if values.ndim == 2 else values, pattern.plan(self.cell_runs), "sum")
        return Matrix(pattern.plan(self.merged).pattern, sums.mT if values.ndim == 2 else sums)

    def _spread(self, matrix: Matrix, places: Callable[[CsrPattern], Array], size: int) -> Array:
        """Return zeros, with the sum of each cell at its place."""
        pattern, sums = self.coalesce(matrix)
        out = self.xp.zeros(size, dtype=sums.dtype, device=sums.device)
        out[places(pattern)] = sums
        return out

    def scatter_add(self, pattern: CsrPattern, values: Array) -> Array:
        cells = self._spread(Matrix(pattern, values), self.keys, pattern.shape[0] * pattern.shape[1])
        return self.xp.reshape(cells, pattern.shape)

    def _on_union(self, side: Summand, size: int) -> Array:
        slots = side.slots
        if not side.pattern.plan(self.is_canonical):
            runs = side.pattern.plan(self.cell_runs)
            slots = self.take_entries(slots, self.take_entries(runs.order, runs.ends))
        return self._spread(Matrix(side.pattern, scaled(self.widened(side.values), side.factor)), lambda _: slots, size)

    def add(self, output: CsrPattern, left: Summand, right: Summand) -> Array:
        return self._on_union(left, output.nnz) + self._on_union(right, output.nnz)

    # Sparse times dense

    def _sampled_matmul(self, pattern: CsrPattern, rhs_t: Array, lhs: Array) -> Array:
        return super()._sampled_matmul(pattern, self.widened(rhs_t), self.widened(lhs))

    def _matmul(self, pattern: CsrPattern, rhs: Array, values: Array) -> Array:
        return super()._matmul(pattern, self.widened(rhs), self.widened(values))
