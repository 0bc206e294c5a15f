"""Explicit vectors for Numba kernels. LLVM maps them to whatever registers the CPU has.

A complex vector holds interleaved real and imaginary parts, as memory does.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import models, register_model

from .lowering import intrinsic

_I32 = ir.IntType(32)
_FUSABLE = ["contract"]


class Vector(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        self.is_complex = isinstance(dtype, types.Complex)
        self.real = dtype.underlying_float if self.is_complex else dtype
        self.reals = lanes * (2 if self.is_complex else 1)
        super().__init__(f"Vector[{dtype}, {lanes}]")


class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(manager.lookup(vector.real).get_value_type(), vector.reals))


register_model(Vector)(_VectorModel)


def _pick(builder: Any, vector: Any, picks: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.Constant(ir.VectorType(_I32, len(picks)), picks))


def _pointer(context: Any, builder: Any, kind: Any, array: Any, position: list[Any], lanes: int) -> Any:
    """Point at the first of `lanes` elements along the last axis. The position has one word for each axis."""
    array, (*row, column) = context.make_array(kind)(context, builder, array), position
    if context.enable_boundscheck:
        sizes = cgutils.unpack_tuple(builder, array.shape)
        for index, size in zip(
            (*position, builder.add(column, column.type(lanes - 1))), (*sizes, sizes[-1]), strict=True
        ):
            cgutils.do_boundscheck(context, builder, index, size)
    start = builder.bitcast(array.data, cgutils.voidptr_t)
    if row:
        start = builder.gep(start, [builder.mul(row[0], builder.extract_value(array.strides, 0))])
    return builder.gep(builder.bitcast(start, array.data.type), [column])


def _address(context: Any, builder: Any, signature: Any, args: Any, vector: Vector) -> Any:
    """Point at a vector, given as the first arguments: a matrix, row and column, or a flat array and position."""
    kind = signature.args[0]
    position = [context.cast(builder, args[at], signature.args[at], types.intp) for at in range(1, 1 + kind.ndim)]
    first = _pointer(context, builder, kind, args[0], position, vector.lanes)
    return builder.bitcast(first, context.get_value_type(vector).as_pointer())


def _lanes(given: Any) -> int:
    """A length is given as a constant, or as another vector of that length."""
    return int(given.lanes if isinstance(given, Vector) else given.literal_value)


@intrinsic
def zeros(_: Any, like: Any, lanes: Any) -> Any:
    vector = Vector(like.dtype, _lanes(lanes))
    return vector(like, lanes), lambda context, *_: ir.Constant(context.get_value_type(vector), None)


@intrinsic
def load(_: Any, array: Any, row: Any, column: Any, lanes: Any) -> Any:
    vector = Vector(array.dtype, _lanes(lanes))

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args, vector), align=1)

    return vector(array, row, column, lanes), emit


@intrinsic
def load_flat(_: Any, array: Any, start: Any, lanes: Any) -> Any:
    vector = Vector(array.dtype, _lanes(lanes))

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args, vector), align=1)

    return vector(array, start, lanes), emit


@intrinsic
def places(_: Any, indices: Any, start: Any, count: Any) -> Any:
    """Return `count` indices as a tuple of unsigned words, for `gather` and `scatter`."""
    length, word, width = _lanes(count), cgutils.intp_t, indices.dtype.bitwidth

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first = _pointer(
            context, builder, indices, args[0], [context.cast(builder, args[1], start, types.intp)], length
        )
        words, found = builder.bitcast(first, word.as_pointer()), []
        # Loads are the scarce resource, so one fetches a whole word of indices.
        for at, shift in (divmod(lane * width, word.width) for lane in range(length)):
            packed = builder.load(builder.gep(words, [word(at)]), align=1)
            found.append(builder.and_(builder.lshr(packed, word(shift)), word(2**width - 1)))
        return cgutils.pack_array(builder, found)

    return types.UniTuple(types.uintp, length)(indices, start, count), emit


@intrinsic
def every(_: Any, start: Any, step: Any, count: Any) -> Any:
    """Return `count` places that lie `step` apart, for `gather` and `scatter`."""
    length = _lanes(count)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        found = [builder.add(args[0], builder.mul(args[1], cgutils.intp_t(lane))) for lane in range(length)]
        return cgutils.pack_array(builder, found)

    return types.UniTuple(types.uintp, length)(types.uintp, types.uintp, count), emit


@intrinsic
def gather(_: Any, array: Any, at: Any) -> Any:
    """Return the elements at a tuple of places. Plain loads beat the gather instruction on most CPUs."""
    vector = Vector(array.dtype, at.count)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        result = ir.Constant(context.get_value_type(vector), None)
        numbers: list[Any] = []
        for place in cgutils.unpack_tuple(builder, args[1]):
            element = builder.load(_pointer(context, builder, array, args[0], [place], 1))
            numbers += cgutils.unpack_tuple(builder, element, 2) if vector.is_complex else [element]
        for lane, number in enumerate(numbers):
            result = builder.insert_element(result, number, _I32(lane))
        return result

    return vector(array, at), emit


@intrinsic
def scatter(_: Any, array: Any, at: Any, vector: Any) -> Any:
    """Store the lanes at a tuple of places, in order."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        parts = vector.reals // vector.lanes
        for lane, place in enumerate(cgutils.unpack_tuple(builder, args[1])):
            numbers = [builder.extract_element(args[2], _I32(lane * parts + part)) for part in range(parts)]
            element = cgutils.make_anonymous_struct(builder, numbers) if vector.is_complex else numbers[0]
            builder.store(element, _pointer(context, builder, array, args[0], [place], 1))
        return context.get_dummy_value()

    return types.void(array, at, vector), emit


