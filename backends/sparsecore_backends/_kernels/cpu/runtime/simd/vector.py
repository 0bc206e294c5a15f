"""The type of a vector. A complex one holds interleaved real and imaginary parts, as memory does."""

from __future__ import annotations

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import models, register_model

from .halves import computed

I32 = ir.IntType(32)
FUSABLE = ["contract"]


class Vector(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype = dtype = computed(dtype)
        self.lanes = lanes
        self.is_complex = isinstance(dtype, types.Complex)
        self.real = dtype.underlying_float if self.is_complex else dtype
        self.reals = lanes * (2 if self.is_complex else 1)
        super().__init__(f"Vector[{dtype}, {lanes}]")


class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(manager.lookup(vector.real).get_value_type(), vector.reals))


register_model(Vector)(_VectorModel)


def lanes_of(given: Any) -> int:
    """A length is given as a constant, or as another vector of that length."""
    return int(given.lanes if isinstance(given, Vector) else given.literal_value)


def pick(builder: Any, vector: Any, picks: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.Constant(ir.VectorType(I32, len(picks)), picks))


def lanes_below(builder: Any, count: Any, vector: Vector) -> Any:
    """Return the mask of the first `count` lanes. The count is a word that fits 32 bits."""
    numbers = ir.VectorType(I32, vector.reals)
    lane = ir.Constant(numbers, [at * vector.lanes // vector.reals for at in range(vector.reals)])
    first = builder.insert_element(ir.Constant(numbers, None), builder.trunc(count, I32), I32(0))
    return builder.icmp_signed("<", lane, pick(builder, first, [0] * vector.reals))


def as_one_lane(builder: Any, scalar: Any) -> Any:
    parts = cgutils.unpack_tuple(builder, scalar, 2) if isinstance(scalar.type, ir.BaseStructType) else [scalar]
    lane = ir.Constant(ir.VectorType(parts[0].type, len(parts)), None)
    for at, part in enumerate(parts):
        lane = builder.insert_element(lane, part, I32(at))
    return lane


def as_scalar(builder: Any, lane: Any) -> Any:
    parts = [builder.extract_element(lane, I32(at)) for at in range(lane.type.count)]
    return cgutils.make_anonymous_struct(builder, parts) if len(parts) == 2 else parts[0]
