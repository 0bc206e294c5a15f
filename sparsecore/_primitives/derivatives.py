"""The derivative of each primitive, in terms of other primitives.

As a rule only calls primitives, it is itself differentiable, to any order and on any backend.
An adjoint is the conjugate transpose of the derivative, as in torch.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

from .._contract.aliases import Array
from .._pattern.remap import conjugate
from . import products as p
from .extremes import extreme_matmul, pick, pick_rhs, pick_values, winners
from .products import Primitive
from .softmax import softmax, softmax_derivative


class Unsaved(NamedTuple):
    """Stands in for an operand whose numbers an adjoint does not read."""

    shape: tuple[int, ...]


class Rule(NamedTuple):
    """`adjoints[i](context, grad, *args)` is the gradient of operand `i`, before it is summed to its shape.

    A "linear" primitive is linear in all its operands together, and a "bilinear" one in each of its first
    two. The others have `tangents`, called likewise; those "of result" get the result in place of the operand.
    """

    kind: Literal["linear", "bilinear", "general", "of result"]
    adjoints: tuple[Callable[..., Array], ...]
    tangents: tuple[Callable[..., Array], ...] = ()


RULES: dict[str, Rule] = {}


def reads(primitive: Primitive, wanted: Sequence[bool]) -> list[bool]:
    """Tell which operands, and lastly whether the result, must be kept to find the gradients that are wanted."""
    kind = RULES[primitive.name].kind
    if kind == "bilinear":
        return [wanted[1], wanted[0], *[True] * len(wanted[2:]), False]
    return [*[kind == "general"] * len(wanted), kind == "of result"]


def adjoint(context: Any, primitive: Primitive, position: int, grad: Array, args: Sequence[Any], output: Any) -> Array:
    """Return the gradient of one operand, given that of the result, `output`."""
    rule, shape = RULES[primitive.name], args[position].shape
    result = rule.adjoints[position](context, grad, *((output, *args[1:]) if rule.kind == "of result" else args))
    extra = result.ndim - len(shape)
    axes = tuple(axis for axis in range(result.ndim) if axis < extra or result.shape[axis] != shape[axis - extra])
    return context.xp.reshape(context.xp.sum(result, axis=axes, dtype=result.dtype), tuple(shape)) if axes else result


def tangent(
    context: Any, primitive: Primitive, tangents: Sequence[Array | None], args: Sequence[Any], output: Array
) -> Array:
    """Return the result's tangent, given those of the operands. None is a zero tangent; some must not be."""
    rule = RULES[primitive.name]
    if rule.kind == "linear":
        filled = [context.xp.zeros_like(args[at]) if given is None else given for at, given in enumerate(tangents)]
        return context.call(primitive, *filled, *args[len(tangents) :])
    args = (output, *args[1:]) if rule.kind == "of result" else args
    terms = [
        rule.tangents[at](context, given, *args)
        if rule.tangents
        else context.call(primitive, *args[:at], given, *args[at + 1 :])
        for at, given in enumerate(tangents[:2])
        if given is not None
    ]
    return terms[0] if len(terms) == 1 else context.call(p.plus, *terms)


def _matmul_values(context: Any, grad: Array, values: Any, rhs: Array, a: Any, transpose: bool) -> Array:
    rows, columns = (conjugate(context, rhs), grad) if transpose else (grad, conjugate(context, rhs))
    return context.call(p.sampled_matmul, rows, columns.mT, a)


def _matmul_rhs(context: Any, grad: Array, values: Array, rhs: Any, a: Any, transpose: bool) -> Array:
    return context.call(p.matmul, conjugate(context, values), grad, a, not transpose)


def _sampled_lhs(context: Any, grad: Array, lhs: Any, rhs: Array, a: Any) -> Array:
    return context.call(p.matmul, grad, conjugate(context, rhs).mT, a, False)


def _sampled_rhs(context: Any, grad: Array, lhs: Array, rhs: Any, a: Any) -> Array:
    return context.call(p.matmul, grad, conjugate(context, lhs), a, True).mT


def _masked_left(
    context: Any, grad: Array, _: Any, right_values: Array, mask: Any, left: Any, right: Any, *flags: bool
) -> Array:
    """`G @ op(R).H` at the entries of `op(L)`; for a transposed L, the transpose of that."""
    other = conjugate(context, right_values)
    if flags[0]:
        return context.call(p.sampled_sparse_matmul, other, grad, left, right, mask, flags[1], True)
    return context.call(p.sampled_sparse_matmul, grad, other, left, mask, right, False, not flags[1])


