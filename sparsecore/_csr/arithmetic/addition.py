"""Sums of two sparse matrices."""

from __future__ import annotations

import weakref
from typing import Any

import numpy as np

from ..._contract.aliases import Array
from ..._contract.data import read_only
from ..._contract.errors import DTypeError, FormatError, ShapeError
from ..._contract.protocol import CsrAddition
from ..._contract.shapes import broadcast
from ..._pattern.pattern import Parts, Pattern, Union
from ..._pattern.plans import has_pattern_of
from ..._primitives.addition import add
from ..._validate.arrays import type_name
from ..._validate.operands import check_same_shape
from ..._validate.values import as_scalar

# A user's plan has copies of the entries. This finds the plan that kernels read, whose arrays nobody else has.
_kernels_plans: weakref.WeakKeyDictionary[CsrAddition[Any, Any], CsrAddition[Any, Any]] = weakref.WeakKeyDictionary()
# The sums of one plan share a pattern, and so whatever is derived from it or bound for it.
_outputs: weakref.WeakKeyDictionary[CsrAddition[Any, Any], tuple[Union, Pattern]] = weakref.WeakKeyDictionary()


def _check(op: str, left: Pattern, right: Pattern) -> None:
    left.check_compatible(op, right)
    check_same_shape(op, left.shape, right.shape, "the other operand")


def _prepare(left: Pattern, right: Pattern) -> CsrAddition[Any, Any]:
    return left.context.backend.csr_add_prepare(left.handle, right.handle)


def _for_user(left: Pattern, right: Pattern) -> CsrAddition[Any, Any]:
    own = _prepare(left, right)
    entries = map(left.context.copy, (own.left_entries, own.right_entries))
    locked = [read_only(array) if isinstance(array, np.ndarray) else array for array in entries]
    plan = CsrAddition(own.left, own.right, own.output, locked[0], locked[1])
    _kernels_plans[plan] = own
    return plan


def _adopted(a: Pattern, plan: CsrAddition[Any, Any]) -> CsrAddition[Any, Any]:
    entries = [a.context.adopted(array, a.device) for array in (plan.left_entries, plan.right_entries)]
    adopted = CsrAddition(plan.left, plan.right, plan.output, entries[0], entries[1])
    _kernels_plans[adopted] = _kernels_plans[plan]
    return adopted


def prepare(op: str, left: Pattern, right: Pattern) -> CsrAddition[Any, Any]:
    _check(op, left, right)
    plan = left.context.eagerly(_for_user, left, right)
    return _adopted(left, plan) if left.context.takes_numpy else plan


def _output(left: Pattern, right: Pattern, plan: CsrAddition[Any, Any] | None, op: str) -> tuple[Union, Pattern]:
    """Return the union twice: with its plan, for the kernel, and without, so that the sum does not keep the plan."""
    if plan is None:
        plan = _prepare(left, right)
        return Union(left, plan), left.sibling(plan.output)
    if not isinstance(plan, CsrAddition):
        raise DTypeError(f"{op}: plan must come from add_prepare; got {type_name(plan)}.")
    for side, pattern, handle in (("left", left, plan.left), ("right", right, plan.right)):
        if not has_pattern_of(pattern, handle):
            raise ShapeError(
                f"{op}: the plan was made for another {side} pattern. Make one with A.add_prepare(B), "
                "with the operands in the same order."
            )
    if (own := _kernels_plans.get(plan)) is None:
        own = _kernels_plans[plan] = _made_again(op, left, right, plan)
    if (found := _outputs.get(plan)) is None or found[0].context is not left.context:
        found = _outputs[plan] = Union(left, own), left.sibling(own.output)
    return found


def _made_again(op: str, left: Pattern, right: Pattern, given: CsrAddition[Any, Any]) -> CsrAddition[Any, Any]:
    """Return our own plan in place of an equal one that `prepare` did not make, and that anyone may have altered."""
    own, to_host = _prepare(left, right), left.context.backend.to_host
    pairs = (own.left_entries, given.left_entries), (own.right_entries, given.right_entries)
    if not has_pattern_of(left.sibling(own.output), given.output) or not all(
        left.context.is_own(theirs) and np.array_equal(to_host(ours), to_host(theirs)) for ours, theirs in pairs
    ):
        raise FormatError(f"{op}: the plan's entries are not those that add_prepare made. Make it again.")
    return own


def _factor(op: str, a: Pattern, values: Array, factor: Any) -> tuple[Array, complex]:
    """Split a coefficient into values and a Python number. An array one keeps its gradient this way."""
    if (number := as_scalar(factor)) is not None:
        return values, number
    factor = a.context.operand(op, "a coefficient that is not a number", factor, a.device)
    if factor.ndim != 0:
        raise ShapeError(f"{op}: a coefficient must be a number or a 0-D array; got shape {tuple(factor.shape)}.")
    values, factor = a.context.promote(op, values, factor)
    return values * factor, 1


def add_scaled(
    op: str,
    left: Pattern,
    left_values: Array,
    right: Pattern,
    right_values: Array,
    alpha: Any = 1,
    beta: Any = 1,
    plan: CsrAddition[Any, Any] | None = None,
) -> Parts:
    context = left.context
    broadcast(op, left_values.shape[:-1], right_values.shape[:-1])
    _check(op, left, right)
    left_values, alpha = _factor(op, left, left_values, alpha)
    right_values, beta = _factor(op, right, right_values, beta)
    complex_ = isinstance(alpha, complex) or isinstance(beta, complex)
    left_values, right_values = context.promote(op, left_values, right_values, complex_=complex_)
    if plan is None and not context.differentiates:
        found = context.capabilities.kernel("csr_plain_add")(
            left.handle, left_values, right.handle, right_values, alpha, beta
        )
        if found is not NotImplemented:
            return left.sibling(found[0]), found[1]
    union, output = context.eagerly(_output, left, right, plan, op)
    entries = union.plan.left_entries, union.plan.right_entries
    return output, context.call(add, left_values, right_values, union, *entries, alpha, beta)


def plus_zero(a: Pattern, values: Array, other: object) -> Parts:
    """Return a copy, so that Python's `sum` can start from its 0. No other number can be added."""
    if as_scalar(other) != 0:
        raise refusal(other)
    return a, a.context.copy(values)


def refusal(other: object) -> DTypeError:
    """Say why `other` cannot be added to a sparse matrix."""
    if hasattr(other, "nnz"):
        return DTypeError(f"Only a CsrTensor can be added to one; got {type_name(other)}. Convert it with from_scipy.")
    return DTypeError(
        f"Adding {type_name(other)} to a CsrTensor would make it dense. Use A.toarray() + x for "
        "that, or A.with_values(A.values + x) to change the stored entries alone. "
        "If SciPy or another library is adding it, pass that A.to_scipy()."
    )
