"""`logdet(values, system)` of a positive definite matrix, and its gradient, `selected_inverse(values, system)`.

That has the inverse's element at each entry, so each duplicate gets the whole of it.
"""

from __future__ import annotations

from .._contract.aliases import Array
from .._contract.primitive import Derivative, Primitive
from .._dispatch.context import Context
from .casts import conjugate
from .missing import OF_INVERSE, missing
from .solves import System


def _logdet_gradient(context: Context, grad: Array, values: Array, system: System) -> Array:
    return grad * context.call(selected_inverse, values, system)


def _logdet_tangent(context: Context, tangent: Array, values: Array, system: System) -> Array:
    terms = tangent * conjugate(context, context.call(selected_inverse, values, system))
    return context.xp.sum(terms, axis=-1, keepdims=True)


logdet = Primitive(
    "logdet",
    ranks=(1,),
    operand_shapes=lambda values, a: ((a.nnz,),),
    core_shape=lambda values, a: (1,),
    kernel=lambda context, values, system: system.factors.logdet(system.pattern, values),
    traceable=None,
    elementwise=True,
    derivative=Derivative("general", (_logdet_gradient,), (_logdet_tangent,)),
)


def _of_inverse(context: Context, change: Array, inverse: Array, system: System) -> Array:
    return context.call(missing, change, system.nnz, OF_INVERSE)


selected_inverse = Primitive(
    "selected_inverse",
    ranks=(1,),
    operand_shapes=lambda values, a: ((a.nnz,),),
    core_shape=lambda values, a: (a.nnz,),
    kernel=lambda context, values, system: system.factors.selected_inverse(system.pattern, values),
    traceable=None,
    elementwise=True,
    derivative=Derivative("general", (_of_inverse,), (_of_inverse,)),
)
