"""`VendorKernels`: cuSPARSE for products with a dense operand, and the array library for the rest."""

from __future__ import annotations

import threading
from collections.abc import Callable

from sparsecore.toolkit import Array, Device

from ..pattern import Matrix, Pattern, Summand
from ..portable.kernels import Kernels, scaled
from .cusparse import Declined, Layout, Product
from .library import Library, contiguous
from .runs import Runs, reduce_runs, runs_of

_ALIGNMENT = 16
# Some releases of cuSPARSE return zeros past about a million columns, where their grid overflows.
_MOST_COLUMNS = 1 << 19
_PRODUCTS_KEPT = 8
# This handle names a different stream in each thread.
_PER_THREAD_STREAM = 2


class VendorKernels(Kernels):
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
        self.library.synchronize()

    def take_entries(self, values: Array, index: Array) -> Array:
        return self.xp.take(values, index, axis=values.ndim - 1)

    # Duplicates

    def cell_runs(self, pattern: Pattern) -> Runs:
        """Group the entries of a pattern that is not canonical by their cell."""
        return runs_of(self.xp, pattern.plan(self.merged).slots)

    def coalesce(self, matrix: Matrix) -> Matrix:
        pattern, values = matrix.pattern, self.widened(matrix.values)
        if pattern.plan(self.is_canonical):
            return Matrix(pattern, values)
        sums = reduce_runs(self.xp, values.mT if values.ndim == 2 else values, pattern.plan(self.cell_runs), "sum")
        return Matrix(pattern.plan(self.merged).pattern, sums.mT if values.ndim == 2 else sums)

    def _spread(self, matrix: Matrix, places: Callable[[Pattern], Array], size: int) -> Array:
        """Return zeros, with the sum of each cell at its place."""
        pattern, sums = self.coalesce(matrix)
        out = self.xp.zeros(size, dtype=sums.dtype, device=sums.device)
        out[places(pattern)] = sums
        return out

    def scatter_add(self, pattern: Pattern, values: Array) -> Array:
        cells = self._spread(Matrix(pattern, values), self.keys, pattern.shape[0] * pattern.shape[1])
        return self.xp.reshape(cells, pattern.shape)

    def _on_union(self, side: Summand, size: int) -> Array:
        slots = side.slots
        if not side.pattern.plan(self.is_canonical):
            runs = side.pattern.plan(self.cell_runs)
            slots = self.take_entries(slots, self.take_entries(runs.order, runs.ends))
        return self._spread(Matrix(side.pattern, scaled(self.widened(side.values), side.factor)), lambda _: slots, size)

    def add(self, output: Pattern, left: Summand, right: Summand) -> Array:
        return self._on_union(left, output.nnz) + self._on_union(right, output.nnz)

    # Sparse times dense

    def _sampled_matmul(self, pattern: Pattern, rhs_t: Array, lhs: Array) -> Array:
        return super()._sampled_matmul(pattern, self.widened(rhs_t), self.widened(lhs))

    def cusparse_products(self, pattern: Pattern) -> dict[object, Product | None]:
        return {}

    def _matmul(self, pattern: Pattern, rhs: Array, values: Array) -> Array:
        values, rhs = self.widened(values), self.widened(rhs)
        # cuSPARSE takes unsorted rows, but no duplicates.
        if self.canonical(pattern).nnz < pattern.nnz:
            pattern, values = self.coalesce(Matrix(pattern, values))
        # Zeros, as cuSPARSE does not promise to ignore what the result held.
        out = self.xp.zeros((pattern.shape[0], rhs.shape[1]), dtype=rhs.dtype, device=rhs.device)
        if pattern.nnz == 0:
            return out
        values, rhs = (contiguous(self.library, array, _ALIGNMENT) for array in (values, rhs))
        address = self.library.address
        operands = address(values), address(rhs), address(out)
        if (product := self._kept_product(pattern, rhs, operands)) is None:
            return super()._matmul(pattern, rhs, values)
        product.run(operands)
        return out

    def _kept_product(self, pattern: Pattern, rhs: Array, operands: tuple[int, int, int]) -> Product | None:
        kept, stream = pattern.plan(self.cusparse_products), self.library.stream()
        key = (rhs.dtype, rhs.shape[1], stream, stream == _PER_THREAD_STREAM and threading.get_ident())
        try:
            return kept[key]
        except KeyError:
            for oldest in list(kept)[: 1 - _PRODUCTS_KEPT]:
                kept.pop(oldest, None)
            return kept.setdefault(key, self.cusparse_product(pattern, rhs, operands))

    def cusparse_product(
        self, pattern: Pattern, rhs: Array, operands: tuple[int, int, int], algorithm: str | None = None
    ) -> Product | None:
        """Prepare a product on the current stream, or return None if cuSPARSE cannot do it."""
        xp, library = self.xp, self.library

        def allocate(size: int) -> tuple[Array, int]:
            workspace = xp.empty(size, dtype=xp.uint8, device=rhs.device)
            return workspace, library.address(workspace)

        if rhs.shape[1] > _MOST_COLUMNS:
            return None
        types = self.dtype_names[rhs.dtype], pattern.indices.dtype == xp.int64
        arrays = library.address(pattern.indptr), library.address(pattern.indices)
        layout = Layout(*pattern.shape, pattern.nnz, rhs.shape[1], *types, *arrays)
        try:
            return Product(library.runner().cusparse, layout, library.stream(), operands, allocate, algorithm)
        except Declined:
            return None
