"""`attention(q, k, v, a, scale)`, whose operands are heads by rows by columns, and its two linear maps.

`attention_tangent(dq, dk, dv, q, k, v, ...)` is its Jacobian, and `attention_gradients(grad, q, k, v, ...)` the
transpose of that. The first derivative is one call of either, so that a backend can fuse it and nothing is kept for
each entry. Their own derivatives, and all the generic kernels, are made of the three steps.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from .._contract.aliases import Array
from .._contract.primitive import Derivative, Method, Primitive, Rounding
from .._dispatch.context import Context
from .._pattern.pattern import Pattern
from .arithmetic import plus
from .casts import widened
from .products import matmul, sampled_matmul
from .softmax import curvature, softmax, softmax_derivative

# A rule for tangents may use nothing but primitives, so these two steps are such.

scaled_dots = Primitive(
    "scaled_dots",
    ranks=(2, 2),
    operand_shapes=lambda left, right, a, scale: ((a.shape[0], left.shape[-1]), (a.shape[1], left.shape[-1])),
    core_shape=lambda left, right, a, scale: (a.nnz,),
    kernel=lambda context, left, right, a, scale: sampled_matmul.run(context, left * scale, right.mT, a),
    derivative=Derivative(
        "bilinear",
        (
            lambda context, grad, left, right, a, scale: context.call(matmul, grad, right, a, False) * scale,
            lambda context, grad, left, right, a, scale: context.call(matmul, grad, left, a, True) * scale,
        ),
    ),
)


def _ends(*operands: Any) -> list[int]:
    return list(itertools.accumulate([operand.shape[-2] * operand.shape[-1] for operand in operands], initial=0))


def _packed(context: Context, of_q: Array, of_k: Array, of_v: Array, scale: float) -> Array:
    """Join the three gradients of each head. The first two are still to be scaled."""
    xp, parts = context.xp, (of_q * scale, of_k * scale, of_v)
    flat = [xp.reshape(part, (*part.shape[:-2], part.shape[-2] * part.shape[-1])) for part in parts]
    return xp.concat(flat, axis=-1)


def _unpacked(context: Any, joined: Array, *like: Any) -> list[Array]:
    spans = zip(itertools.pairwise(_ends(*like)), like, strict=True)
    return [context.xp.reshape(joined[..., a:b], (*joined.shape[:-1], *one.shape[-2:])) for (a, b), one in spans]


def _packed_gradient(at: int, context: Context, grad: Array, *args: Any) -> Array:
    return _unpacked(context, grad, *args[:3])[at] * (args[3] if at < 2 else 1.0)


packed = Primitive(
    "packed",
    ranks=(2, 2, 2),
    operand_shapes=None,
    core_shape=lambda of_q, of_k, of_v, scale: (_ends(of_q, of_k, of_v)[-1],),
    kernel=_packed,
    derivative=Derivative("linear", tuple(partial(_packed_gradient, at) for at in range(3))),
)


class _Steps:
    """The three steps at one point, and their derivatives there. A `change` is one of each of `q`, `k` and `v`."""

    def __init__(self, context: Any, q: Array, k: Array, v: Array, a: Pattern, scale: float) -> None:
        self.context, self.q, self.k, self.v, self.a, self.scale = context, q, k, v, a, scale
        self.weights = context.call(softmax, self._dots(q, k), a, 0)

    def _sum(self, *terms: Array) -> Array:
        return reduce(partial(self.context.call, plus), terms)

    def _dots(self, left: Array, right: Array, scale: float | None = None) -> Array:
        return self.context.call(scaled_dots, left, right, self.a, self.scale if scale is None else scale)

    def _times(self, values: Array, dense: Array, transpose: bool = False) -> Array:
        return self.context.call(matmul, values, dense, self.a, transpose)

    def _through_softmax(self, direction: Array) -> Array:
        return self.context.call(softmax_derivative, self.weights, direction, self.a, 0)

    def _bent(self, weights_change: Array, direction: Array, direction_change: Array) -> Array:
        """The change in `_through_softmax(direction)`."""
        bend = curvature(self.context, weights_change, self.weights, direction, self.a, 0, adjoint=False)
        return self._sum(bend, self._through_softmax(direction_change))

    def _scores_change(self, change: Sequence[Array]) -> Array:
        return self._sum(self._dots(change[0], self.k), self._dots(self.q, change[1]))

    def result(self) -> Array:
        return self._times(self.weights, self.v)

    def tangent(self, *change: Array) -> Array:
        weights_change = self._through_softmax(self._scores_change(change))
        return self._sum(self._times(weights_change, self.v), self._times(self.weights, change[2]))

    def gradients(self, grad: Array) -> Array:
        slopes = self._through_softmax(self._dots(grad, self.v, 1.0))
        parts = self._times(slopes, self.k), self._times(slopes, self.q, True), self._times(self.weights, grad, True)
        return self.context.call(packed, *parts, self.scale)

    def tangent_change(self, first: Sequence[Array], change: Sequence[Array]) -> Array:
        """The change in `tangent(*first)`."""
        scores, weights_change = self._scores_change(first), self._through_softmax(self._scores_change(change))
        crossed = self._sum(self._dots(first[0], change[1]), self._dots(change[0], first[1]))
        return self._sum(
            self._times(self._bent(weights_change, scores, crossed), self.v),
            self._times(self._through_softmax(scores), change[2]),
            self._times(weights_change, first[2]),
        )

    def gradients_change(self, grad: Array, change: Sequence[Array]) -> Array:
        """The change in `gradients(grad)`. A Hessian is symmetric, so this is an adjoint too."""
        of_weights, weights_change = self._dots(grad, self.v, 1.0), self._through_softmax(self._scores_change(change))
        slopes, bent = (
            self._through_softmax(of_weights),
            self._bent(weights_change, of_weights, self._dots(grad, change[2], 1.0)),
        )
        of_q = self._sum(self._times(bent, self.k), self._times(slopes, change[1]))
        of_k = self._sum(self._times(bent, self.q, True), self._times(slopes, change[0], True))
        return self.context.call(packed, of_q, of_k, self._times(weights_change, grad, True), self.scale)


class _Unrecorded:
    """Stands for the context inside a kernel."""

    def __init__(self, context: Context) -> None:
        self.call = lambda primitive, *args: primitive.run(context, *args)


def _generic(step: Callable[..., Array]) -> Callable[..., Array]:
    def kernel(context: Context, *args: Any) -> Array:
        *operands, a, scale = args
        *given, q, k, v = (widened(context, operand) for operand in operands)
        # A tracer maps each step over the heads itself. They would otherwise be unrolled, and their number fixed.
        inner = context if context.traces else _Unrecorded(context)
        with np.errstate(all="ignore"):
            result = step(_Steps(inner, q, k, v, a, scale), *given)
            return context.xp.astype(result, args[0].dtype, copy=False)

    return kernel


def _shapes(q: Any, k: Any, v: Any, a: Pattern, scale: float) -> tuple[tuple[int, ...], ...]:
    """Those of `q`, `k`, `v` and the result."""
    (heads, _, width), (rows, columns) = q.shape[-3:], a.shape
    return (heads, rows, width), (heads, columns, width), (heads, columns, v.shape[-1]), (heads, rows, v.shape[-1])


def _magnitude(expected: Any, handle: Any, *args: Any) -> Any:
    """The rounding of a score changes its weight in proportion."""
    *given, q, k, v = (np.abs(operand[np.isfinite(operand)]).max(initial=0) for operand in args[:-1])
    scale, width, value_width = abs(args[-1]), args[-3].shape[-1], args[-2].shape[-1]
    size = v if not given else given[0] * (1 + scale * value_width * v * max(q, k)) * len(args[0][0])
    return size * (1 + scale * width * q * k)


def _gradients(context: Any, wanted: Sequence[bool], grad: Array, *point: Any) -> list[Array]:
    return _unpacked(context, context.call(attention_gradients, grad, *point), *point[:3])


attention: Primitive = Primitive(
    "attention",
    ranks=(3, 3, 3),
    operand_shapes=lambda *point: _shapes(*point)[:3],
    core_shape=lambda *point: _shapes(*point)[3],
    kernel=_generic(_Steps.result),
    method=Method("csr_attention", rounding=Rounding(magnitude=_magnitude)),
    derivative=Derivative(
        "joint", (_gradients,), (lambda context, change, *point: context.call(attention_tangent, *change, *point),)
    ),
)


def _of_point(context: Any, wanted: Sequence[bool], grad: Array, change: Sequence[Any], point: Sequence[Any]) -> Any:
    """Return the gradients in `q`, `k` and `v` of either linear map, which has met `grad` and `change`."""
    if not any(wanted[-3:]):
        return [None] * 3
    return _unpacked(context, _Steps(context, *point).gradients_change(grad, change), *point[:3])


def _tangent_adjoints(context: Any, wanted: Sequence[bool], grad: Array, *args: Any) -> list[Array]:
    first, point = args[:3], args[3:]
    return [*_gradients(context, wanted, grad, *point), *_of_point(context, wanted, grad, first, point)]


def _tangent_tangent(context: Any, changes: Sequence[Array], *args: Any) -> Array:
    first, point = args[:3], args[3:]
    direct = context.call(attention_tangent, *changes[:3], *point)
    return context.call(plus, direct, _Steps(context, *point).tangent_change(first, changes[3:]))


attention_tangent: Primitive = Primitive(
    "attention_tangent",
    ranks=(3,) * 6,
    operand_shapes=lambda dq, dk, dv, *point: _shapes(*point)[:3] * 2,
    core_shape=lambda dq, dk, dv, *point: _shapes(*point)[3],
    kernel=_generic(_Steps.tangent),
    derivative=Derivative("joint", (_tangent_adjoints,), (_tangent_tangent,)),
)


def _gradients_adjoints(context: Any, wanted: Sequence[bool], joined: Array, grad: Any, *point: Any) -> list[Array]:
    change = _unpacked(context, joined, *point[:3])
    of_grad = context.call(attention_tangent, *change, *point) if wanted[0] else None
    return [of_grad, *_of_point(context, wanted, grad, change, point)]


def _gradients_tangent(context: Any, changes: Sequence[Array], grad: Array, *point: Any) -> Array:
    direct = context.call(attention_gradients, changes[0], *point)
    return context.call(plus, direct, _Steps(context, *point).gradients_change(grad, changes[1:]))


attention_gradients: Primitive = Primitive(
    "attention_gradients",
    ranks=(3,) * 4,
    operand_shapes=lambda grad, *point: (_shapes(*point)[3], *_shapes(*point)[:3]),
    core_shape=lambda grad, q, k, v, a, scale: (q.shape[-3], _ends(q, k, v)[-1]),
    kernel=_generic(_Steps.gradients),
    method=Method("csr_attention_gradients", rounding=Rounding(magnitude=_magnitude)),
    derivative=Derivative("joint", (_gradients_adjoints,), (_gradients_tangent,)),
)
