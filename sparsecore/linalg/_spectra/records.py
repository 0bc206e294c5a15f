"""The primitives of `eigsh` and `truncated_svd`. Each result is one array: a row of values, above their vectors.

A value `u.H @ A @ v` changes by `u.H @ dA @ v`, so its gradient is `u @ v.H` at the entries of `A`.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..._contract.aliases import Array
from ..._contract.primitive import Derivative, Primitive
from ..._dispatch.context import Context
from ..._pattern.pattern import Pattern
from ..._primitives.casts import conjugate
from ..._primitives.missing import OF_VECTORS, missing
from ..._primitives.products import matmul, sampled_matmul
from .._operator import Operator
from .eigen import eigenpairs
from .precision import accurately
from .singular import singular_triplets

WHICH = ("LM", "SM", "LA", "SA", "BE")

_Sides = Callable[..., tuple[Array, Array, Pattern]]
"""From the context, the result and the further arguments: `u` and `v` for each value, and the operand's pattern."""


def _derivative(*operands: _Sides) -> Derivative:
    def gradient(sides: _Sides) -> Callable[..., Array]:
        def rule(context: Context, grad: Array, result: Array, *rest: Any) -> Array:
            left, right, pattern = sides(context, result, *rest)
            of_values = context.call(sampled_matmul, left * grad[..., :1, :], conjugate(context, right).mT, pattern)
            of_vectors = context.xp.reshape(grad[..., 1:, :], (*grad.shape[:-2], -1))
            return of_values + context.call(missing, of_vectors, pattern.nnz, OF_VECTORS)

        return rule

    def tangent(sides: _Sides) -> Callable[..., Array]:
        def rule(context: Context, change: Array, result: Array, *rest: Any) -> Array:
            xp, (rows, count) = context.xp, result.shape[-2:]
            left, right, pattern = sides(context, result, *rest)
            images = context.call(matmul, change, right, pattern, False)
            of_values = xp.sum(conjugate(context, left) * images, axis=-2, keepdims=True)
            of_vectors = context.call(missing, change, (rows - 1) * count, OF_VECTORS)
            of_vectors = xp.reshape(of_vectors, (*change.shape[:-1], rows - 1, count))
            return xp.concat([of_values, xp.broadcast_to(of_vectors, (*images.shape[:-2], rows - 1, count))], axis=-2)

        return rule

    return Derivative("of result", tuple(map(gradient, operands)), tuple(map(tangent, operands)))


def _eigenpairs(a: Operator, m: Operator | None, k: int, which: int, has_sigma: bool, sigma: float) -> Array:
    return accurately(eigenpairs, a, m, k, sigma if has_sigma else None, WHICH[which])


def _eigenvectors(context: Context, result: Array, a: Pattern, *rest: Any) -> tuple[Array, Array, Pattern]:
    return result[..., 1:, :], result[..., 1:, :], a


eigsh = Primitive(
    "eigsh",
    ranks=(1,),
    operand_shapes=lambda values, a, *options: ((a.nnz,),),
    core_shape=lambda values, a, k, *options: (1 + a.shape[0], k),
    kernel=lambda context, values, a, *options: _eigenpairs(Operator(a, values), None, *options),
    traceable=None,
    derivative=_derivative(_eigenvectors),
)


def _against_mass(context: Context, result: Array, masses: Any, a: Pattern, m: Pattern, *options: Any) -> Any:
    return -result[..., :1, :] * result[..., 1:, :], result[..., 1:, :], m


eigsh_with_mass = Primitive(
    "eigsh_with_mass",
    ranks=(1, 1),
    operand_shapes=lambda values, masses, a, m, *options: ((a.nnz,), (m.nnz,)),
    core_shape=lambda values, masses, a, m, k, *options: (1 + a.shape[0], k),
    kernel=lambda context, values, masses, a, m, *rest: _eigenpairs(Operator(a, values), Operator(m, masses), *rest),
    traceable=None,
    derivative=_derivative(lambda context, result, masses, *rest: _eigenvectors(context, result, *rest), _against_mass),
)


def _singular_vectors(context: Context, result: Array, a: Pattern, k: int, center: bool) -> Any:
    left, right = result[..., 1 : 1 + a.shape[0], :], result[..., 1 + a.shape[0] :, :]
    return left - context.xp.sum(left, axis=-2, keepdims=True) / a.shape[0] if center else left, right, a


truncated_svd = Primitive(
    "truncated_svd",
    ranks=(1,),
    operand_shapes=lambda values, a, k, center: ((a.nnz,),),
    core_shape=lambda values, a, k, center: (1 + a.shape[0] + a.shape[1], k),
    kernel=lambda context, values, a, *options: accurately(singular_triplets, Operator(a, values), *options),
    traceable=None,
    derivative=_derivative(_singular_vectors),
)
