"""Arithmetic for the rules of forward mode.

Inside a rule for tangents, torch does not differentiate its own operators, so a second derivative would silently
lose terms. It does differentiate primitives.
"""

from __future__ import annotations

import operator
from collections.abc import Callable

from .._contract.aliases import Array
from .._contract.primitive import Derivative, Primitive
from .casts import conjugate


def _entrywise(name: str, function: Callable[[Array, Array], Array], derivative: Derivative) -> Primitive:
    return Primitive(
        name,
        ranks=(1, 1),
        operand_shapes=None,
        core_shape=lambda first, second: (first.shape[-1],),
        kernel=lambda context, first, second: function(first, second),
        elementwise=True,
        derivative=derivative,
    )


plus = _entrywise("plus", operator.add, Derivative("linear", (lambda context, grad, *_: grad,) * 2))
minus = _entrywise(
    "minus", operator.sub, Derivative("linear", (lambda context, grad, *_: grad, lambda context, grad, *_: -grad))
)
times = _entrywise(
    "times",
    operator.mul,
    Derivative(
        "bilinear",
        (
            lambda context, grad, first, second: grad * conjugate(context, second),
            lambda context, grad, first, second: grad * conjugate(context, first),
        ),
    ),
)
