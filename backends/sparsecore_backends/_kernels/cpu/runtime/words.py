"""Intrinsics for code that threads share: atomic machine words, and calls to C. Addresses are plain integers."""

from __future__ import annotations

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from .lowering import intrinsic

_WORD = types.int64
_LLVM_WORD = ir.IntType(64)


def _pointer(builder: Any, address: Any, field: Any) -> Any:
    return builder.gep(builder.inttoptr(address, _LLVM_WORD.as_pointer()), [field])


@intrinsic
def read(_: Any, address: Any, field: Any) -> Any:
    """Return word number `field` of the record at `address`."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.load_atomic(_pointer(builder, *args), "seq_cst", 8)

    return _WORD(_WORD, _WORD), emit


def _update(operation: str) -> Any:
    def update(_: Any, address: Any, field: Any, value: Any) -> Any:
        def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
            return builder.atomic_rmw(operation, _pointer(builder, *args[:2]), args[2], "seq_cst")

        return _WORD(_WORD, _WORD, _WORD), emit

    return intrinsic(update)


# Each changes a word, and returns what it was.
write, add, mask = map(_update, ("xchg", "add", "and"))


@intrinsic
def replace(_: Any, address: Any, field: Any, old: Any, new: Any) -> Any:
    """Write `new` if the word is still `old`, and tell whether it was."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.extract_value(builder.cmpxchg(_pointer(builder, *args[:2]), *args[2:], "seq_cst"), 1)

    return types.boolean(_WORD, _WORD, _WORD, _WORD), emit


def _emit_call(builder: Any, address: Any, arguments: list[Any]) -> None:
    signature = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments])
    builder.call(builder.inttoptr(address, signature.as_pointer()), arguments)


@intrinsic
def call(_: Any, function: Any, arguments: Any) -> Any:
    """Call a C function with a tuple of integers and pointers, and ignore its result."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        _emit_call(builder, args[0], cgutils.unpack_tuple(builder, args[1]))

    return types.void(_WORD, types.UniTuple(_WORD, len(arguments))), emit


@intrinsic
def nanoseconds(_: Any, timespec_get: Any) -> Any:
    """Return the time from C's `timespec_get`. The clock can be set, so a difference may be anything."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        time = cgutils.alloca_once_value(builder, ir.ArrayType(_LLVM_WORD, 2)([0, 0]))
        time_utc = cgutils.int32_t(1)
        _emit_call(builder, args[0], [time, time_utc])
        seconds, rest = cgutils.unpack_tuple(builder, builder.load(time))
        return builder.add(builder.mul(seconds, _LLVM_WORD(10**9)), rest)

    return _WORD(_WORD), emit
