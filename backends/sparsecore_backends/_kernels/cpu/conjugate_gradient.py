"""Conjugate gradients, with each step's vector work fused into three passes.

For a Hermitian matrix every coefficient is real, so the passes take a complex vector as a real one of twice the
length. They total fixed blocks, which keeps the sums the same at any thread count.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ..pattern import Pattern
from . import dense_products
from .base import CpuBase, optional_kernel
from .runtime import simd
from .runtime.launch import kernel
from .runtime.lowering import helper
from .runtime.parts import Buffer, even_share, unsigned

_LANES = 16
_BLOCK = 64 * _LANES


@helper
def _block_span(block: Any, length: int) -> tuple[Any, Any]:
    start = block * unsigned(_BLOCK)
    return start, min(start + unsigned(_BLOCK), unsigned(length))


@kernel(outputs=1)
def block_dots(part: int, parts: int, left: Buffer, right: Buffer, totals: Buffer) -> None:
    first, last = even_share(len(totals), part, parts)
    for block in range(first, last):
        start, stop = _block_span(block, len(left))
        sums = simd.zeros(left, _LANES)
        for at in range(start, stop, unsigned(_LANES)):
            sums = simd.multiply_add(simd.load_flat(left, at, _LANES), simd.load_flat(right, at, _LANES), sums)
        totals[block] = simd.total(sums)


@kernel(outputs=2)
def update_residual(
    part: int,
    parts: int,
    alpha: float,
    image: Buffer,
    weights: Buffer,
    stakes: Buffer,
    residual: Buffer,
    totals: Buffer,
) -> None:
    """Subtract `alpha * image`. The rows of `totals` get each block's `(stakes * r) ** 2` and `weights * r ** 2`."""
    first, last = even_share(totals.shape[1], part, parts)
    factor = simd.full(residual, -alpha, _LANES)
    for block in range(first, last):
        start, stop = _block_span(block, len(residual))
        squares = rho = simd.zeros(residual, _LANES)
        for at in range(start, stop, unsigned(_LANES)):
            r = simd.multiply_add(factor, simd.load_flat(image, at, _LANES), simd.load_flat(residual, at, _LANES))
            simd.store_flat(residual, at, r)
            judged = simd.multiply(simd.load_flat(stakes, at, _LANES), r)
            squares = simd.multiply_add(judged, judged, squares)
            rho = simd.multiply_add(simd.multiply(simd.load_flat(weights, at, _LANES), r), r, rho)
        totals[0, block] = simd.total(squares)
        totals[1, block] = simd.total(rho)


@kernel(outputs=2)
def advance(
    part: int, parts: int, alpha: float, beta: float, weights: Buffer, residual: Buffer, x: Buffer, way: Buffer
) -> None:
    """Move `x` along the direction `way`, and turn that."""
    first, last = even_share(len(x) // _LANES, part, parts)
    length, turn = simd.full(x, alpha, _LANES), simd.full(x, beta, _LANES)
    for at in range(first * unsigned(_LANES), last * unsigned(_LANES), unsigned(_LANES)):
        old = simd.load_flat(way, at, _LANES)
        simd.store_flat(x, at, simd.multiply_add(length, old, simd.load_flat(x, at, _LANES)))
        z = simd.multiply(simd.load_flat(weights, at, _LANES), simd.load_flat(residual, at, _LANES))
        simd.store_flat(way, at, simd.multiply_add(turn, old, z))


class _Iteration:
    """The vectors of one matrix, padded with zeros to whole lanes. They serve one column after another."""

    def __init__(self, kernels: CpuBase, pattern: Pattern, values: Buffer, weights: Buffer | None) -> None:
        self._team, self._values, self._rows = kernels.team, values, pattern.shape[0]
        self._multiply = dense_products.vector_kernel(kernels, pattern, values.dtype)
        self._parts = 2 if values.dtype.kind == "c" else 1
        self._length = -(-self._rows * self._parts // _LANES) * _LANES
        vectors = np.zeros((6, self._length), values.real.dtype)
        self._x, self._residual, self._way, self._image, self._weights, self._stakes = vectors
        self._set_factors(self._weights, np.ones(1) if weights is None else weights)
        self._totals = np.empty((2, -(-self._length // _BLOCK)))

    def _set_factors(self, vector: Buffer, factors: Buffer) -> None:
        vector[: self._rows * self._parts].reshape(self._rows, self._parts)[...] = factors[:, None]

    def _unpadded(self, vector: Buffer) -> Buffer:
        return vector.view(self._values.dtype)[: self._rows]

    def _dot(self, left: Buffer, right: Buffer) -> float:
        self._team.run(block_dots, self._length, left, right, self._totals[0])
        return float(self._totals[0].sum())

    def solve(self, rhs: Buffer, bounds: Buffer, limit: int, out: Buffer) -> tuple[int, bool]:
        """Return the number of steps, and whether the iteration broke down."""
        x, residual, way, image, weights = self._x, self._residual, self._way, self._image, self._weights
        run, work, operands = self._team.run, 2 * self._length, (self._unpadded(way), self._unpadded(image))
        x[:] = residual[:] = 0
        self._unpadded(residual)[:] = rhs
        self._set_factors(self._stakes, 1 / np.maximum(bounds, np.finfo(x.dtype).tiny))
        np.multiply(self._stakes, residual, out=way)
        square = self._dot(way, way)
        np.multiply(weights, residual, out=way)
        rho, ceiling = self._dot(residual, way), square / float(np.finfo(x.dtype).eps) ** 2
        steps, broke_down = 0, False
        while steps < limit and 1 < square < ceiling:
            steps += 1
            self._multiply(self._values, *operands)
            curvature = self._dot(way, image)
            if broke_down := not (curvature > 0 and rho > 0):
                break
            alpha, previous_rho = rho / curvature, rho
            run(update_residual, work, alpha, image, weights, self._stakes, residual, self._totals)
            square, rho = self._totals.sum(axis=1).tolist()
            run(advance, work, alpha, rho / previous_rho, weights, residual, x, way)
        out[:] = self._unpadded(x)
        return steps, broke_down


@optional_kernel
def conjugate_gradient(
    kernels: CpuBase, pattern: Pattern, values: Buffer, rhs: Buffer, weights: Buffer | None, bounds: Buffer, limit: int
) -> tuple[Buffer, int, bool]:
    iteration, x = _Iteration(kernels, pattern, kernels.prepare(values), weights), np.zeros(rhs.shape, rhs.dtype)
    most_steps, bounds = 0, np.atleast_2d(bounds)
    for column in range(rhs.shape[1]):
        steps, broke_down = iteration.solve(rhs[:, column], bounds[:, column], limit, x[:, column])
        most_steps = max(most_steps, steps)
        if broke_down:
            return x, most_steps, True
    return x, most_steps, False
