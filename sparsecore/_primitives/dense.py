"""Between a pattern's entries and a dense matrix: two pairs of adjoints."""

from __future__ import annotations

from .._contract.primitive import EXACT, Method, Primitive, adjoint_is
from . import traceable

gather: Primitive = Primitive(
    "gather",
    ranks=(2,),
    operand_shapes=lambda dense, a: (a.shape,),
    core_shape=lambda dense, a: (a.nnz,),
    traceable=traceable.gather,
    method=Method("csr_gather", rounding=EXACT),
    derivative=adjoint_is(lambda: scatter_add),
)

scatter_add: Primitive = Primitive(
    "scatter_add",
    ranks=(1,),
    operand_shapes=lambda values, a: ((a.nnz,),),
    core_shape=lambda values, a: a.shape,
    traceable=traceable.scatter_add,
    method=Method("csr_scatter_add"),
    derivative=adjoint_is(lambda: gather),
)

to_dense: Primitive = Primitive(
    "to_dense",
    ranks=(1,),
    operand_shapes=lambda values, a: ((a.nnz,),),
    core_shape=lambda values, a: a.shape,
    traceable=traceable.to_dense,
    method=Method("csr_to_dense", rounding=EXACT),
    derivative=adjoint_is(lambda: to_dense_backward),
)

to_dense_backward: Primitive = Primitive(
    "to_dense_backward",
    ranks=(2,),
    operand_shapes=lambda grad, a: (a.shape,),
    core_shape=lambda grad, a: (a.nnz,),
    traceable=traceable.to_dense_backward,
    method=Method("csr_to_dense_backward", rounding=EXACT),
    derivative=adjoint_is(lambda: to_dense),
)
