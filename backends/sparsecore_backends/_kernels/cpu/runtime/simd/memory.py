"""Vectors from arrays and to them. Half precision is widened on the way in, and rounded on the way out."""

from __future__ import annotations

from functools import partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from ..lowering import intrinsic
from .halves import narrow, widen
from .vector import I32, Vector, as_one_lane, as_scalar, lanes_below, lanes_of


def _pointer(context: Any, builder: Any, kind: Any, array: Any, position: list[Any], count: Any) -> Any:
    """Point at the first of `count` elements along the last axis. The position has one word for each axis."""
    array, (*row, column) = context.make_array(kind)(context, builder, array), position
    if context.enable_boundscheck:
        sizes = cgutils.unpack_tuple(builder, array.shape)
        end = builder.add(column, column.type(count) if isinstance(count, int) else count)
        for index, size in zip((*position, builder.sub(end, column.type(1))), (*sizes, sizes[-1]), strict=True):
            cgutils.do_boundscheck(context, builder, index, size)
    start = builder.bitcast(array.data, cgutils.voidptr_t)
    if row:
        start = builder.gep(start, [builder.mul(row[0], builder.extract_value(array.strides, 0))])
    return builder.gep(builder.bitcast(start, array.data.type), [column])


def _in_memory(context: Any, array: Any, vector: Vector) -> Any:
    """Return the type that a vector has in an array."""
    return ir.VectorType(context.get_data_type(vector.real if vector.is_complex else array.dtype), vector.reals)


def _address(context: Any, builder: Any, signature: Any, args: Any, vector: Vector, count: Any = None) -> Any:
    """Point at a vector, given as the first arguments: a matrix, row and column, or a flat array and position."""
    kind = signature.args[0]
    position = [context.cast(builder, args[at], signature.args[at], types.intp) for at in range(1, 1 + kind.ndim)]
    first = _pointer(context, builder, kind, args[0], position, vector.lanes if count is None else count)
    return builder.bitcast(first, _in_memory(context, kind, vector).as_pointer())


