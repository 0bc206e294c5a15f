"""Gradients: by a backend's autodiff, and on the reference by central differences."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

import sparsecore as sc
from sparsecore._typing import Array

from ._inputs import Target

_STEP = 2.0**-16


def gradients(target: Target, function: Callable[..., Any], *primals: Array) -> tuple[Array, ...]:
    """Return the gradients of a fixed, uneven weighting of the function's result."""
    xp = target.ops.xp

    def flat(*arguments: Array) -> Array:
        result = function(*arguments)
        return xp.reshape(result.values if isinstance(result, sc.CsrTensor) else result, (-1,))

    result = flat(*primals)
    is_complex = xp.isdtype(result.dtype, "complex floating")
    weights = np.resize([1, -2 + 1j, 0.5, 3 - 0.5j, -1j] if is_complex else [1, -2, 0.5, 3, -1], result.shape[0])
    if not target.oracle:
        differentiable: Any = target.ops
        return tuple(differentiable.vjp(flat, primals, xp.astype(target.place(weights), result.dtype)))

    def slope(position: int, index: tuple[int, ...], direction: complex) -> float:
        def loss(step: complex) -> float:
            moved = primals[position].copy()
            moved[index] += step
            return float(np.vdot(weights, flat(*primals[:position], moved, *primals[position + 1 :])).real)

        return (loss(_STEP * direction) - loss(-_STEP * direction)) / (2 * _STEP)

    found = tuple(np.zeros_like(primal) for primal in primals)
    for position, gradient in enumerate(found):
        for index in np.ndindex(gradient.shape):
            gradient[index] = sum(
                unit * slope(position, index, unit) for unit in ((1, 1j) if gradient.dtype.kind == "c" else (1,))
            )
    return found
