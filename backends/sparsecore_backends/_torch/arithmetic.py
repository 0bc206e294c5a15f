"""Arithmetic for the rules of forward mode.

Inside a `Function`'s `jvp`, torch does not differentiate its own operators, so a second derivative would silently
lose terms. It does differentiate other `Function`s, so there the operators are wrapped as primitives.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

import torch

from sparsecore.extensions import Derivative, Primitive


def _wrapped(function: Callable[..., Any], derivative: Derivative) -> Primitive:
    return Primitive(
        f"torch_{function.__name__}",
        lambda context, first, second: function(first, second),
        ranks=(1, 1),
        core_shape=lambda first, second: (first.shape[-1],),
        elementwise=True,
        derivative=derivative,
    )


_PLUS = _wrapped(operator.add, Derivative("linear", (lambda context, grad, *_: grad,) * 2))
_MINUS = _wrapped(operator.sub, Derivative("linear", (lambda context, grad, *_: grad, lambda context, grad, *_: -grad)))
_TIMES = _wrapped(
    operator.mul,
    Derivative(
        "bilinear",
        (
            lambda context, grad, first, second: grad * second.conj(),
            lambda context, grad, first, second: grad * first.conj(),
        ),
    ),
)
WRAPPED = {primitive.name: primitive for primitive in (_PLUS, _MINUS, _TIMES)}


class TangentContext:
    """All that `tangent` uses of a context."""

    def __init__(self, context: Any) -> None:
        self.call = context.checking.call
        self.xp = SimpleNamespace(
            add=partial(self.call, _PLUS),
            subtract=partial(self.call, _MINUS),
            multiply=partial(self.call, _TIMES),
            zeros_like=torch.zeros_like,
        )