def _emit_load(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    stored = builder.load(_address(context, builder, signature, args, signature.return_type), align=1)
    return widen(builder, signature.args[0].dtype, stored)


def _emit_store(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    address = _address(context, builder, signature, args, signature.args[-1])
    builder.store(narrow(builder, signature.args[0].dtype, args[-1]), address, align=1)
    return context.get_dummy_value()


@intrinsic
def zeros(_: Any, like: Any, lanes: Any) -> Any:
    vector = Vector(like.dtype, lanes_of(lanes))
    return vector(like, lanes), lambda context, *_: ir.Constant(context.get_value_type(vector), None)


@intrinsic
def load(_: Any, array: Any, row: Any, column: Any, lanes: Any) -> Any:
    return Vector(array.dtype, lanes_of(lanes))(array, row, column, lanes), _emit_load


@intrinsic
def load_flat(_: Any, array: Any, start: Any, lanes: Any) -> Any:
    return Vector(array.dtype, lanes_of(lanes))(array, start, lanes), _emit_load


@intrinsic
def store(_: Any, array: Any, row: Any, column: Any, vector: Any) -> Any:
    return types.void(array, row, column, vector), _emit_store


@intrinsic
def store_flat(_: Any, array: Any, start: Any, vector: Any) -> Any:
    return types.void(array, start, vector), _emit_store


def _call_masked(builder: Any, verb: str, stored: Any, result: Any, args: list[Any]) -> Any:
    element = stored.element
    name = f"i{element.width}" if isinstance(element, ir.IntType) else element.intrinsic_name
    kind = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(
        cgutils.get_or_insert_function(builder.module, kind, f"llvm.masked.{verb}.v{stored.count}{name}.p0"), args
    )


@intrinsic
def load_first(_: Any, array: Any, row: Any, column: Any, count: Any, rest: Any) -> Any:
    """Load `count` lanes, from one to all, and take the others from `rest`. Nothing past them is touched."""
    vector = Vector(array.dtype, rest.lanes)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address, mask = (
            _address(context, builder, signature, args, vector, args[3]),
            lanes_below(builder, args[3], vector),
        )
        kind = _in_memory(context, array, vector)
        stored = _call_masked(builder, "load", kind, kind, [address, I32(1), mask, ir.Constant(kind, None)])
        return builder.select(mask, widen(builder, array.dtype, stored), args[4])

    return vector(array, row, column, types.intp, vector), emit


@intrinsic
def store_first(_: Any, array: Any, row: Any, column: Any, count: Any, vector: Any) -> Any:
    """Store `count` lanes, from one to all."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address, mask = (
            _address(context, builder, signature, args, vector, args[3]),
            lanes_below(builder, args[3], vector),
        )
        stored = narrow(builder, array.dtype, args[4])
        _call_masked(builder, "store", stored.type, ir.VoidType(), [stored, address, I32(1), mask])
        return context.get_dummy_value()

    return types.void(array, row, column, types.intp, vector), emit


@intrinsic
def transpose_tile(_: Any, source: Any, row: Any, column: Any, out: Any, side: Any) -> Any:
    """Copy the bits of a square of real numbers, from `source[row, column]` on, to `out[column, row]` on."""
    length = lanes_of(side)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def line(kind: Any, array: Any, first: Any, step: int, across: Any) -> Any:
            start = _pointer(context, builder, kind, array, [builder.add(first, first.type(step)), across], length)
            return builder.bitcast(start, ir.VectorType(context.get_data_type(kind.dtype), length).as_pointer())

        lines = [builder.load(line(source, args[0], args[1], at, args[2]), align=1) for at in range(length)]
        half, picks = length // 2, ir.VectorType(I32, length)
        zips = [ir.Constant(picks, [start + at // 2 + at % 2 * length for at in range(length)]) for start in (0, half)]
        # Each perfect shuffle rotates the bits of an element's place by one.
        for _ in range(length.bit_length() - 1):
            lines = [
                builder.shuffle_vector(lines[at], lines[at + half], zipped) for at in range(half) for zipped in zips
            ]
        for at, turned in enumerate(lines):
            builder.store(turned, line(out, args[3], args[2], at, args[1]), align=1)
        return context.get_dummy_value()

    return types.void(source, types.intp, types.intp, out, side), emit


@intrinsic
def places(_: Any, indices: Any, start: Any, count: Any) -> Any:
    """Return `count` indices as a tuple of unsigned words, for `gather` and `scatter`."""
    length, word, width = lanes_of(count), cgutils.intp_t, indices.dtype.bitwidth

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
    length = lanes_of(count)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        found = [builder.add(args[0], builder.mul(args[1], cgutils.intp_t(lane))) for lane in range(length)]
        return cgutils.pack_array(builder, found)

    return types.UniTuple(types.uintp, length)(types.uintp, types.uintp, count), emit


@intrinsic
def gather(_: Any, array: Any, at: Any) -> Any:
    """Return the elements at a tuple of places. Plain loads beat the gather instruction on most CPUs."""
    vector = Vector(array.dtype, at.count)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        result = ir.Constant(_in_memory(context, array, vector), None)
        numbers: list[Any] = []
        for place in cgutils.unpack_tuple(builder, args[1]):
            element = builder.load(_pointer(context, builder, array, args[0], [place], 1))
            numbers += cgutils.unpack_tuple(builder, element, 2) if vector.is_complex else [element]
        for lane, number in enumerate(numbers):
            result = builder.insert_element(result, number, I32(lane))
        return widen(builder, array.dtype, result)

    return vector(array, at), emit


@intrinsic
def scatter(_: Any, array: Any, at: Any, vector: Any) -> Any:
    """Store the lanes at a tuple of places, in order."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        parts = vector.reals // vector.lanes
        for lane, place in enumerate(cgutils.unpack_tuple(builder, args[1])):
            numbers = [builder.extract_element(args[2], I32(lane * parts + part)) for part in range(parts)]
            element = cgutils.make_anonymous_struct(builder, numbers) if vector.is_complex else numbers[0]
            builder.store(element, _pointer(context, builder, array, args[0], [place], 1))
        return context.get_dummy_value()

    return types.void(array, at, vector), emit


@intrinsic
def stream(_: Any, array: Any, row: Any, column: Any, vector: Any) -> Any:
    """Store whole, aligned cache lines past the cache, which saves reading them first. End with `fence`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = _address(context, builder, signature, args, vector)
        stored = builder.store(narrow(builder, array.dtype, args[3]), address, align=64)
        stored.set_metadata("nontemporal", builder.module.add_metadata([I32(1)]))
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
    kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, I32, I32, I32])
    fetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    for offset in range(0, vector.lanes * signature.args[0].dtype.bitwidth // 8, 64):
        builder.call(fetch, [builder.gep(start, [I32(offset)]), I32(0), I32(3), I32(1)])
    return context.get_dummy_value()


@intrinsic
def prefetch(_: Any, array: Any, row: Any, column: Any, lanes: Any) -> Any:
    """Start fetching the cache lines of what `load` would read."""
    return types.void(array, row, column, lanes), partial(_emit_prefetch, vector=Vector(array.dtype, lanes_of(lanes)))


@intrinsic
def prefetch_flat(_: Any, array: Any, place: Any) -> Any:
    return types.void(array, place), partial(_emit_prefetch, vector=Vector(array.dtype, 1))


@intrinsic
def element(_: Any, array: Any, place: Any) -> Any:
    """Return `array[place]`, widened."""
    vector = Vector(array.dtype, 1)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return as_scalar(builder, _emit_load(context, builder, vector(*signature.args), args))

    return vector.dtype(array, place), emit


@intrinsic
def set_element(_: Any, array: Any, place: Any, number: Any) -> Any:
    vector = Vector(array.dtype, 1)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        stored = types.void(array, place, vector)
        return _emit_store(context, builder, stored, [*args[:2], as_one_lane(builder, args[2])])

    return types.void(array, place, vector.dtype), emit
