"""The elementwise product of two sparse matrices."""

from __future__ import annotations

from typing import Any

from ..._contract.aliases import Array, Shape
from ..._contract.shapes import broadcast
from ..._pattern.pattern import Parts, Pattern, from_indices
from ..._pattern.plans import index_arrays
from ..._pattern.remap import Remap, kept
from ..._primitives.movement import remapped
from ..._validate.operands import check_same_shape
from ..._validate.options import check_choice
from .. import masks
from ..reordering import coalesce


def _grown(a: Pattern, shape: Shape) -> Pattern:
    if a.shape == shape:
        return a
    xp = a.context.xp
    indptr, indices = a.cached(index_arrays)
    padding = xp.full(shape[0] - a.shape[0], a.nnz, dtype=indptr.dtype, device=a.device)
    return from_indices(a.context, xp.concat([indptr, padding]), indices, shape)


def _intersection(left: Pattern, right: Pattern) -> tuple[Remap, Remap]:
    """Find the cells that canonical patterns share."""
    backend, xp = left.context.backend, left.context.xp
    shape = max(left.shape[0], right.shape[0]), max(left.shape[1], right.shape[1])
    left, right = _grown(left, shape), _grown(right, shape)
    if (found := left.context.capabilities.kernel("csr_intersect")(left.handle, right.handle)) is not NotImplemented:
        shared = left.sibling(found[0])
        return Remap(shared, left.nnz, found[1]), Remap(shared, right.nnz, found[2])
    # Read them off the backend's merge of the rows.
    plan = backend.csr_add_prepare(left.handle, right.handle)
    numbers = left.index.count_up(right.nnz, plan.right_entries) + 1
    in_union = backend.scatter_reduce(numbers, plan.right_entries, backend.csr_nnz(plan.output), "sum")
    partners = xp.take(in_union, plan.left_entries)
    from_left = kept(left, partners > 0)
    return from_left, Remap(from_left.pattern, right.nnz, xp.take(partners, from_left.sources) - 1)


def mul_sparse(left: Pattern, left_values: Array, right: Pattern, right_values: Array, grow: bool = False) -> Parts:
    """The values are as they are stored. A mask selects: where it stores False, even NaN becomes zero."""
    is_left_mask, is_right_mask = masks.is_mask(left, left_values), masks.is_mask(right, right_values)
    if not (is_left_mask or is_right_mask):
        shared, left_values, right_values = _aligned(left, left_values, right, right_values, grow)
        return shared, left_values * right_values

    def selected(*parts: Any) -> Parts:
        shared, *values = _aligned(*parts, grow)  # type: ignore[call-arg]
        ones, numbers = values if is_left_mask else values[::-1]
        return shared, shared.context.xp.where(ones != 0, numbers, ones)

    return masks.combined(selected, (left, left_values), (right, right_values))


def _aligned(
    left: Pattern, left_values: Array, right: Pattern, right_values: Array, grow: bool
) -> tuple[Pattern, Array, Array]:
    """Return the cells that both store, and each one's values there."""
    op, context = "mul", left.context
    check_choice(op, "grow", grow, (False, True))
    left.check_compatible(op, right)
    if not grow:
        line = " To broadcast a row or a column, make it dense: A * B.toarray()."
        hint = line if 1 in (*left.shape, *right.shape) else " Pass grow=True to pad both to the larger shape."
        check_same_shape(op, left.shape, right.shape, "the other operand", hint)
    broadcast(op, left_values.shape[:-1], right_values.shape[:-1])
    left_values, right_values = context.promote(op, left_values, right_values)
    left, left_values = coalesce(left, left_values)
    right, right_values = coalesce(right, right_values)
    if left is right:
        return left, left_values, right_values
    from_left, from_right = context.eagerly(_intersection, left, right)
    return from_left.pattern, remapped(from_left, left_values)[1], remapped(from_right, right_values)[1]
