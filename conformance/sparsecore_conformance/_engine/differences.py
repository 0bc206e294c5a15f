"""Gradients: by a backend's autodiff, and on the reference by central differences."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

import sparsecore as sc
from sparsecore.toolkit import Array

from .target import Target

_STEP = 2.0**-16
_REAL_WEIGHTS = np.array([1, -2, 0.5, 3, -1])
_COMPLEX_WEIGHTS = np.array([1, -2 + 1j, 0.5, 3 - 0.5j, -1j])


def gradients(target: Target, function: Callable[..., Any], *primals: Array) -> tuple[Array, ...]:
    """Return the gradients of a fixed, uneven weighting of the function's result."""
    xp = target.ops.xp

    def flat(*arguments: Array) -> Array:
        result = function(*arguments)
        if isinstance(result, sc.CsrTensor):
            result = result.values
        return xp.reshape(result, (-1,))

    result = flat(*primals)
    is_complex = xp.isdtype(result.dtype, "complex floating")
    weights = np.resize(_COMPLEX_WEIGHTS if is_complex else _REAL_WEIGHTS, result.shape[0])

    def loss(*arguments: Array) -> float:
        return float(np.vdot(weights, flat(*arguments)).real)

    if target.oracle:
        return tuple(_central_differences(loss, primals, position) for position in range(len(primals)))
    differentiable: Any = target.ops
    cotangent = xp.astype(target.place(weights), result.dtype)
    return tuple(differentiable.vjp(flat, primals, cotangent))


def _central_differences(loss: Callable[..., float], primals: tuple[NDArray[Any], ...], position: int) -> NDArray[Any]:
    """Return the gradient of `loss` with respect to its argument at `position`."""

    def loss_after(index: tuple[int, ...], step: complex) -> float:
        moved = list(primals)
        moved[position] = primals[position].copy()
        moved[position][index] += step
        return loss(*moved)

    gradient = np.zeros_like(primals[position])
    directions = (1, 1j) if gradient.dtype.kind == "c" else (1,)
    for index in np.ndindex(gradient.shape):
        for direction in directions:
            rise = loss_after(index, _STEP * direction) - loss_after(index, -_STEP * direction)
            gradient[index] += direction * (rise / (2 * _STEP))
    return gradient
