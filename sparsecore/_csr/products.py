"""Matrix products: validation, promotion, and one primitive each."""

from __future__ import annotations

import math

from .._contract.aliases import Array
from .._contract.errors import ShapeError
from .._contract.shapes import broadcast, dims
from .._pattern.structure import Parts, Structure
from .._primitives import products as primitives
from .._validate.operands import check_matmul, check_product, check_sampled_matmul


def dense_operands(op: str, a: Structure, values: Array, rhs: Array, transpose: bool) -> tuple[Array, Array]:
    """Validate the operands of a product, and then cast them."""
    a.check_still_fit(values)
    rhs = a.context.operand(op, "rhs", rhs, a.device)
    check_matmul(op, a.shape, rhs.shape, transpose)
    return in_one_dtype(op, a, values, rhs)


def in_one_dtype(op: str, a: Structure, values: Array, rhs: Array) -> tuple[Array, Array]:
    """Return the values and `rhs` in the product's dtype, with a vector as one column."""
    context = a.context
    if rhs.dtype != values.dtype:
        values, rhs = context.promote(op, values, rhs)
    if (autocast := context.capabilities.autodiff.autocast) is not None:
        values, rhs = autocast(values), autocast(rhs)
    return values, rhs[:, None] if rhs.ndim == 1 else rhs


def matmul(op: str, a: Structure, values: Array, rhs: Array, transpose: bool) -> Array:
    """Return `A @ rhs` or `A.mT @ rhs`. The values need not have been checked: a shortcut does that itself."""
    shortcut = a.context.capabilities.kernels.csr_plain_matmul
    if shortcut is not None and not transpose:
        product = shortcut(a.handle, values, rhs)
        if product is not NotImplemented:
            return product
    values, matrix = dense_operands(op, a, values, rhs, transpose)
    product = a.context.call(primitives.matmul, values, matrix, a, transpose)
    return product[..., 0] if rhs.ndim == 1 else product


def dense_matmul(lhs: Array, a: Structure, values: Array) -> Array:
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
    if leading[-1] == 1:
        # The result for a stack of single rows is contiguous, so that programs can view it in any shape.
        product = xp.reshape(product, (math.prod(product.shape),))
    return xp.reshape(product, (*leading, a.shape[1]))


def sampled_matmul(a: Structure, values: Array, lhs: Array, rhs: Array) -> Parts:
    op, context = "sampled_matmul", a.context
    lhs, rhs = context.operand(op, "lhs", lhs, a.device), context.operand(op, "rhs", rhs, a.device)
    check_sampled_matmul(op, a.shape, lhs.shape, rhs.shape)
    lhs, rhs = context.promote(op, lhs, rhs, default=values.dtype)
    if (autocast := context.capabilities.autodiff.autocast) is not None:
        lhs, rhs = autocast(lhs), autocast(rhs)
    return a, context.call(primitives.sampled_matmul, lhs, rhs, a)


def _product_structure(op: str, left: Structure, right: Structure, item_size: int) -> Structure:
    product = left.sibling(left.context.backend.csr_product_pattern(left.handle, right.handle))
    # The backend has seen that the pattern fits, but does not know the values' dtype.
    left.context.require_memory(op, f"a product of {product.nnz} entries", product.nnz * (4 + item_size), left.device)
    return product


def sparse_matmul(
    op: str, pattern: Structure | None, left: Structure, left_values: Array, right: Structure, right_values: Array
) -> Parts:
    """Return `L @ R` on `pattern`, or on the product's own pattern if that is None."""
    context = left.context
    left.check_compatible(op, right)
    check_product(op, left.shape, right.shape, None if pattern is None else pattern.shape)
    broadcast(op, left_values.shape[:-1], right_values.shape[:-1])
    left_values, right_values = context.promote(op, left_values, right_values)
    if pattern is None:
        pattern = context.eagerly(_product_structure, op, left, right, context.item_size(left_values))
    pattern.check_compatible(op, left)
    return pattern, context.call(
        primitives.sampled_sparse_matmul, left_values, right_values, pattern, left, right, False, False
    )
