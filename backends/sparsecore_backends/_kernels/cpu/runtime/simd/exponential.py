"""The exponential of a vector, for softmax."""

from __future__ import annotations

import decimal
import math
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir

from ..lowering import intrinsic
from .vector import FUSABLE

# log(2) is taken in two parts. The first has so few bits that its product with an exponent is exact.
_LOG2_HIGH = {32: round(math.log(2) * 2**15) / 2**15, 64: round(math.log(2) * 2**40) / 2**40}
# By the bits of a number: where Taylor's series is within half a unit in the last place.
_DEGREES = {32: 7, 64: 13}
# A power of two is made this much larger, so that it is a normal number where the result is not.
_HEADROOM = 64


@intrinsic
def exp(_: Any, vector: Any) -> Any:
    """Return `exp(x)` for `x <= 0`, to about a unit in the last place. It is `2**n * exp(r)` with a small `r`."""
    bits = vector.real.bitwidth
    limits, high, precise = np.finfo(f"float{bits}"), _LOG2_HIGH[bits], decimal.Context(40)
    low = float(precise.subtract(precise.ln(2), decimal.Decimal(high)))

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        constant, words = partial(ir.Constant, args[0].type), ir.VectorType(ir.IntType(bits), vector.lanes)

        def multiply_add(first: Any, second: Any, third: Any) -> Any:
            return builder.fadd(builder.fmul(first, second, flags=FUSABLE), third, flags=FUSABLE)

        # Arithmetic that underflows is slow, so those lanes work on 0.
        vanishes = builder.fcmp_ordered("<", args[0], constant(math.log(limits.smallest_subnormal) - math.log(2)))
        x = builder.select(vanishes, constant(0.0), args[0])
        # Adding this rounds to a whole number, and leaves the biased exponent in the lowest bits.
        rounder = constant(1.5 * 2**limits.nmant + limits.maxexp - 1 + _HEADROOM)
        rounded = multiply_add(x, constant(1 / math.log(2)), rounder)
        n = builder.fsub(rounded, rounder)
        r = multiply_add(n, constant(-low), multiply_add(n, constant(-high), x))
        series = constant(1 / math.factorial(_DEGREES[bits]))
        for degree in reversed(range(_DEGREES[bits])):
            series = multiply_add(series, r, constant(1 / math.factorial(degree)))
        power = builder.bitcast(builder.shl(builder.bitcast(rounded, words), ir.Constant(words, limits.nmant)), x.type)
        result = builder.fmul(builder.fmul(series, power), constant(2.0**-_HEADROOM))
        return builder.select(vanishes, constant(0.0), result)

    return vector(vector), emit
