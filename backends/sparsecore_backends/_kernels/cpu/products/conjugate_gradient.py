"""Conjugate gradients, with each step's vector work fused into three passes.

For a Hermitian matrix every coefficient is real, so the passes take a complex vector as a real one of twice the
length. They total fixed blocks, which keeps the sums the same at any thread count.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ...pattern import CsrPattern
from ..base import CpuBase, optional_kernel
from ..runtime import simd
from ..runtime.launch import Kernel, kernel
from ..runtime.lowering import helper
from ..runtime.parts import Buffer, even_share, unsigned
from . import dense_products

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


@kernel(outputs=1)
def block_squares(part: int, parts: int, factors: Buffer, vector: Buffer, totals: Buffer) -> None:
    first, last = even_share(len(totals), part, parts)
    for block in range(first, last):
        start, stop = _block_span(block, len(vector))
        sums = simd.zeros(vector, _LANES)
        for at in range(start, stop, unsigned(_LANES)):
            scaled = simd.multiply(simd.load_flat(factors, at, _LANES), simd.load_flat(vector, at, _LANES))
            sums = simd.multiply_add(scaled, scaled, sums)
        totals[block] = simd.total(sums)


@kernel(outputs=3)
def update_residual(
    part: int, parts: int, alpha: float, weights: Buffer, image: Buffer, residual: Buffer, totals: Buffer
) -> None:
    """Subtract `alpha * image`. Leave the preconditioned residual in `image`, and each block's `rho` in `totals`."""
    first, last = even_share(len(totals), part, parts)
    factor = simd.full(residual, -alpha, _LANES)
    for block in range(first, last):
        start, stop = _block_span(block, len(residual))
        rho = simd.zeros(residual, _LANES)
        for at in range(start, stop, unsigned(_LANES)):
            r = simd.multiply_add(factor, simd.load_flat(image, at, _LANES), simd.load_flat(residual, at, _LANES))
            z = simd.multiply(simd.load_flat(weights, at, _LANES), r)
            simd.store_flat(residual, at, r)
            simd.store_flat(image, at, z)
            rho = simd.multiply_add(z, r, rho)
        totals[block] = simd.total(rho)


@kernel(outputs=2)
def advance(part: int, parts: int, alpha: float, beta: float, z: Buffer, x: Buffer, way: Buffer) -> None:
    """Move `x` along the direction `way`, and turn that towards `z`."""
    first, last = even_share(len(x) // _LANES, part, parts)
    length, turn = simd.full(x, alpha, _LANES), simd.full(x, beta, _LANES)
    for at in range(first * unsigned(_LANES), last * unsigned(_LANES), unsigned(_LANES)):
        old = simd.load_flat(way, at, _LANES)
        simd.store_flat(x, at, simd.multiply_add(length, old, simd.load_flat(x, at, _LANES)))
        simd.store_flat(way, at, simd.multiply_add(turn, old, simd.load_flat(z, at, _LANES)))


class _Iteration:
    """The vectors of one matrix, padded with zeros to whole lanes. They serve one column after another."""

    def __init__(self, kernels: CpuBase, pattern: CsrPattern, values: Buffer, weights: Buffer | None) -> None:
        self._team, self._values, self._rows = kernels.team, values, pattern.shape[0]
        self._multiply = dense_products.vector_kernel(kernels, pattern, values.dtype)
        self._parts = 2 if values.dtype.kind == "c" else 1
        self._length = -(-self._rows * self._parts // _LANES) * _LANES
        vectors = np.zeros((6, self._length), values.real.dtype)
        self._x, self._residual, self._way, self._image, self._weights, self._stakes = vectors
        self._set_factors(self._weights, np.ones(1) if weights is None else weights)
        self._totals = np.empty(-(-self._length // _BLOCK))

    def _set_factors(self, vector: Buffer, factors: Buffer) -> None:
        for part in range(self._parts):
            vector[part : self._rows * self._parts : self._parts] = factors

    def _unpadded(self, vector: Buffer) -> Buffer:
        return vector.view(self._values.dtype)[: self._rows]

    def _total(self, blocks: Kernel, *arguments: Any) -> float:
        self._team.run(blocks, 2 * self._length, *arguments, self._totals)
        return float(self._totals.sum())

    def solve(self, rhs: Buffer, bounds: Buffer, limit: int, out: Buffer) -> tuple[int, bool]:
        """Return the number of steps, and whether the iteration broke down."""
        x, residual, way, image, weights = self._x, self._residual, self._way, self._image, self._weights
        operands, kind = (self._unpadded(way), self._unpadded(image)), np.finfo(x.dtype)
        x[:] = residual[:] = 0
        self._unpadded(residual)[:] = rhs
        self._set_factors(self._stakes, 1 / np.maximum(bounds, kind.tiny))
        np.multiply(weights, residual, out=way)
        rho = self._total(block_dots, residual, way)
        # While `rho` is above the floor, the residual cannot be within its bounds, and no pass is needed to tell.
        floor = float(np.max(np.abs(weights[: len(rhs) * self._parts : self._parts]) * bounds * bounds, initial=0))
        steps, broke_down, ceiling = 0, False, abs(rho) / float(kind.eps) ** 2
        while steps < limit and rho <= ceiling:
            if rho <= floor and self._total(block_squares, self._stakes, residual) <= 1:
                break
            steps += 1
            self._multiply(self._values, *operands)
            curvature = self._total(block_dots, way, image)
            if broke_down := not (curvature > 0 and rho > 0):
                break
            alpha, previous_rho = rho / curvature, rho
            rho = self._total(update_residual, alpha, weights, image, residual)
            self._team.run(advance, 2 * self._length, alpha, rho / previous_rho, image, x, way)
        out[:] = self._unpadded(x)
        return steps, broke_down


@optional_kernel
def conjugate_gradient(
    kernels: CpuBase,
    pattern: CsrPattern,
    values: Buffer,
    rhs: Buffer,
    weights: Buffer | None,
    bounds: Buffer,
    limit: int,
) -> tuple[Buffer, int, bool]:
    iteration, x = _Iteration(kernels, pattern, kernels.prepare(values), weights), np.zeros(rhs.shape, rhs.dtype)
    most_steps, bounds = 0, np.atleast_2d(bounds)
    for column in range(rhs.shape[1]):
        steps, broke_down = iteration.solve(rhs[:, column], bounds[:, column], limit, x[:, column])
        most_steps = max(most_steps, steps)
        if broke_down:
            return x, most_steps, True
    return x, most_steps, False
