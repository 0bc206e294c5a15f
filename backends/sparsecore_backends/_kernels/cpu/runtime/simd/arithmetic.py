"""Arithmetic on vectors: lane by lane, and across the lanes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from ..lowering import intrinsic
from ..machine import VECTOR_BYTES
from .vector import FUSABLE, I32, Vector, as_one_lane, as_scalar, lanes_below, lanes_of, pick


def _emit_splat(builder: Any, scalar: Any, lanes: int) -> Any:
    lane = as_one_lane(builder, scalar)
    return pick(builder, lane, list(range(lane.type.count)) * lanes)


@intrinsic
def splat(_: Any, scalar: Any, lanes: Any) -> Any:
    vector = Vector(scalar, lanes_of(lanes))
    return vector(scalar, lanes), lambda context, builder, _, args: _emit_splat(builder, args[0], vector.lanes)


@intrinsic
def full(_: Any, like: Any, number: Any, lanes: Any) -> Any:
    """Return `number` in each lane, in the dtype that loads from `like` have."""
    vector = Vector(like.dtype, lanes_of(lanes))

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _emit_splat(builder, context.cast(builder, args[1], number, vector.dtype), vector.lanes)

    return vector(like, number, lanes), emit


def _emit_multiply_add(builder: Any, is_complex: bool, a: Any, b: Any, total: Any) -> Any:
    """`total` may be None."""
    factors = [(a, b)]
    if is_complex:
        reals = range(a.type.count)
        signs = ir.Constant(a.type, [1.0 if at % 2 else -1.0 for at in reals])
        real, imaginary = (pick(builder, a, [at & ~1 for at in reals]), pick(builder, a, [at | 1 for at in reals]))
        factors = [(real, b), (builder.fmul(imaginary, signs), pick(builder, b, [at ^ 1 for at in reals]))]
    for x, y in factors:
        product = builder.fmul(x, y, flags=FUSABLE)
        total = product if total is None else builder.fadd(product, total, flags=FUSABLE)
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
        return builder.select(lanes_below(builder, args[0], vector), ir.Constant(args[1].type, None), args[1])

    return vector(types.intp, vector), emit


def _folded(builder: Any, vector: Any, combine: Callable[..., Any], reals: int) -> Any:
    """Combine the vector's halves until it has that many numbers."""
    while (count := vector.type.count // 2) >= reals:
        vector = combine(builder, *(pick(builder, vector, list(range(start, start + count))) for start in (0, count)))
    return vector


def _emit_total(builder: Any, is_complex: bool, vector: Any) -> Any:
    return as_scalar(builder, _folded(builder, vector, _emit_add, 1 + is_complex))


@intrinsic
def total(_: Any, vector: Any) -> Any:
    """Return the sum of the lanes, added up in a fixed order."""
    return vector.dtype(vector), lambda context, builder, _, args: _emit_total(builder, vector.is_complex, args[0])


@intrinsic
def totals(_: Any, vectors: Any) -> Any:
    """Return a vector of the sums of 2, 4 or 8 vectors. Each has the bits of `total`, in far fewer steps."""
    vector = vectors.dtype

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        # A vector holds groups of `size` numbers, one group for each sum. Each step halves them, or the vectors.
        held, size = cgutils.unpack_tuple(builder, args[0]), vector.reals
        while len(held) > 1 or size > 1 + vector.is_complex:
            count, half = held[0].type.count, len(held) // 2
            pairs = list(zip(held[:half], held[half:], strict=True)) if half else [(held[0], held[0])]
            starts = [start + side for start in range(0, count, size) for side in ((0, count) if half else (0,))]
            if size == 1 + vector.is_complex:
                held = [_groups(builder, pair, starts, 0, size) for pair in pairs]
            else:
                size //= 2
                held = [builder.fadd(*(_groups(builder, pair, starts, at, size) for at in (0, size))) for pair in pairs]
        return held[0]

    return Vector(vector.dtype, vectors.count)(vectors), emit


def _groups(builder: Any, pair: tuple[Any, Any], starts: list[int], offset: int, size: int) -> Any:
    picks = [start + offset + at for start in starts for at in range(size)]
    return builder.shuffle_vector(*pair, ir.Constant(ir.VectorType(I32, len(picks)), picks))


@intrinsic
def folded_products(_: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """Return one register whose lanes add up to `sum(a * b + c * d)`."""
    result = Vector(a.dtype, min(a.lanes, 8 * VECTOR_BYTES // a.dtype.bitwidth))

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        # Each pair folds through a chain of fused multiply-adds.
        chains = []
        for pair in (args[:2], args[2:]):
            total = None
            for start in range(0, a.reals, result.reals):
                x, y = (pick(builder, factor, list(range(start, start + result.reals))) for factor in pair)
                total = _emit_multiply_add(builder, a.is_complex, x, y, total)
            chains.append(total)
        return builder.fadd(*chains)

    return result(a, a, a, a), emit


@intrinsic
def subtract(_: Any, first: Any, second: Any) -> Any:
    return first(first, first), lambda context, builder, _, args: builder.fsub(*args)


@intrinsic
def divide(_: Any, first: Any, second: Any) -> Any:
    """Both are real."""
    return first(first, first), lambda context, builder, _, args: builder.fdiv(*args)


def _emit_maximum(builder: Any, first: Any, second: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", first, second), first, second)


@intrinsic
def maximum(_: Any, first: Any, second: Any) -> Any:
    """Where either is NaN, this gives the second."""
    return first(first, first), lambda context, builder, _, args: _emit_maximum(builder, *args)


@intrinsic
def largest(_: Any, vector: Any) -> Any:
    """Return the largest lane. A NaN may be passed over."""
    return vector.dtype(vector), lambda context, builder, _, args: as_scalar(
        builder, _folded(builder, args[0], _emit_maximum, 1)
    )


def _of_every(combine: Callable[..., Any]) -> Callable[..., Any]:
    @intrinsic
    def of_every(_: Any, period: Any, vector: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            folded = _folded(builder, args[1], combine, lanes_of(period))
            return pick(builder, folded, [lane % lanes_of(period) for lane in range(vector.lanes)])

        return vector(period, vector), emit

    return of_every


# Give each real lane the largest, or the sum, of the lanes that lie a multiple of `period` from it.
maximum_of_every, total_of_every = _of_every(_emit_maximum), _of_every(_emit_add)


@intrinsic
def repeated(_: Any, vector: Any, lanes: Any) -> Any:
    """Return copies of a real vector, one after another, in so many lanes."""
    picks = [lane % vector.lanes for lane in range(lanes_of(lanes))]
    return Vector(vector.dtype, len(picks))(vector, lanes), lambda context, builder, _, args: pick(
        builder, args[0], picks
    )


@intrinsic
def where_bits(_: Any, bits: Any, vector: Any, rest: Any) -> Any:
    """Return the real vector's lanes for the bits that are set, from the lowest on, and those of `rest` elsewhere."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        own = ir.Constant(ir.VectorType(I32, vector.lanes), [1 << lane for lane in range(vector.lanes)])
        is_set = builder.icmp_unsigned("==", builder.and_(_emit_splat(builder, args[0], vector.lanes), own), own)
        return builder.select(is_set, args[1], args[2])

    return vector(types.uint32, vector, vector), emit


@intrinsic
def bits_not_below(_: Any, first: Any, second: Any) -> Any:
    """Return a word with a bit for each real lane, which is set unless the first is less than the second."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_unordered(">=", *args), ir.IntType(first.lanes))
        return builder.zext(bits, ir.IntType(64))

    return types.uint64(first, first), emit


@intrinsic
def convert(_: Any, vector: Any, like: Any) -> Any:
    """Return the lanes in the dtype of a vector or an array, which is of their kind."""
    result = Vector(like.dtype, vector.lanes)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        is_integer = isinstance(vector.dtype, types.Integer)
        shorten, extend = (builder.trunc, builder.sext) if is_integer else (builder.fptrunc, builder.fpext)
        return (shorten if result.real.bitwidth < vector.real.bitwidth else extend)(
            args[0], context.get_value_type(result)
        )

    return result(vector, like), emit


@intrinsic
def where_equal(_: Any, first: Any, second: Any, vector: Any) -> Any:
    """Return the real vector's lanes where two vectors of integers or reals agree, and zeros elsewhere."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        compare = builder.icmp_signed if isinstance(first.dtype, types.Integer) else builder.fcmp_ordered
        return builder.select(compare("==", args[0], args[1]), args[2], ir.Constant(args[2].type, None))

    return vector(first, first, vector), emit


@intrinsic
def challenge(_: Any, terms: Any, names: Any, held: Any) -> Any:
    """Update a pair of the best terms and their names. A term wins if it is larger, or the first NaN."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        best, best_names = (builder.extract_value(args[2], at) for at in (0, 1))
        wins = builder.and_(builder.fcmp_ordered("ord", best, best), builder.fcmp_unordered(">", args[0], best))
        chosen = builder.select(wins, args[0], best), builder.select(wins, args[1], best_names)
        return context.make_tuple(builder, held, chosen)

    return held(terms, names, held), emit