@intrinsic
def store(_: Any, array: Any, row: Any, column: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[3], _address(context, builder, signature, args, vector), align=1)
        return context.get_dummy_value()

    return types.void(array, row, column, vector), emit


@intrinsic
def store_flat(_: Any, array: Any, start: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[2], _address(context, builder, signature, args, vector), align=1)
        return context.get_dummy_value()

    return types.void(array, start, vector), emit


@intrinsic
def stream(_: Any, array: Any, row: Any, column: Any, vector: Any) -> Any:
    """Store whole, aligned cache lines past the cache, which saves reading them first. End with `fence`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        stored = builder.store(args[3], _address(context, builder, signature, args, vector), align=64)
        stored.set_metadata("nontemporal", builder.module.add_metadata([_I32(1)]))
        return context.get_dummy_value()

    return types.void(array, row, column, vector), emit


@intrinsic
def fence(_: Any) -> Any:
    def emit(context: Any, builder: Any, *_: Any) -> Any:
        builder.fence("seq_cst")
        return context.get_dummy_value()

    return types.void(), emit


def _emit_prefetch(context: Any, builder: Any, signature: Any, args: Any, vector: Vector) -> Any:
    start = builder.bitcast(_address(context, builder, signature, args, vector), cgutils.voidptr_t)
    kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _I32, _I32, _I32])
    fetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    for offset in range(0, vector.lanes * vector.dtype.bitwidth // 8, 64):
        builder.call(fetch, [builder.gep(start, [_I32(offset)]), _I32(0), _I32(3), _I32(1)])
    return context.get_dummy_value()


@intrinsic
def prefetch(_: Any, array: Any, row: Any, column: Any, lanes: Any) -> Any:
    """Start fetching the cache lines of what `load` would read."""
    return types.void(array, row, column, lanes), partial(_emit_prefetch, vector=Vector(array.dtype, _lanes(lanes)))


@intrinsic
def prefetch_flat(_: Any, array: Any, place: Any) -> Any:
    return types.void(array, place), partial(_emit_prefetch, vector=Vector(array.dtype, 1))


@intrinsic
def splat(_: Any, scalar: Any, lanes: Any) -> Any:
    vector = Vector(scalar, _lanes(lanes))

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        parts = cgutils.unpack_tuple(builder, args[0], 2) if vector.is_complex else [args[0]]
        packed = ir.Constant(ir.VectorType(parts[0].type, len(parts)), None)
        for at, part in enumerate(parts):
            packed = builder.insert_element(packed, part, _I32(at))
        return _pick(builder, packed, list(range(len(parts))) * vector.lanes)

    return vector(scalar, lanes), emit


def _emit_multiply_add(builder: Any, is_complex: bool, a: Any, b: Any, total: Any) -> Any:
    """`total` may be None."""
    factors = [(a, b)]
    if is_complex:
        reals = range(a.type.count)
        signs = ir.Constant(a.type, [1.0 if at % 2 else -1.0 for at in reals])
        real, imaginary = (_pick(builder, a, [at & ~1 for at in reals]), _pick(builder, a, [at | 1 for at in reals]))
        factors = [(real, b), (builder.fmul(imaginary, signs), _pick(builder, b, [at ^ 1 for at in reals]))]
    for x, y in factors:
        product = builder.fmul(x, y, flags=_FUSABLE)
        total = product if total is None else builder.fadd(product, total, flags=_FUSABLE)
    return total


@intrinsic
def multiply_add(_: Any, first: Any, second: Any, total: Any) -> Any:
    """Return `first * second + total`, lane by lane."""
    return total(total, total, total), lambda context, builder, _, args: _emit_multiply_add(
        builder, total.is_complex, *args
    )


def _multiply_extreme(comparison: str) -> Callable[..., Any]:
    @intrinsic
    def multiply_extreme(_: Any, first: Any, second: Any, held: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            product, bits = builder.fmul(args[0], args[1]), ir.VectorType(ir.IntType(held.real.bitwidth), held.reals)
            # This is one max or min instruction, which keeps a NaN that is held. All ones is a NaN, for a new one.
            best = builder.select(builder.fcmp_ordered(comparison, product, args[2]), product, args[2])
            fresh = builder.sext(builder.fcmp_unordered("uno", product, product), bits)
            return builder.bitcast(builder.or_(builder.bitcast(best, bits), fresh), product.type)

        return held(held, held, held), emit

    return multiply_extreme


# The larger or the smaller of `first * second` and `held`, lane by lane. NaN propagates.
multiply_max, multiply_min = _multiply_extreme(">"), _multiply_extreme("<")


def _emit_add(builder: Any, first: Any, second: Any) -> Any:
    return (builder.add if isinstance(first.type.element, ir.IntType) else builder.fadd)(first, second)


@intrinsic
def add(_: Any, first: Any, second: Any) -> Any:
    return first(first, first), lambda context, builder, _, args: _emit_add(builder, *args)


@intrinsic
def count_less(_: Any, first: Any, second: Any, counts: Any) -> Any:
    """Add one to each lane of `counts` in which the first integer is less than the second."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.sub(args[2], builder.sext(builder.icmp_signed("<", args[0], args[1]), args[2].type))

    return counts(counts, counts, counts), emit


