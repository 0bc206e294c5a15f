"""`add(left_values, right_values, union, left_entries, right_entries, alpha, beta)`.

The entries are those of `union.plan`. They are arguments for the sake of the gradient, which a graph must hold.
"""

from __future__ import annotations

from functools import partial
from typing import Any

from .._contract.aliases import Array
from .._contract.primitive import Derivative, Method, Primitive, Rounding
from .._contract.protocol import CsrAddition
from .._dispatch.context import Context
from .._pattern.pattern import Union
from . import traceable


def _adjoint(side: int, context: Context, grad: Array, *args: Any) -> Array:
    entries, factor = args[3:5][side], args[5:][side]
    # Users hold a plan's entries, so they get the library's `take`, which checks bounds.
    taken = context.xp.take(grad, entries, axis=-1)
    if factor == 1:
        return taken
    return taken * (factor.conjugate() if isinstance(factor, complex) else factor)


def _arguments(left_values: Array, right_values: Array, union: Union, *rest: Any) -> tuple[Any, ...]:
    alpha, beta = rest[2:]
    return union.plan, left_values, right_values, alpha, beta


def _operand_shapes(left_values: Array, right_values: Array, union: Union, *rest: Any) -> tuple[tuple[int], ...]:
    nnz_of = union.context.backend.csr_nnz
    return (nnz_of(union.plan.left),), (nnz_of(union.plan.right),)


def _terms(longest_line: Any, plan: CsrAddition[Any, Any], *rest: Any) -> int:
    return int(longest_line(plan.left) + longest_line(plan.right))


add = Primitive(
    "add",
    ranks=(1, 1),
    operand_shapes=_operand_shapes,
    core_shape=lambda left_values, right_values, union, *rest: (union.nnz,),
    traceable=traceable.add,
    method=Method("csr_add", _arguments, batched=True, rounding=Rounding(_terms)),
    derivative=Derivative("linear", (partial(_adjoint, 0), partial(_adjoint, 1))),
)
