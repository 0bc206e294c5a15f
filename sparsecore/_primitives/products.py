"""Matrix products. The adjoints of each are products too."""

from __future__ import annotations

from typing import Any

from .._contract.aliases import Array
from .._contract.primitive import Derivative, Method, Primitive, Rounding
from .._dispatch.batching import side_by_side
from .._dispatch.context import Context
from .._pattern.pattern import Pattern
from . import traceable
from .casts import conjugate

# matmul(values, rhs, a, transpose)


def _matmul_values(context: Context, grad: Array, values: Any, rhs: Array, a: Pattern, transpose: bool) -> Array:
    by_row, by_column = (conjugate(context, rhs), grad) if transpose else (grad, conjugate(context, rhs))
    # In a program that is being exported, the width may be a symbol.
    width = grad.shape[-1]
    if len(values.shape) == 1 and grad.ndim > 2 and isinstance(width, int) and sum(a.shape) * width <= a.nnz:
        # Apart, each matrix of the stack would get a gradient of its own, and together those are the larger.
        by_row, by_column = side_by_side(context.xp, by_row), side_by_side(context.xp, by_column)
    return context.call(sampled_matmul, by_row, by_column.mT, a)


def _matmul_rhs(context: Context, grad: Array, values: Array, rhs: Any, a: Pattern, transpose: bool) -> Array:
    return context.call(matmul, conjugate(context, values), grad, a, not transpose)


matmul = Primitive(
    "matmul",
    ranks=(1, 2),
    operand_shapes=lambda values, rhs, a, transpose: ((a.nnz,), (a.shape[0 if transpose else 1], rhs.shape[-1])),
    core_shape=lambda values, rhs, a, transpose: (a.shape[1 if transpose else 0], rhs.shape[-1]),
    columnwise=True,
    traceable=traceable.matmul,
    method=Method("csr_matmul", batched=True),
    derivative=Derivative("bilinear", (_matmul_values, _matmul_rhs)),
)


# sampled_matmul(lhs, rhs, a)


def _sampled_lhs(context: Context, grad: Array, lhs: Any, rhs: Array, a: Pattern) -> Array:
    return context.call(matmul, grad, conjugate(context, rhs).mT, a, False)


def _sampled_rhs(context: Context, grad: Array, lhs: Array, rhs: Any, a: Pattern) -> Array:
    return context.call(matmul, grad, conjugate(context, lhs), a, True).mT


sampled_matmul = Primitive(
    "sampled_matmul",
    ranks=(2, 2),
    operand_shapes=lambda lhs, rhs, a: ((a.shape[0], lhs.shape[-1]), (lhs.shape[-1], a.shape[1])),
    core_shape=lambda lhs, rhs, a: (a.nnz,),
    by_columns=(1,),
    traceable=traceable.sampled_matmul,
    method=Method(
        "csr_sampled_matmul", batched=True, rounding=Rounding(lambda longest_line, handle, lhs, rhs: lhs.shape[1])
    ),
    derivative=Derivative("bilinear", (_sampled_lhs, _sampled_rhs)),
)


# sampled_sparse_matmul(left_values, right_values, mask, left, right, transpose_left, transpose_right)


def _sparse_left(context: Context, grad: Array, left_values: Any, right_values: Array, *rest: Any) -> Array:
    """`G @ op(R).H` at the entries of `op(L)`; for a transposed L, the transpose of that."""
    mask, left, right, transpose_left, transpose_right = rest
    other = conjugate(context, right_values)
    if transpose_left:
        return context.call(sampled_sparse_matmul, other, grad, left, right, mask, transpose_right, True)
    return context.call(sampled_sparse_matmul, grad, other, left, mask, right, False, not transpose_right)


def _sparse_right(context: Context, grad: Array, left_values: Array, right_values: Any, *rest: Any) -> Array:
    """`op(L).H @ G` at the entries of `op(R)`; for a transposed R, the transpose of that."""
    mask, left, right, transpose_left, transpose_right = rest
    other = conjugate(context, left_values)
    if transpose_right:
        return context.call(sampled_sparse_matmul, grad, other, right, mask, left, True, transpose_left)
    return context.call(sampled_sparse_matmul, other, grad, right, left, mask, not transpose_left, False)


def _sparse_arguments(
    left_values: Array, right_values: Array, mask: Pattern, left: Pattern, right: Pattern, *flags: bool
) -> tuple[Any, ...]:
    return mask.handle, left.handle, left_values, right.handle, right_values, *flags


def _sparse_terms(longest_line: Any, mask: Any, left: Any, left_values: Array, right: Any, *rest: Any) -> int:
    return int(longest_line(left) + longest_line(right))


sampled_sparse_matmul = Primitive(
    "sampled_sparse_matmul",
    ranks=(1, 1),
    operand_shapes=lambda left_values, right_values, mask, left, right, *flags: ((left.nnz,), (right.nnz,)),
    core_shape=lambda left_values, right_values, mask, *rest: (mask.nnz,),
    traceable=traceable.sampled_sparse_matmul,
    method=Method("csr_sampled_sparse_matmul", _sparse_arguments, batched=True, rounding=Rounding(_sparse_terms)),
    derivative=Derivative("bilinear", (_sparse_left, _sparse_right)),
)
