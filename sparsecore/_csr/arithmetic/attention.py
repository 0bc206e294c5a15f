"""`A.attention`: validation, promotion, and one primitive."""

from __future__ import annotations

import math
import numbers
from typing import Any

from ..._contract.aliases import Array
from ..._contract.dtypes import default_float
from ..._contract.errors import DTypeError, ShapeError
from ..._contract.shapes import broadcast, dims
from ..._pattern.pattern import Pattern
from ..._primitives import attention as primitives
from ..._validate.arrays import is_array, type_name

_OP = "attention"


def _require_shapes(a: Pattern, q: Array, k: Array, v: Array) -> None:
    for name, operand, rows in (("q", q, a.shape[0]), ("k", k, a.shape[1]), ("v", v, a.shape[1])):
        if operand.ndim < 2 or operand.shape[-2] != rows:
            has_heads_last = operand.ndim > 2 and operand.shape[-3] == rows
            hint = f" Heads go before the rows: swap axes -3 and -2 of {name}, which copies nothing." * has_heads_last
            raise ShapeError(
                f"{_OP}: A is {dims(a.shape)}, so {name} needs shape (..., {rows}, width); "
                f"got {tuple(operand.shape)}.{hint}"
            )
    if q.shape[-1] != k.shape[-1]:
        raise ShapeError(f"{_OP}: q and k must have one width; got {q.shape[-1]} and {k.shape[-1]}.")


def attention(a: Pattern, q: Any, k: Any, v: Any, scale: Any) -> Array:
    context, xp = a.context, a.context.xp
    q, k, v = [context.operand(_OP, name, operand, a.device) for name, operand in (("q", q), ("k", k), ("v", v))]
    _require_shapes(a, q, k, v)
    if scale is None:
        scale = 1 / math.sqrt(max(1, q.shape[-1]))
    elif not isinstance(scale, numbers.Real):
        if not is_array(scale):
            raise DTypeError(f"{_OP}: scale must be a real number or an array; got {type_name(scale)}.")
        if scale.ndim and scale.shape[-1] != 1:
            raise ShapeError(f"{_OP}: for one scale for each head, give it shape (H, 1, 1); got {tuple(scale.shape)}.")
        # It may be learned, or differ from head to head.
        q, scale = q * context.operand(_OP, "scale", scale, a.device), 1.0
    operands = context.promote(_OP, q, k, v, default=default_float(xp))
    context.require_real(_OP, operands[0])
    leading = broadcast(_OP, *[operand.shape[:-2] for operand in operands])
    # The last leading axis is the primitive's axis of heads.
    heads, autocast = leading[-1:] or (1,), context.capabilities.autodiff.autocast
    stacks = [xp.broadcast_to(autocast(one), (*one.shape[:-3], *heads, *one.shape[-2:])) for one in operands]
    if len(leading) > 1 and math.prod(leading[:-1]) == 1:
        # The result of a batch is copied together, and so are its gradients. A batch of one needs none of that.
        stacks = [xp.reshape(stack, stack.shape[-3:]) for stack in stacks]
    result = context.call(primitives.attention, *stacks, a, float(scale))
    return result if result.ndim == len(leading) + 2 else xp.reshape(result, (*leading, *result.shape[-2:]))
