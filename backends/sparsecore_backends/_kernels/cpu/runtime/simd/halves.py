"""Half precision in memory. Numba has no type for it, so kernels see bfloat16 as int16 and float16 as uint16.

The loads of `simd` widen both to float32, and its stores round back.
"""

from __future__ import annotations

from typing import Any

from llvmlite import ir
from numba import types

_I16, _I32 = ir.IntType(16), ir.IntType(32)
_QUIET_NAN = 0x7FC0


def computed(stored: Any) -> Any:
    """Return the type that numbers of the `stored` type have in registers."""
    return types.float32 if stored in (types.int16, types.uint16) else stored


def _like(vector: Any, element: Any) -> Any:
    return ir.VectorType(element, vector.type.count)


def widen(builder: Any, stored: Any, vector: Any) -> Any:
    floats, words = _like(vector, ir.FloatType()), _like(vector, _I32)
    if stored == types.int16:
        return builder.bitcast(builder.shl(builder.zext(vector, words), ir.Constant(words, 16)), floats)
    if stored == types.uint16:
        return builder.fpext(builder.bitcast(vector, _like(vector, ir.HalfType())), floats)
    return vector


def narrow(builder: Any, stored: Any, vector: Any) -> Any:
    """Round to the nearest, and ties to even."""
    halves, words = _like(vector, _I16), _like(vector, _I32)
    if stored == types.uint16:
        return builder.bitcast(builder.fptrunc(vector, _like(vector, ir.HalfType())), halves)
    if stored != types.int16:
        return vector
    bits, sixteen = builder.bitcast(vector, words), ir.Constant(words, 16)
    is_odd = builder.and_(builder.lshr(bits, sixteen), ir.Constant(words, 1))
    rounded = builder.lshr(builder.add(builder.add(bits, ir.Constant(words, 0x7FFF)), is_odd), sixteen)
    is_nan = builder.fcmp_unordered("uno", vector, vector)
    return builder.trunc(builder.select(is_nan, ir.Constant(words, _QUIET_NAN), rounded), halves)
