"""Functions of each cell that keep a zero zero, and so need only the stored ones. Duplicates are summed first."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..._contract.aliases import Array
from ..._contract.errors import DTypeError, OptionError, ShapeError, UnsupportedError
from ..._contract.shapes import broadcast
from ..._pattern.pattern import Parts, Pattern
from ..._pattern.remap import Remap
from ..._primitives.movement import remapped
from ..._validate.arrays import type_name
from ..._validate.operands import check_same_shape
from ..._validate.values import as_scalar
from ..reordering import without_duplicates


def named(name: str, a: Pattern, values: Array) -> Parts:
    """Apply the array library's function of this name, which is known to map 0 to 0."""
    a, values = without_duplicates(a, values)
    return a, getattr(a.context.xp, name)(values)


def sign(a: Pattern, values: Array) -> Parts:
    context, xp = a.context, a.context.xp
    if not context.differentiates:
        return named("sign", a, values)
    # The array API's wrapper for torch writes through a mask, which cannot be traced, and divides 0 by 0.
    a, values = without_duplicates(a, values)
    ones = xp.ones_like(values)
    if context.is_complex(values):
        return a, xp.where(values == 0, 0 * ones, values / xp.abs(xp.where(values == 0, ones, values)))
    return a, xp.where(values > 0, ones, xp.where(values < 0, -ones, 0 * values))


def _image_of_zero(a: Pattern, image: Array) -> Any:
    """Return a number in the array that is not zero, or 0."""
    host = np.reshape(a.context.backend.to_host(image), -1)
    return host[host != 0][0] if host.any() else 0


def _require_zero_kept(op: str, a: Pattern, values: Array, function: Callable[[Array], Array]) -> None:
    context, shape = a.context, (*values.shape[:-1], 1)

    def image_of(zero: Array) -> Array:
        with np.errstate(all="ignore"):
            return context.operand(op, "the function's result", function(zero), a.device)

    zero = context.xp.zeros(shape, dtype=values.dtype, device=a.device)
    try:
        if context.device_of(zero) is None:
            # Even constants are being traced, so the function too must run outside the trace.
            known = context.xp.astype(context.backend.from_host(np.zeros(shape, np.float32), a.device), zero.dtype)
            found = context.eagerly(lambda: _image_of_zero(a, image_of(known)))
        else:
            found = context.eagerly(_image_of_zero, a, image_of(zero))
    except UnsupportedError:
        # The function closes over something that is being traced, so its result cannot be read.
        return
    if found != 0:
        raise UnsupportedError(
            f"{op}: the function maps 0 to {found}, so the result would be dense. "
            "To change the stored entries alone, use A.with_values(f(A.values))."
        )


def mapped(op: str, a: Pattern, values: Array, function: Callable[[Array], Array]) -> Parts:
    context = a.context
    if not callable(function):
        raise DTypeError(f"{op}: expected a function of the values; got {type_name(function)}.")
    _require_zero_kept(op, a, values, function)
    a, values = without_duplicates(a, values)
    result = context.operand(op, "the function's result", function(values), a.device)
    if result.shape != values.shape:
        raise ShapeError(f"{op}: the function must keep the shape {tuple(values.shape)}; got {tuple(result.shape)}.")
    return a, result if result.dtype == context.boolean else context.promote(op, result, default=values.dtype)[0]


def power(a: Pattern, values: Array, p: Any) -> Parts:
    exponent = as_scalar(p)
    if not isinstance(exponent, float):
        raise DTypeError(f"A ** p works cell by cell, and p must be a real number; got {type_name(p)}.")
    if not exponent > 0:
        raise OptionError(f"A ** p: p must be positive, or absent cells would not stay zero; got {p}.")
    a, values = without_duplicates(a, values)
    # Libraries multiply out a whole power, which is exact where `exp(p * log(z))` is not.
    return a, values ** (int(exponent) if exponent.is_integer() and exponent < 100 else exponent)


def real(a: Pattern, values: Array) -> Parts:
    return a, a.context.xp.real(values) if a.context.is_complex(values) else values


def imag(a: Pattern, values: Array) -> Parts:
    return a, a.context.xp.imag(values) if a.context.is_complex(values) else a.context.xp.zeros_like(values)


def clamped(op: str, a: Pattern, values: Array, other: Any) -> Parts:
    """`op` is "maximum" or "minimum", and `other` should be a number."""
    xp, bound = a.context.xp, as_scalar(other)
    if not isinstance(bound, float):
        raise DTypeError(f"{op}: expected a CsrTensor or a real number; got {type_name(other)}.")
    a.context.require_real(op, values)
    if math.isnan(bound) or (bound > 0 if op == "maximum" else bound < 0):
        raise UnsupportedError(
            f"A.{op}({other}) would change every absent entry, so the result would be dense. "
            f"To change the stored entries alone, use A.with_values({op}(A.values, x))."
        )
    a, values = without_duplicates(a, values)
    return a, getattr(xp, op)(values, xp.full((), bound, dtype=values.dtype, device=a.device))


def _onto_union(left: Pattern, right: Pattern) -> tuple[Remap, Remap]:
    plan = left.context.backend.csr_add_prepare(left.handle, right.handle)
    union = left.sibling(plan.output)
    return Remap(union, left.nnz, slots=plan.left_entries), Remap(union, right.nnz, slots=plan.right_entries)


def on_union(op: str, left: Pattern, left_values: Array, right: Pattern, right_values: Array) -> Parts:
    """`op` names the function of the namespace that combines the two sides' cells."""
    context = left.context
    left.check_compatible(op, right)
    check_same_shape(op, left.shape, right.shape, "the other operand")
    broadcast(op, left_values.shape[:-1], right_values.shape[:-1])
    left_values, right_values = context.promote(op, left_values, right_values)
    context.require_real(op, left_values)
    from_left, from_right = context.eagerly(_onto_union, left, right)
    operands = remapped(from_left, left_values)[1], remapped(from_right, right_values)[1]
    return from_left.pattern, getattr(context.xp, op)(*operands)
