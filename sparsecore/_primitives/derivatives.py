"""Applying a primitive's `Derivative`. A backend wires these functions into its library's autodiff."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from .._contract.aliases import Array
from .._contract.errors import UnsupportedError
from .._contract.primitive import Derivative, Primitive
from .arithmetic import minus, plus


class Unsaved(NamedTuple):
    """Stands in for an operand whose numbers an adjoint does not read."""

    shape: tuple[int, ...]


def _derivative(primitive: Primitive) -> Derivative:
    if primitive.derivative is None:
        raise UnsupportedError(f"{primitive.name} has no derivative.")
    return primitive.derivative


def reads(primitive: Primitive, wanted: Sequence[bool]) -> list[bool]:
    """Tell which operands, and lastly whether the result, must be kept to find the gradients that are wanted."""
    kind = _derivative(primitive).kind
    if kind == "bilinear":
        further = [True] * len(wanted[2:])
        return [wanted[1], wanted[0], *further, False]
    if kind == "implicit":
        return [True, *[False] * len(wanted[1:]), wanted[0]]
    return [kind in ("general", "joint")] * len(wanted) + [kind == "of result"]


def adjoint(context: Any, primitive: Primitive, position: int, grad: Array, args: Sequence[Any], output: Any) -> Array:
    """Return the gradient of one operand, given that of the result, `output`."""
    derivative, shape = _derivative(primitive), tuple(args[position].shape)
    if derivative.kind in ("implicit", "joint"):
        wanted = [at == position for at in range(len(primitive.ranks))]
        return adjoints(context, primitive, wanted, grad, args, output)[position]
    if derivative.kind == "of result":
        args = (output, *args[1:])
    gradient = derivative.adjoints[position](context, grad, *args)
    return _summed_to(context, gradient, shape)


def adjoints(
    context: Any, primitive: Primitive, wanted: Sequence[bool], grad: Array, args: Sequence[Any], output: Any
) -> list[Array | None]:
    """Return `adjoint` for each operand whose gradient is wanted, and None for the rest. It may be faster."""
    derivative = _derivative(primitive)
    if derivative.kind == "implicit":
        gradients = _implicit_gradients(context, derivative, wanted, grad, args, output)
    elif derivative.kind == "joint":
        gradients = derivative.adjoints[0](context, wanted, grad, *args)
    else:
        if derivative.nearby is not None:
            primitive, args = derivative.nearby(context, *args)
        return [adjoint(context, primitive, at, grad, args, output) if want else None for at, want in enumerate(wanted)]
    return [
        _summed_to(context, gradient, tuple(operand.shape)) if want else None
        for gradient, operand, want in zip(gradients, args, wanted, strict=False)
    ]


def _implicit_gradients(
    context: Any, derivative: Derivative, wanted: Sequence[bool], grad: Array, args: Sequence[Any], output: Any
) -> list[Array | None]:
    first, rest = args[0], args[len(wanted) :]
    of_second = derivative.adjoints[1](context, grad, first, output, *rest)
    of_first = derivative.adjoints[0](context, of_second, first, output, *rest) if wanted[0] else None
    return [of_first, of_second, *[context.xp.zeros_like(of_second) if want else None for want in wanted[2:]]]


def _summed_to(context: Any, gradient: Array, shape: tuple[int, ...]) -> Array:
    """Sum over the axes along which an operand of this shape was broadcast."""
    if gradient.shape == shape:
        return gradient
    extra = gradient.ndim - len(shape)
    axes = tuple(axis for axis in range(gradient.ndim) if axis < extra or gradient.shape[axis] != shape[axis - extra])
    return context.xp.reshape(context.xp.sum(gradient, axis=axes, dtype=gradient.dtype), shape)


def tangent(
    context: Any, primitive: Primitive, tangents: Sequence[Array | None], args: Sequence[Any], output: Array
) -> Array:
    """Return the result's tangent, given those of the operands. None is a zero tangent; some must not be."""
    derivative = _derivative(primitive)
    if derivative.kind in ("linear", "joint"):
        filled = [context.xp.zeros_like(args[at]) if given is None else given for at, given in enumerate(tangents)]
        if derivative.kind == "joint":
            return derivative.tangents[0](context, filled, *args)
        return context.call(primitive, *filled, *args[len(tangents) :])
    if derivative.kind == "implicit":
        first, second, rest = args[0], args[1], args[len(tangents) :]
        change = context.xp.zeros_like(second) if tangents[1] is None else tangents[1]
        if tangents[0] is not None:
            change = context.call(minus, change, derivative.tangents[0](context, tangents[0], first, output, *rest))
        return derivative.tangents[1](context, change, first, output, *rest)
    if derivative.kind == "of result":
        args = (output, *args[1:])
    total = None
    for at, given in enumerate(tangents[:2] if derivative.kind == "bilinear" else tangents):
        if given is None:
            continue
        if derivative.kind == "bilinear":
            term = context.call(primitive, *args[:at], given, *args[at + 1 :])
        else:
            term = derivative.tangents[at](context, given, *args)
        total = term if total is None else context.call(plus, total, term)
    return total