def _masked_right(
    context: Any, grad: Array, left_values: Array, _: Any, mask: Any, left: Any, right: Any, *flags: bool
) -> Array:
    """`op(L).H @ G` at the entries of `op(R)`; for a transposed R, the transpose of that."""
    other = conjugate(context, left_values)
    if flags[1]:
        return context.call(p.sampled_sparse_matmul, grad, other, right, mask, left, True, flags[0])
    return context.call(p.sampled_sparse_matmul, other, grad, right, left, mask, not flags[0], False)


def _add_side(side: int) -> Callable[..., Array]:
    def rule(context: Any, grad: Array, left: Any, right: Any, output: Any, *entries_and_factors: Any) -> Array:
        entries, factor = entries_and_factors[side], entries_and_factors[2 + side]
        # Users hold a plan's entries, so they get the library's `take`, which checks bounds.
        taken = context.xp.take(grad, entries, axis=-1)
        return taken if factor == 1 else taken * (factor.conjugate() if isinstance(factor, complex) else factor)

    return rule


def _with(primitive: Primitive, first: int, second: int) -> Callable[..., Array]:
    """Return a rule for real numbers: `primitive` of two of the derivative given (0) and the operands (1, 2)."""
    return lambda context, *args: context.call(primitive, args[first], args[second], *args[3:])


def _at_winners(rule: Callable[..., Array]) -> Callable[..., Array]:
    """Turn a rule of `pick` into one of `extreme_matmul`. Finding the winners only now keeps the forward pass fast."""

    def wrapped(context: Any, given: Array, values: Array, rhs: Array, a: Any, largest: bool) -> Array:
        return rule(context, given, values, rhs, context.call(winners, values, rhs, a, largest), a)

    return wrapped


def _softmax(context: Any, given: Array, weights: Array, *rest: Any) -> Array:
    return context.call(softmax_derivative, weights, given, *rest[-2:])


def _softmax_curvature(adjoint: bool) -> Callable[..., Array]:
    """The derivative of `y * (g - S(y * g))` in `y`, where `S` gives each entry the sum of its line."""

    def rule(context: Any, given: Array, y: Array, g: Array, a: Any, axis: int) -> Array:
        def sums(first: Array, second: Array) -> Array:
            totals = context.call(p.line_sum, context.call(p.times, first, second), a, axis)
            return context.call(p.spread, totals, a, axis)

        outer, inner = (g, y) if adjoint else (y, g)
        direct = context.call(p.times, given, context.call(p.minus, g, sums(y, g)))
        return context.call(p.minus, direct, context.call(p.times, outer, sums(given, inner)))

    return rule


def _pair(first: Primitive, second: Primitive) -> None:
    """Declare two linear primitives with the same further arguments to be each other's adjoint."""
    RULES[first.name] = Rule("linear", (lambda context, grad, _, *rest: context.call(second, grad, *rest),))
    RULES[second.name] = Rule("linear", (lambda context, grad, _, *rest: context.call(first, grad, *rest),))


_pair(p.gather, p.scatter_add)
_pair(p.to_dense, p.to_dense_backward)
_pair(p.spread, p.line_sum)
_pair(p.per_entry, p.per_entry)
_PICK_ADJOINTS = _with(pick_values, 0, 2), _with(pick_rhs, 1, 0)
RULES |= {
    pick.name: Rule("bilinear", _PICK_ADJOINTS),
    pick_values.name: Rule("bilinear", (_with(pick, 0, 2), _with(pick_rhs, 0, 1))),
    pick_rhs.name: Rule("bilinear", (_with(pick_values, 2, 0), _with(pick, 1, 0))),
    extreme_matmul.name: Rule(
        "general",
        tuple(map(_at_winners, _PICK_ADJOINTS)),
        (_at_winners(_with(pick, 0, 2)), _at_winners(_with(pick, 1, 0))),
    ),
    softmax.name: Rule("of result", (_softmax,), (_softmax,)),
    softmax_derivative.name: Rule(
        "general", (_softmax_curvature(True), _softmax), (_softmax_curvature(False), _softmax)
    ),
    p.times.name: Rule("bilinear", (_with(p.times, 0, 2), _with(p.times, 1, 0))),
    p.minus.name: Rule("linear", (lambda context, grad, *_: grad, lambda context, grad, *_: -grad)),
    p.matmul.name: Rule("bilinear", (_matmul_values, _matmul_rhs)),
    p.sampled_matmul.name: Rule("bilinear", (_sampled_lhs, _sampled_rhs)),
    p.sampled_sparse_matmul.name: Rule("bilinear", (_masked_left, _masked_right)),
    p.add.name: Rule("linear", (_add_side(0), _add_side(1))),
    p.plus.name: Rule("linear", (lambda context, grad, *_: grad,) * 2),
    p.take.name: Rule(
        "linear", (lambda context, grad, values, index: context.call(p.segment_sum, grad, index, values.shape[-1]),)
    ),
    p.segment_sum.name: Rule("linear", (lambda context, grad, values, index, size: context.call(p.take, grad, index),)),
}
