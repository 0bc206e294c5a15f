"""Matrices made of diagonals."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..._contract.aliases import Array, Device, DType, Operation, Shape
from ..._contract.errors import DTypeError, FormatError, ShapeError
from ..._contract.shapes import as_shape, broadcast, dims
from ..._pattern.diagonal import diagonal_length, one_diagonal
from ..._pattern.pattern import Parts
from ..._pattern.remap import Remap, merged
from ..._primitives.movement import remapped
from ..._validate.arrays import is_array, type_name
from ..._validate.options import check_format
from ..constants import constant, constant_integer
from ..converting.inputs import Inputs
from ..tensor import B, CsrTensor, assemble


def _on_one_diagonal(inputs: Inputs, shape: Shape, k: int, values: Array | None) -> CsrTensor[Any]:
    pattern = inputs.context.eagerly(one_diagonal, inputs.op, inputs.context, inputs.device, shape, k)
    return assemble(inputs.finish((pattern, inputs.values(None, pattern.nnz) if values is None else values)))


def eye(
    n: int,
    columns: int | None = None,
    k: int = 0,
    dtype: DType = None,
    format: str | None = None,
    *,
    backend: B | str | None = None,
    device: Device = None,
    operation: Operation = "none",
) -> CsrTensor[B]:
    """Return a matrix of `n` rows, square by default, with ones on its `k`-th diagonal.

    The keywords are those of the `CsrTensor` constructors. SciPy's `format` may be "csr".

    Examples
    --------
    >>> sc.eye(2, dtype="float32")
    <CsrTensor 2x2, 2 entries, float32, numpy on cpu>
    >>> sc.eye(1, 3, k=1).toarray()
    array([[0., 1., 0.]])
    """
    check_format("eye", format)
    inputs = Inputs("eye", backend, device, dtype, operation)
    shape = as_shape("eye", constant("eye", (n, n if columns is None else columns)))
    return _on_one_diagonal(inputs, shape, constant_integer("eye", "k", k), None)


def diag(
    v: Any, *, backend: B | str | None = None, device: Device = None, dtype: DType = None, operation: Operation = "none"
) -> CsrTensor[B]:
    """Return the square matrix with `v` on its diagonal. Zeros are stored, and leading axes make a batch.

    Examples
    --------
    >>> sc.diag([1.0, 0.0]).nnz
    2
    """
    inputs = Inputs("diag", backend, device, dtype, operation, v)
    values = inputs.numbers("v", v)
    if values.ndim == 0:
        raise ShapeError("diag: v must be a vector; got a scalar.")
    return _on_one_diagonal(inputs, (values.shape[-1], values.shape[-1]), 0, values)


def _listed(diagonals: Any, offsets: Any) -> tuple[list[Any], list[int]]:
    """Return one item for each diagonal, and their offsets."""
    if getattr(offsets, "ndim", 1) == 0 or not hasattr(offsets, "__iter__"):
        return [diagonals], [constant_integer("diags", "an offset", offsets)]
    numbers = [constant_integer("diags", "an offset", offset) for offset in offsets]
    if len(set(numbers)) < len(numbers):
        raise FormatError(f"diags: each offset may be given once; got {numbers}.")
    if is_array(diagonals) and diagonals.ndim:
        diagonals = [diagonals[at, ...] for at in range(diagonals.shape[0])]
    if not isinstance(diagonals, Sequence):
        raise DTypeError(f"diags: with a list of offsets, diagonals must be a list too; got {type_name(diagonals)}.")
    if len(diagonals) != len(numbers) or not numbers:
        raise ShapeError(f"diags: expected a diagonal for each offset; got {len(diagonals)} for {len(numbers)}.")
    return list(diagonals), numbers


def _in_one_dtype(inputs: Inputs, items: list[Any]) -> list[Array]:
    """Plain numbers follow the arrays, as they do in arithmetic."""
    context, op = inputs.context, inputs.op
    arrays = [inputs.numbers("a diagonal", item) for item in items]
    typed = [array for array, item in zip(arrays, items, strict=True) if is_array(item)] or arrays
    samples = [inputs.xp.zeros(0, dtype=array.dtype, device=inputs.device) for array in typed]
    like = context.promote(op, *samples, complex_=any(map(context.is_complex, arrays)))[0]
    # Python numbers were first held in the default float, which may be narrower.
    return [
        inputs.xp.astype(array, like.dtype, copy=False)
        if is_array(item)
        else inputs.numbers_like("a diagonal", item, like)
        for array, item in zip(arrays, items, strict=True)
    ]


def _fitted(inputs: Inputs, line: Array, shape: Shape, k: int, batch: tuple[int, ...]) -> Array:
    """As in SciPy, one number fills a diagonal, and what is too long for it is cut."""
    if not -shape[0] <= k <= shape[1]:
        raise ShapeError(f"diags: offset {k} lies outside a {dims(shape)} matrix.")
    length = diagonal_length(shape, k)
    if line.ndim and line.shape[-1] != 1:
        if line.shape[-1] < length:
            raise ShapeError(f"diags: diagonal {k} of a {dims(shape)} matrix has {length} cells; got {line.shape[-1]}.")
        line = line[..., :length]
    return inputs.xp.broadcast_to(line, (*batch, length))


def _plan(inputs: Inputs, shape: Shape, offsets: list[int]) -> Remap:
    xp, rows, columns = inputs.xp, [], []
    for k in offsets:
        places = xp.arange(diagonal_length(shape, k), dtype=xp.int64, device=inputs.device)
        rows.append(places + max(-k, 0))
        columns.append(places + max(k, 0))
    return merged(inputs.context, xp.concat(rows), xp.concat(columns), shape)


def _from_diagonals(inputs: Inputs, lines: list[Array], offsets: list[int], shape: Shape) -> Parts:
    batch = broadcast("diags", *[line.shape[:-1] for line in lines])
    count = sum(diagonal_length(shape, k) for k in offsets)
    inputs.index.require_countable("diags", max(*shape, count))
    inputs.require_rows(shape[0])
    inputs.context.require_memory("diags", f"a result of {count} entries", 64 * count, inputs.device)
    fitted = [_fitted(inputs, line, shape, k, batch) for line, k in zip(lines, offsets, strict=True)]
    values = inputs.xp.concat(fitted, axis=-1)
    if len(offsets) == 1:
        return inputs.context.eagerly(one_diagonal, "diags", inputs.context, inputs.device, shape, offsets[0]), values
    return remapped(inputs.context.eagerly(_plan, inputs, shape, offsets), values)


def diags(
    diagonals: Any,
    offsets: int | Sequence[int] = 0,
    shape: Sequence[int] | None = None,
    format: str | None = None,
    dtype: DType = None,
    *,
    backend: B | str | None = None,
    device: Device = None,
    operation: Operation = "none",
) -> CsrTensor[B]:
    """Return the matrix with these diagonals, as `scipy.sparse.diags` does. Zeros on them are stored.

    Parameters
    ----------
    diagonals
        One diagonal, or a list with one for each of the `offsets`. Given a `shape`, a number fills a whole
        diagonal. An array's leading axes make a batch.
    offsets
        0 is the main diagonal, and those above it are positive.
    shape
        By default, the square that the first diagonal fits.

    Examples
    --------
    >>> sc.diags([-1, 2, -1], [-1, 0, 1], shape=(2, 3)).toarray()
    array([[ 2., -1.,  0.],
           [-1.,  2., -1.]])
    """
    check_format("diags", format)
    items, numbers = _listed(diagonals, offsets)
    inputs = Inputs("diags", backend, device, dtype, operation, *items)
    lines = _in_one_dtype(inputs, items)
    if shape is None:
        shape = [(lines[0].shape[-1] if lines[0].ndim else 1) + abs(numbers[0])] * 2
    shape = as_shape("diags", constant("diags", shape))
    return assemble(inputs.finish(_from_diagonals(inputs, lines, numbers, shape)))
