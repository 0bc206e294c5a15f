"""Conversion from and to other libraries' sparse types. SciPy is imported only when it is used."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from ..._contract.aliases import Array
from ..._contract.data import CsrData
from ..._contract.errors import DTypeError, ShapeError
from ..._contract.optional import NativeArrays
from ..._dispatch.imports import imported
from ..._pattern.pattern import Parts, Pattern
from ..._validate.arrays import is_array, type_name
from ..._validate.options import check_choice
from .. import masks
from ..reordering import coalesce
from . import formats
from .export import to_data
from .inputs import Inputs

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_READERS: dict[str, Callable[..., Parts]] = {
    "csr": formats.from_csr,
    "csc": formats.from_csc,
    "bsr": formats.from_bsr,
    "coo": formats.from_coo,
}


def is_boolean(inputs: Inputs, native: NativeArrays[Any]) -> bool:
    xp = np if isinstance(native.values, np.ndarray) else inputs.xp
    return bool(native.values.dtype == xp.bool)


def from_arrays(inputs: Inputs, native: NativeArrays[Any]) -> Parts:
    """Validate a native matrix's arrays, and sum its duplicates."""
    if len(native.shape) != 2:
        raise ShapeError(f"{inputs.op}: expected a 2-D matrix; got shape {tuple(native.shape)}.")
    pattern, values = coalesce(*_READERS[native.format](inputs, *native[1:]))
    if is_boolean(inputs, native):
        # Booleans add up as `or`.
        return pattern, inputs.xp.astype(values != 0, values.dtype)
    # Only CSR can have come through with the caller's own values.
    return pattern, inputs.context.copy(values) if native.format == "csr" else values


def is_scipy(matrix: object) -> bool:
    return bool(imported("scipy.sparse").issparse(matrix))


def scipy_arrays(matrix: Any) -> NativeArrays[Any]:
    # SciPy does not check its own indices, and its converters trust them: take the arrays as they are.
    if matrix.format in ("csr", "csc", "bsr"):
        return NativeArrays(matrix.format, matrix.indptr, matrix.indices, matrix.data, matrix.shape)
    if matrix.format == "dia":
        # Its conversion drops stored zeros, so convert the positions of the values instead.
        places = np.arange(1, matrix.data.size + 1).reshape(matrix.data.shape)
        coo = type(matrix)((places, matrix.offsets), matrix.shape).tocoo()
        return NativeArrays("coo", coo.row, coo.col, matrix.data.ravel()[coo.data - 1], matrix.shape)
    coo = matrix.tocoo(copy=False)
    return NativeArrays("coo", coo.coords[0], coo.coords[-1], coo.data, matrix.shape)


def from_scipy(inputs: Inputs, matrix: Any) -> Parts:
    if not is_scipy(matrix):
        raise DTypeError(f"{inputs.op}: expected a scipy.sparse array or matrix; got {type_name(matrix)}.")
    return from_arrays(inputs, scipy_arrays(matrix))


def an_array_of(matrix: Any) -> Any:
    """Return what tells a native matrix's library and device: itself, or in SciPy's style its `data`."""
    return matrix if is_array(matrix) else getattr(matrix, "data", None)


def from_native(inputs: Inputs, matrix: Any) -> Parts:
    arrays = None if is_scipy(matrix) else inputs.context.capabilities.interop.native_arrays(matrix)
    return from_scipy(inputs, matrix) if arrays is None else from_arrays(inputs, arrays)


def as_scipy(data: CsrData) -> csr_array[Any, tuple[int, int]]:
    """Return the entries as stored, in an array that SciPy is free to rewrite."""
    # SciPy has no half precision.
    values = data.values.astype(np.float32 if data.values.dtype == np.float16 else data.values.dtype)
    arrays = values, data.indices.copy(), data.indptr.copy()
    matrix: csr_array[Any, tuple[int, int]] = imported("scipy.sparse").csr_array(arrays, shape=data.shape)
    return matrix


def to_scipy(pattern: Pattern, values: Array) -> csr_array[Any, tuple[int, int]]:
    return as_scipy(to_data(*masks.logically(coalesce, pattern, values)))


def to_native(pattern: Pattern, values: Array, format: Literal["csr", "coo"]) -> Any:
    check_choice("to_native", "format", format, ("csr", "coo"))
    pattern, values = masks.logically(coalesce, pattern, values)
    context = pattern.context
    if context.array_type is np.ndarray and not context.capabilities.offers("native_matrix"):
        return as_scipy(to_data(pattern, values)).asformat(format)
    interop = context.capabilities.interop
    matrix = interop.native_matrix(*context.backend.csr_indices(pattern.handle), values, pattern.shape)
    return interop.native_coo(matrix) if format == "coo" else matrix
