"""`cells(values, a, rows, columns)`: the sum of the values in each of some cells. And its adjoint."""

from __future__ import annotations

from .._contract.aliases import Array
from .._contract.primitive import Method, Primitive, adjoint_is
from .._dispatch.context import Context
from .._pattern.pattern import Pattern
from .._pattern.submatrix import in_cells
from .movement import segment_sum, take_entries


def _cells(context: Context, values: Array, a: Pattern, rows: Array, columns: Array) -> Array:
    entries, slots = context.eagerly(in_cells, a, rows, columns)
    return segment_sum.run(context, take_entries.run(context, values, entries, a.nnz), slots, rows.shape[0])


cells: Primitive = Primitive(
    "cells",
    ranks=(1,),
    operand_shapes=lambda values, a, rows, columns: ((a.nnz,),),
    core_shape=lambda values, a, rows, columns: (rows.shape[0],),
    kernel=_cells,
    method=Method("csr_cells"),
    derivative=adjoint_is(lambda: cells_backward),
)


def _cells_backward(context: Context, grad: Array, a: Pattern, rows: Array, columns: Array) -> Array:
    entries, slots = context.eagerly(in_cells, a, rows, columns)
    return segment_sum.run(context, take_entries.run(context, grad, slots, rows.shape[0]), entries, a.nnz)


cells_backward: Primitive = Primitive(
    "cells_backward",
    ranks=(1,),
    operand_shapes=lambda grad, a, rows, columns: ((rows.shape[0],),),
    core_shape=lambda grad, a, rows, columns: (a.nnz,),
    kernel=_cells_backward,
    derivative=adjoint_is(lambda: cells),
)
