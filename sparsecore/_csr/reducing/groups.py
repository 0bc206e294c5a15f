"""The entries that go into one element of a reduction, for reductions that take two passes over them.

An array by group has the axes of the values. The reduced leading ones have length 1, and the last runs over the
lines, over the entries if no axis of the matrix is reduced, or has length 1 if both are.
"""

from __future__ import annotations

from ..._contract.aliases import Array
from ..._pattern.pattern import Pattern
from ..._primitives.dense import scatter_add
from ..._primitives.lines import spread
from ..axes import Axes
from .reductions import reduce


def by_group(how: str, a: Pattern, values: Array, axes: Axes) -> Array:
    """Return the "sum" or the "max" of each group's entries."""
    along = getattr(a.context.xp, how)
    if axes.leading:
        values = along(values, axis=axes.leading, keepdims=True)
    if len(axes.matrix) == 1:
        return reduce(a, values, how, axes.matrix[0])
    return along(values, axis=-1, keepdims=True) if axes.matrix else values


def by_entry(a: Pattern, groups: Array, axes: Axes) -> Array:
    """Return an array by group as one that broadcasts against the values."""
    return a.context.call(spread, groups, a, -1 - axes.matrix[0]) if len(axes.matrix) == 1 else groups


def as_result(a: Pattern, groups: Array, axes: Axes) -> Array:
    """Return an array by group as a dense result, without the axes that `keepdims` keeps."""
    shape = [size for axis, size in enumerate(groups.shape) if axis not in axes.leading]
    result = a.context.xp.reshape(groups, tuple(shape[:-1] if len(axes.matrix) == 2 else shape))
    if not axes.matrix:
        return a.context.call(scatter_add, result, a)
    return result if result.ndim else result[()]


def squares(a: Pattern, numbers: Array) -> Array:
    """Return `abs(numbers) ** 2`, which unlike `abs` is smooth at zero."""
    xp = a.context.xp
    return xp.real(numbers) ** 2 + xp.imag(numbers) ** 2 if a.context.is_complex(numbers) else numbers * numbers


def power(a: Pattern, sizes: Array, p: float) -> Array:
    """Return `sizes ** p`. At zero a root has no slope, and the gradient would be NaN. Zero is a subgradient there."""
    xp = a.context.xp
    if not a.context.differentiates:
        return sizes**p
    is_zero = sizes == 0
    return xp.where(is_zero, xp.zeros_like(sizes), xp.where(is_zero, xp.ones_like(sizes), sizes) ** p)
