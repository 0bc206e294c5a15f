"""`HostKernels`: what the kernels on NumPy arrays share. They choose their products once for each form of operand."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from sparsecore.toolkit import Array, host_memory

from ..pattern import CsrPattern, Product
from .kernels import Kernels
from .numpy_scatter import scatter_reduce


class HostKernels(Kernels):
    def __init__(self) -> None:
        super().__init__(np, scatter_reduce, lambda device: host_memory())

    # The border

    view: Any = staticmethod(np.asarray)

    def exit(self, dtype: Any) -> Callable[[Array], Array]:
        return np.asarray

    def viewer(self, array: Array) -> Callable[[Array], Array] | None:
        return self.view if type(array) is np.ndarray else None

    # What a subclass gives

    def product(self, pattern: CsrPattern, dtype: np.dtype[Any], width: int) -> Product:
        """Return the function of prepared values and a matrix of `width` columns, in any layout."""
        raise NotImplementedError

    def transposed_vector_product(self, pattern: CsrPattern, values: Array, y: Array) -> Array:
        raise NotImplementedError

    def transposed_product(self, pattern: CsrPattern, dtype: np.dtype[Any], width: int) -> Product | None:
        """Like `product`, for the transpose. None has the pattern transposed, and the values gathered on each call."""
        return None

    def sampler(self, pattern: CsrPattern, dtype: np.dtype[Any], width: int) -> Product | None:
        """Return the function of `lhs` and `rhs.T`, which have `width` columns, or None for the portable kernel."""
        return None

    # Sparse times dense

    def _product(self, pattern: CsrPattern, dtype: np.dtype[Any], width: int, transpose: bool) -> Product:
        if width == 0:
            rows = pattern.shape[1 if transpose else 0]
            return lambda values, rhs: np.zeros((rows, 0), dtype)
        if transpose and (direct := self.transposed_product(pattern, dtype, width)):
            return direct
        if transpose:
            flipped, order = pattern.plan(self.transposed)
            by_rows, take = self._product(flipped, dtype, width, False), self.take_entries
            return lambda values, rhs: by_rows(take(values, order), rhs)
        if (compacted := pattern.plan(self.compacted)) is None:
            return self.product(pattern, dtype, width)
        used, narrow = compacted[0], self.product(compacted[1], dtype, width)
        return lambda values, rhs: narrow(values, rhs[used])

    def matmul(self, pattern: CsrPattern, values: Array, rhs: Array, transpose: bool) -> Array:
        if transpose and rhs.shape[1] == 1:
            return self.transposed_vector_product(pattern, self.prepare(values), self.prepare(rhs[:, 0]))[:, None]
        return self._product(pattern, values.dtype, rhs.shape[1], transpose)(values, rhs)

    def bind_matmul(self, pattern: CsrPattern, values: Array, rhs: Array, transpose: bool) -> Any:
        if transpose and rhs.shape[1] == 1:
            # That kernel needs the pattern itself.
            return None
        enter, view, leave = self.viewer(values), self.viewer(rhs) or self.view, self.exit(rhs.dtype)
        viewed = (enter or self.view)(values)
        prepared = self.for_products(viewed)
        product = self._product(pattern, prepared.dtype, rhs.shape[1], transpose)
        if enter is None or prepared is not viewed:
            enter = self._enter_values
        # Plain NumPy arrays have no border to cross.
        if enter is view is leave is np.asarray and type(rhs) is np.ndarray:
            return lambda pattern, values, rhs, transpose: product(values, rhs)
        return lambda pattern, values, rhs, transpose: leave(product(enter(values), view(rhs)))

    def _enter_values(self, values: Array) -> Array:
        return self.for_products(self.view(values))

    def bind_sampled_matmul(self, pattern: CsrPattern, lhs: Array, rhs: Array) -> Any:
        view_left, view_right = self.viewer(lhs) or self.view, self.viewer(rhs) or self.view
        if lhs.shape[1] == 0 or pattern.plan(self.compacted) is not None:
            return None
        if (sample := self.sampler(pattern, self.readable(view_left(lhs)[:0]).dtype, lhs.shape[1])) is None:
            return None
        leave = self.exit(lhs.dtype)
        return lambda pattern, lhs, rhs: leave(sample(view_left(lhs), view_right(rhs).T))

    def _sampled_matmul(self, pattern: CsrPattern, rhs_t: Array, lhs: Array) -> Array:
        if (sample := self.sampler(pattern, lhs.dtype, lhs.shape[1])) is not None:
            return sample(lhs, rhs_t)
        with np.errstate(all="ignore"):
            return super()._sampled_matmul(pattern, rhs_t, lhs)
