"""Matrix products: validation, promotion, and one primitive each."""

from __future__ import annotations

import math
from functools import partial

from ..._contract.aliases import Array, DType
from ..._contract.dtypes import default_float
from ..._contract.errors import ShapeError
from ..._contract.shapes import broadcast, dims
from ..._dispatch.binding import Call
from ..._pattern.pattern import Parts, Pattern
from ..._primitives import products as primitives
from ..._validate.operands import check_matmul, check_product, check_sampled_matmul
from .. import masks


def _dense_operand(op: str, a: Pattern, values: Array, rhs: Array, transpose: bool) -> Array:
    a.check_still_fit(values)
    rhs = a.context.operand(op, "rhs", rhs, a.device)
    check_matmul(op, a.shape, rhs.shape, transpose)
    return rhs


def dense_operands(op: str, a: Pattern, values: Array, rhs: Array, transpose: bool) -> tuple[Array, Array]:
    """Validate the operands of a product, and then cast them."""
    return in_one_dtype(op, a, values, _dense_operand(op, a, values, rhs, transpose))


def in_one_dtype(op: str, a: Pattern, values: Array, rhs: Array) -> tuple[Array, Array]:
    """Return the values and `rhs` in the product's dtype, with a vector as one column."""
    context, autocast = a.context, a.context.capabilities.autodiff.autocast
    if rhs.dtype != values.dtype:
        values, rhs = context.promote(op, values, rhs)
    return autocast(values), autocast(rhs[:, None] if rhs.ndim == 1 else rhs)


def matmul(op: str, a: Pattern, values: Array, rhs: Array, transpose: bool) -> Array:
    """Return `A @ rhs` or `A.mT @ rhs`. The values are as they are stored, and need not have been checked."""
    return a.bound(_bind_matmul, (values, rhs), op, transpose)(values, rhs, a, transpose)


def _bind_matmul(a: Pattern, has_form: bool, values: Array, given: Array, op: str, transpose: bool) -> Call:
    context, rhs = a.context, _dense_operand(op, a, values, given, transpose)
    if not has_form or rhs is not given or rhs.dtype != values.dtype or masks.is_mask(a, values):
        return partial(_cast_and_multiply, op)
    if rhs.ndim > 1:
        return context.bind(primitives.matmul, (values, rhs, a, transpose))
    product = context.bind(primitives.matmul, (values, rhs[:, None], a, transpose))
    return lambda values, x, a, transpose: product(values, x[..., None], a, transpose)[..., 0]


def _cast_and_multiply(op: str, values: Array, rhs: Array, a: Pattern, transpose: bool) -> Array:
    rhs = a.context.operand(op, "rhs", rhs, a.device)

    def multiply(a: Pattern, numbers: Array) -> Array:
        return a.context.call(primitives.matmul, *in_one_dtype(op, a, numbers, rhs), a, transpose)

    product = masks.with_dense(multiply, a, values, rhs)
    return product[..., 0] if rhs.ndim == 1 else product


def dense_matmul(lhs: Array, a: Pattern, values: Array) -> Array:
    """Return `lhs @ A`."""
    lhs = a.context.operand("matmul", "the left operand", lhs, a.device)
    if lhs.ndim == 0 or lhs.shape[-1] != a.shape[0]:
        raise ShapeError(
            f"matmul: A is {dims(a.shape)}, so X in X @ A needs {a.shape[0]} columns; got shape {tuple(lhs.shape)}."
        )
    if lhs.ndim == 1:
        return matmul("matmul", a, values, lhs, True)
    # Making one matrix of the rows may copy them, which is out of proportion if most of their elements go unread.
    if lhs.ndim == 2 or values.ndim > 1 or a.shape[0] > a.nnz + a.shape[1]:
        return matmul("matmul", a, values, lhs.mT, True).mT
    xp, leading = a.context.xp, lhs.shape[:-1]
    rows = xp.reshape(lhs, (math.prod(leading), a.shape[0]))
    product = matmul("matmul", a, values, rows.mT, True).mT
    return xp.reshape(product, (*leading, a.shape[1]))


def sampled_matmul(a: Pattern, values: Array, lhs: Array, rhs: Array) -> Parts:
    """Of the values, only the dtype counts: it is that of a product of integers."""
    return a, a.bound(_bind_sampled_matmul, (lhs, rhs), values.dtype)(lhs, rhs, a)


def _sampled_operands(a: Pattern, lhs: Array, rhs: Array) -> tuple[Array, Array]:
    op, context = "sampled_matmul", a.context
    lhs, rhs = context.operand(op, "lhs", lhs, a.device), context.operand(op, "rhs", rhs, a.device)
    check_sampled_matmul(op, a.shape, lhs.shape, rhs.shape)
    return lhs, rhs


def _bind_sampled_matmul(a: Pattern, has_form: bool, lhs: Array, rhs: Array, dtype: DType) -> Call:
    context = a.context
    if has_form:
        left, right = _sampled_operands(a, lhs, rhs)
        if left is lhs and right is rhs and lhs.dtype == rhs.dtype and context.supports(lhs):
            return context.bind(primitives.sampled_matmul, (lhs, rhs, a))
    return partial(_cast_and_sample, dtype)


def _cast_and_sample(dtype: DType, lhs: Array, rhs: Array, a: Pattern) -> Array:
    context, autocast = a.context, a.context.capabilities.autodiff.autocast
    default = default_float(context.xp) if dtype == context.boolean else dtype
    lhs, rhs = context.promote("sampled_matmul", *_sampled_operands(a, lhs, rhs), default=default)
    return context.call(primitives.sampled_matmul, autocast(lhs), autocast(rhs), a)


def _product_structure(op: str, left: Pattern, right: Pattern, item_size: int) -> Pattern:
    product = left.sibling(left.context.backend.csr_product_pattern(left.handle, right.handle))
    # The backend has seen that the pattern fits, but does not know the values' dtype.
    left.context.require_memory(op, f"a product of {product.nnz} entries", product.nnz * (4 + item_size), left.device)
    return product


def sparse_operands(
    op: str, pattern: Pattern | None, left: Pattern, left_values: Array, right: Pattern, right_values: Array
) -> list[Array]:
    """Validate the operands of a sparse product, and return their values in one dtype."""
    left.check_compatible(op, right)
    check_product(op, left.shape, right.shape, None if pattern is None else pattern.shape)
    broadcast(op, left_values.shape[:-1], right_values.shape[:-1])
    return left.context.promote(op, left_values, right_values)


def sparse_matmul(
    op: str, pattern: Pattern | None, left: Pattern, left_values: Array, right: Pattern, right_values: Array
) -> Parts:
    """Return `L @ R` on `pattern`, or on the product's own pattern if that is None."""
    context = left.context
    left_values, right_values = sparse_operands(op, pattern, left, left_values, right, right_values)
    if pattern is None:
        pattern = context.eagerly(_product_structure, op, left, right, context.item_size(left_values))
    pattern.check_compatible(op, left)
    return pattern, context.call(
        primitives.sampled_sparse_matmul, left_values, right_values, pattern, left, right, False, False
    )
