"""`spmm`: a product with a matrix that is given by its coordinates, which may be traced.

Traced coordinates are operands of two primitives, whose kernels check and sort them when the graph runs.
`coo_matmul(values, dense, rows, cols, ruler, transpose)` is the product. `ruler` is as long as the result, as a
compiler lets a shape vary but not a number. `coo_dots(left, right, rows, cols)` gives each coordinate the dot product
of a row of each operand.
"""

from __future__ import annotations

import collections
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from ..._contract.aliases import Array, Shape
from ..._contract.dtypes import default_float
from ..._contract.errors import DTypeError, FormatError, ShapeError
from ..._contract.primitive import Derivative, Primitive
from ..._contract.shapes import as_shape
from ..._dispatch.context import Context, context_for, context_of
from ..._dispatch.registry import BUILT_IN
from ..._pattern.plans import inverse
from ..._pattern.remap import Remap
from ..._primitives.casts import conjugate
from ..._primitives.movement import take_entries
from ..._primitives.products import matmul, sampled_matmul
from ..._validate.arrays import is_array
from ..._validate.operands import check_matmul
from ..._validate.options import check_choice
from ..arithmetic import products
from ..converting import formats
from ..converting.inputs import Inputs
from ..reducing import totals

_OP = "spmm"
# The latest graphs, so that the layers of one step, and their gradients, share a sort.
_recent: collections.deque[tuple[Any, Array, Array, Remap]] = collections.deque(maxlen=4)


def _sorted(context: Context, rows: Array, cols: Array, shape: Shape) -> Remap:
    xp, form = context.xp, (context.backend, shape, rows.shape, rows.dtype, cols.dtype, rows.device)
    for known_form, known_rows, known_cols, plan in tuple(_recent):
        if form == known_form and xp.all(rows == known_rows) and xp.all(cols == known_cols):
            return plan
    plan = formats.coordinate_plan(Inputs(_OP, context.backend, None, None, "none", rows), rows, cols, shape, 0, False)
    _recent.appendleft((form, context.copy(rows), context.copy(cols), plan))
    return plan


def _product(context: Context, values: Array, dense: Array, rows: Array, cols: Array, size: int, flip: bool) -> Array:
    ruler = context.xp.zeros((size,), dtype=rows.dtype, device=getattr(rows, "device", None))
    return context.call(coo_matmul, values, dense, rows, cols, ruler, flip)


def _multiply(
    context: Context, values: Array, dense: Array, rows: Array, cols: Array, ruler: Array, flip: bool
) -> Array:
    shape = ruler.shape[0], dense.shape[0]
    plan = context.eagerly(_sorted, context, rows, cols, shape[::-1] if flip else shape)
    return matmul.run(context, take_entries.run(context, values, plan.sources, plan.given), dense, plan.pattern, flip)


def _of_values(context: Context, grad: Array, values: Any, dense: Array, rows: Array, cols: Array, *rest: Any) -> Array:
    sides = grad, conjugate(context, dense)
    return context.call(coo_dots, *(sides[::-1] if rest[-1] else sides), rows, cols)


def _of_dense(context: Context, grad: Array, values: Array, dense: Any, rows: Array, cols: Array, *rest: Any) -> Array:
    return _product(context, conjugate(context, values), grad, rows, cols, dense.shape[-2], not rest[-1])


coo_matmul: Primitive = Primitive(
    "coo_matmul",
    ranks=(1, 2, 1, 1, 1),
    operand_shapes=None,
    core_shape=lambda values, dense, rows, cols, ruler, flip: (ruler.shape[-1], dense.shape[-1]),
    kernel=_multiply,
    traceable=None,
    derivative=Derivative("bilinear", (_of_values, _of_dense)),
)


def _dots(context: Context, left: Array, right: Array, rows: Array, cols: Array) -> Array:
    pattern, count, order, _ = context.eagerly(_sorted, context, rows, cols, (left.shape[0], right.shape[0]))
    return take_entries.run(
        context, sampled_matmul.run(context, left, right.mT, pattern), inverse(pattern, order), count
    )


def _of_side(flip: bool) -> Any:
    def adjoint(context: Context, grad: Array, left: Any, right: Any, rows: Array, cols: Array) -> Array:
        other = conjugate(context, left if flip else right)
        return _product(context, grad, other, rows, cols, (right if flip else left).shape[-2], flip)

    return adjoint


coo_dots: Primitive = Primitive(
    "coo_dots",
    ranks=(2, 2, 1, 1),
    operand_shapes=None,
    core_shape=lambda left, right, rows, cols: (rows.shape[-1],),
    kernel=_dots,
    traceable=None,
    derivative=Derivative("bilinear", (_of_side(False), _of_side(True))),
)

_loaded = SimpleNamespace()


def _load(library: str) -> str:
    setattr(_loaded, library, context_of(library))
    return library


# This is `torch.compiler.assume_constant_result`: the compiler runs the function, which it could not trace.
_load._dynamo_marked_constant = True  # type: ignore[attr-defined]


