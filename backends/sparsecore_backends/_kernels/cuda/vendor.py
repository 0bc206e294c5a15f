"""`VendorKernels`: cuSPARSE for products with dense operands, and the array library for the rest."""

from __future__ import annotations

import threading

from sparsecore import UnsupportedError
from sparsecore.toolkit import Array

from ..pattern import CsrPattern, Matrix
from .arrays import NOT_WARMED_UP, ArrayKernels
from .cusparse import Declined, Layout, Operands, Product, repeatable_algorithm
from .library import contiguous

_ALIGNMENT = 16
_PRODUCTS_KEPT = 8
# This handle names a different stream in each thread.
_PER_THREAD_STREAM = 2


def _is_captured(plan: object) -> bool:
    """Tell whether a CUDA graph has captured a product of a pattern, or of a plan of it such as its transpose."""
    if isinstance(plan, CsrPattern):
        return bool(plan.cache.get(VendorKernels.captured_products.__name__)) or _is_captured(
            tuple(plan.cache.values())
        )
    return isinstance(plan, tuple) and any(map(_is_captured, plan))


class VendorKernels(ArrayKernels):
    """cuSPARSE takes unsorted rows, but no duplicates. It does not promise to ignore what a result held."""

    def _matmul(self, pattern: CsrPattern, rhs: Array, values: Array) -> Array:
        values, rhs = self.widened(values), self.widened(rhs)
        if self._has_duplicates(pattern):
            pattern, values = self.coalesce(Matrix(pattern, values))
        out = self.xp.zeros((pattern.shape[0], rhs.shape[1]), dtype=rhs.dtype, device=rhs.device)
        if self._run(pattern, self.layout(pattern, rhs, is_sampled=False), (values, rhs, out)):
            return out
        return super()._matmul(pattern, rhs, values)

    def _sampled_matmul(self, pattern: CsrPattern, rhs_t: Array, lhs: Array) -> Array:
        lhs, rhs_t = self.widened(lhs), self.widened(rhs_t)
        cells, slots = pattern.plan(self.merged) if self._has_duplicates(pattern) else (pattern, None)
        out = self.xp.zeros(cells.nnz, dtype=lhs.dtype, device=lhs.device)
        if self._run(cells, self.layout(cells, lhs, is_sampled=True), (out, lhs, rhs_t)):
            return out if slots is None else self.take_entries(out, slots)
        return super()._sampled_matmul(pattern, rhs_t, lhs)

    def _has_duplicates(self, pattern: CsrPattern) -> bool:
        return self.canonical(pattern).nnz < pattern.nnz

    def layout(self, pattern: CsrPattern, dense: Array, is_sampled: bool) -> Layout:
        types = self.dtype_names[dense.dtype], pattern.indices.dtype == self.xp.int64
        return Layout(*pattern.shape, pattern.nnz, dense.shape[1], *types, is_sampled)

    def _run(self, pattern: CsrPattern, layout: Layout, arrays: tuple[Array, Array, Array]) -> bool:
        """Fill the result, which is a new array of zeros. Return False if cuSPARSE cannot."""
        if pattern.nnz == 0:
            return True
        library = self.library
        packed = [contiguous(library, array, _ALIGNMENT) for array in arrays]
        values, first, second = map(library.address, packed)
        operands = values, first, second
        product = self._captured(pattern, layout) if library.is_capturing() else self._kept(pattern, layout, operands)
        if product is not None:
            product.run(operands, library.stream())
        return product is not None

    # Prepared products

    def release(self, pattern: CsrPattern) -> None:
        # A graph would go on reading the freed memory, and nothing tells when the last graph is gone.
        if not _is_captured(pattern):
            super().release(pattern)

    def recent_products(self, pattern: CsrPattern) -> dict[tuple[Layout, int, int], Product | None]:
        """A plan: the latest products, by their layout, stream and thread."""
        return {}

    def captured_products(self, pattern: CsrPattern) -> dict[Layout, Product | None]:
        """A plan: the products whose workspaces a CUDA graph points to. They last as long as the pattern."""
        return {}

    def _kept(self, pattern: CsrPattern, layout: Layout, operands: Operands) -> Product | None:
        kept, stream = pattern.plan(self.recent_products), self.library.stream()
        key = (layout, stream, threading.get_ident() if stream == _PER_THREAD_STREAM else 0)
        try:
            return kept[key]
        except KeyError:
            # No plan can be made during a capture.
            pattern.plan(self.captured_products)
            for oldest in list(kept)[: 1 - _PRODUCTS_KEPT]:
                kept.pop(oldest, None)
            return kept.setdefault(key, self.cusparse_product(pattern, layout, operands))

    def _captured(self, pattern: CsrPattern, layout: Layout) -> Product | None:
        """Hand a product over to graphs, so that it is neither evicted nor run beside them."""
        kept, captured = pattern.plan(self.recent_products), pattern.plan(self.captured_products)
        if layout not in captured:
            key = next((key for key in list(kept) if key[0] == layout), None)
            if key is None:
                raise UnsupportedError(NOT_WARMED_UP)
            captured[layout] = kept.pop(key)
        return captured[layout]

    def cusparse_product(
        self, pattern: CsrPattern, layout: Layout, operands: Operands, algorithm: str | None = None
    ) -> Product | None:
        """Prepare a product on the current stream, or return None if cuSPARSE cannot do it."""
        xp, library, cusparse = self.xp, self.library, self.library.runner().cusparse

        def allocate(size: int) -> tuple[Array, int]:
            workspace = xp.empty(size, dtype=xp.uint8, device=pattern.indices.device)
            return workspace, library.address(workspace)

        if (algorithm := algorithm or repeatable_algorithm(cusparse.version, layout)) is None:
            return None
        rows = pattern.plan(self.entry_rows) if algorithm.startswith("COO") else pattern.indptr
        index_arrays = library.address(rows), library.address(pattern.indices)
        try:
            return Product(cusparse, layout, algorithm, index_arrays, operands, library.stream(), allocate)
        except Declined:
            return None
