"""Derivatives that sparsecore does not have. They raise, where autodiff would otherwise take them for zero."""

from __future__ import annotations

from .._contract.aliases import Array
from .._contract.errors import UnsupportedError
from .._contract.primitive import Derivative, Primitive
from .._dispatch.context import Context

OF_VECTORS, OF_INVERSE = range(2)

_MESSAGES = (
    "Eigenvectors and singular vectors have no derivative here. So their values have a first derivative only, in "
    "reverse mode. To use the vectors as constants, detach them, or pass them through jax.lax.stop_gradient.",
    "The selected inverse has no derivative here, and so logdet has no second one. To use it as a constant, detach "
    "its values, or pass them through jax.lax.stop_gradient.",
)


def _zero_or_refused(context: Context, change: Array, size: int, what: int) -> Array:
    """Any linear map takes zero to zero, and zeros are the gradient of the part of a result that nobody used."""
    if context.xp.any(change != 0):
        raise UnsupportedError(_MESSAGES[what])
    return context.xp.zeros((*change.shape[:-1], size), dtype=change.dtype, device=change.device)


missing: Primitive = Primitive(
    "missing",
    ranks=(1,),
    operand_shapes=None,
    core_shape=lambda change, size, what: (size,),
    kernel=_zero_or_refused,
    traceable=None,
    elementwise=True,
    derivative=Derivative(
        "linear", (lambda context, grad, change, size, what: context.call(missing, grad, change.shape[-1], what),)
    ),
)