def _context_of(mat: Any, *others: Any) -> Context:
    library = type(mat).__module__.partition(".")[0]
    if library == "numpy" or library not in BUILT_IN:
        return context_for(_OP, None, mat, *others)
    context: Context = getattr(_loaded, _load(library))
    return context


def _may_be_traced(context: Context, index: Any) -> bool:
    if not isinstance(index, context.array_type):
        return False
    return context.device_of(index) is None or (context.has_forms and context.form_of(index) is None)


def _on_traced(context: Context, rows: Any, cols: Any, vals: Any, shape: Shape, mat: Array, with_sums: bool) -> Any:
    xp, device = context.xp, context.device_of(mat)
    rows, cols = (index if is_array(index) else xp.asarray(index) for index in (rows, cols))
    if not is_array(vals):
        dtype = mat.dtype if context.supports(mat) else None
        vals = xp.ones_like(rows, dtype=dtype) if vals is None else xp.asarray(vals, dtype=dtype)
    rows, cols, vals = [
        context.operand(_OP, *named, device) for named in (("rows", rows), ("cols", cols), ("vals", vals))
    ]
    if rows.ndim != 1 or cols.shape != rows.shape or vals.shape[-1:] != rows.shape:
        shapes = ", ".join([str(tuple(array.shape)) for array in (rows, cols, vals)])
        raise FormatError(f"{_OP}: rows, cols and vals must be 1-D, and of one length; got shapes {shapes}.")
    check_matmul(_OP, shape, mat.shape, False)
    autocast = context.capabilities.autodiff.autocast
    vals, mat = [autocast(array) for array in context.promote(_OP, vals, mat, default=default_float(xp))]
    product = _product(context, vals, mat, rows, cols, shape[0], False)
    if not with_sums:
        return product
    ones = xp.ones((shape[1], 1), dtype=mat.dtype, device=device)
    return product, _product(context, vals, ones, rows, cols, shape[0], False)


def _require_one_dtype(context: Context, vals: Any, mat: Array) -> None:
    if is_array(vals) and vals.dtype not in (mat.dtype, context.boolean):
        raise DTypeError(f"{_OP}: vals and mat must have one dtype; got {vals.dtype} and {mat.dtype}.")


def spmm(
    rows: Any,
    cols: Any,
    vals: Any,
    size: Sequence[int],
    mat: Array,
    return_num_nonzero: bool = False,
    cuda_spmm_alg: int = 1,
) -> Any:
    """Multiply the matrix given by unsorted coordinates with `mat`, as MinkowskiEngine's `spmm` does.

    Duplicates are summed. To multiply more than once, build a `CsrTensor`, which keeps the sorting.

    `rows` and `cols` may be traced, by JAX or by `torch.compile`. They are then checked and sorted when the graph runs,
    so a new graph with as many edges compiles nothing. Pad a smaller one with zero values.

    Parameters
    ----------
    rows, cols, vals, size
        The entries and the shape of A. `vals` has the dtype and the device of `mat`.
    mat
        The dense operand, which chooses the backend.
    return_num_nonzero
        Also return `A @ ones((N, 1))`: the sum of each row, which counts its entries if `vals` are ones.
    cuda_spmm_alg
        From 1 to 4. All give the same product.

    Examples
    --------
    >>> sc.spmm([0, 0], [1, 1], [1.0, 2.0], (1, 2), np.array([[5.0], [7.0]]), return_num_nonzero=True)
    (array([[21.]]), array([[3.]]))
    """
    op = _OP
    if not isinstance(return_num_nonzero, bool | np.bool):
        raise DTypeError(
            f"{op}: return_num_nonzero must be a bool; got {return_num_nonzero!r}. "
            "If that is the algorithm, pass it as cuda_spmm_alg=."
        )
    check_choice(op, "cuda_spmm_alg", cuda_spmm_alg, (1, 2, 3, 4))
    context = _context_of(mat, vals, rows, cols)
    if is_array(mat) and mat.ndim != 2:
        raise ShapeError(f"{op}: mat must be 2-D; got shape {tuple(mat.shape)}.")
    if _may_be_traced(context, rows) or _may_be_traced(context, cols):
        mat = context.operand(op, "mat", mat, context.device_of(mat) if isinstance(mat, context.array_type) else None)
        _require_one_dtype(context, context.adopted(vals, None), mat)
        return _on_traced(context, rows, cols, vals, as_shape(op, size), mat, bool(return_num_nonzero))
    inputs = Inputs(op, None, None, None, "none", mat, vals, rows, cols)
    mat = context.operand(op, "mat", mat, inputs.device)
    _require_one_dtype(context, inputs.array("vals", vals) if is_array(vals) else vals, mat)
    # A list of values has no dtype of its own.
    inputs.dtype = mat.dtype if inputs.context.supports(mat) else None
    parts = formats.from_coo(inputs, rows, cols, vals, size)
    product = products.matmul(op, *parts, mat, False)
    return (product, totals.total(*parts, -1)[..., None]) if return_num_nonzero else product