@intrinsic
def count_bits(_: Any, word: Any) -> Any:
    return types.intp(types.uint64), lambda context, builder, _, args: builder.ctpop(args[0])


@intrinsic
def multiply(_: Any, first: Any, second: Any) -> Any:
    return first(first, first), lambda context, builder, _, args: _emit_multiply_add(
        builder, first.is_complex, args[0], args[1], None
    )


@intrinsic
def clear_below(_: Any, count: Any, vector: Any) -> Any:
    """Return the vector with zeros in its first `count` lanes."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        numbers = ir.VectorType(_I32, vector.reals)
        lane = ir.Constant(numbers, [at * vector.lanes // vector.reals for at in range(vector.reals)])
        first = builder.insert_element(ir.Constant(numbers, None), builder.trunc(args[0], _I32), _I32(0))
        kept = builder.icmp_signed(">=", lane, _pick(builder, first, [0] * vector.reals))
        return builder.select(kept, args[1], ir.Constant(args[1].type, None))

    return vector(types.intp, vector), emit


def _emit_total(builder: Any, is_complex: bool, vector: Any) -> Any:
    while (count := vector.type.count // 2) >= 1 + is_complex:
        vector = _emit_add(
            builder, *(_pick(builder, vector, list(range(start, start + count))) for start in (0, count))
        )
    parts = [builder.extract_element(vector, _I32(at)) for at in range(vector.type.count)]
    return cgutils.make_anonymous_struct(builder, parts) if is_complex else parts[0]


@intrinsic
def total(_: Any, vector: Any) -> Any:
    """Return the sum of the lanes, added up in a fixed order."""
    return vector.dtype(vector), lambda context, builder, _, args: _emit_total(builder, vector.is_complex, args[0])


@intrinsic
def dot(_: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """Return `sum(a * b + c * d)`, added up in a fixed order."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        # Each pair folds into one register through a chain of fused multiply-adds.
        count, chains = min(a.reals, 256 // a.real.bitwidth), []
        for pair in (args[:2], args[2:]):
            total = None
            for start in range(0, a.reals, count):
                x, y = (_pick(builder, factor, list(range(start, start + count))) for factor in pair)
                total = _emit_multiply_add(builder, a.is_complex, x, y, total)
            chains.append(total)
        return _emit_total(builder, a.is_complex, builder.fadd(*chains))

    return a.dtype(a, a, a, a), emit
