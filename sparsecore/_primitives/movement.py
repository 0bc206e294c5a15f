"""Moving values along an index array into `size` places, or out of them. A `Remap` is these two in turn."""

from __future__ import annotations

from .._contract.aliases import Array
from .._contract.primitive import EXACT, Method, Primitive, adjoint_is
from .._dispatch.context import Context
from .._pattern.index_ops import IndexOps
from .._pattern.pattern import Parts
from .._pattern.remap import Remap
from .casts import widened

take_entries: Primitive = Primitive(
    "take_entries",
    ranks=(1,),
    operand_shapes=lambda values, index, size: ((size,),),
    core_shape=lambda values, index, size: (index.shape[0],),
    kernel=lambda context, values, index, size: context.xp.take(values, index),
    method=Method(
        "take_entries",
        arguments=lambda values, index, size: (values, index),
        rounding=EXACT,
        oracle=lambda values, index: values[index],
    ),
    derivative=adjoint_is(lambda: segment_sum),
)


def _segment_sum(context: Context, values: Array, index: Array, size: int) -> Array:
    IndexOps(context.xp).require_countable("A dense result", size)
    sums = context.backend.scatter_reduce(widened(context, values), index, size, "sum")
    return context.xp.astype(sums, values.dtype, copy=False)


segment_sum: Primitive = Primitive(
    "segment_sum",
    ranks=(1,),
    operand_shapes=lambda values, index, size: ((index.shape[0],),),
    core_shape=lambda values, index, size: (size,),
    kernel=_segment_sum,
    derivative=adjoint_is(lambda: take_entries),
)


def remapped(plan: Remap, values: Array) -> Parts:
    """Return the plan's pattern with its values, from the `plan.given` old ones."""
    pattern = plan.pattern
    if plan.sources is not None:
        values = pattern.context.call(take_entries, values, plan.sources, plan.given)
    if plan.slots is not None:
        values = pattern.context.call(segment_sum, values, plan.slots, pattern.nnz)
    return pattern, values
