"""Conversion from and to `scipy.sparse`, which is imported only when it is used."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from . import _formats
from ._context import type_name
from ._data import CsrData
from ._errors import DTypeError, ShapeError
from ._inputs import Inputs
from ._remap import coalesce
from ._structure import Parts

if TYPE_CHECKING:
    from scipy.sparse import csr_array


def from_scipy(inputs: Inputs, matrix: Any) -> Parts:
    import scipy.sparse

    if not scipy.sparse.issparse(matrix):
        raise DTypeError(f"{inputs.op}: expected a scipy.sparse array or matrix; got {type_name(matrix)}.")
    source: Any = matrix
    if source.ndim != 2:
        raise ShapeError(f"{inputs.op}: expected a 2-D matrix; got shape {source.shape}.")
    # SciPy does not check its own indices, and its converters trust them: read the arrays ourselves.
    if source.format == "csr":
        return coalesce(*_formats.from_csr(inputs, source.indptr, source.indices, source.data.copy(), source.shape, 0))
    if source.format == "csc":
        return coalesce(*_formats.from_csc(inputs, source.indptr, source.indices, source.data, source.shape, 0))
    if source.format == "bsr":
        return coalesce(*_formats.from_bsr(inputs, source.indptr, source.indices, source.data, source.shape, "C", 0))
    if source.format == "dia":
        # SciPy's conversion drops the stored zeros, so convert the positions of the values instead.
        places = np.arange(1, source.data.size + 1).reshape(source.data.shape)
        coo = scipy.sparse.dia_array((places, source.offsets), source.shape).tocoo()
        return _formats.from_coo(inputs, coo.row, coo.col, source.data.ravel()[coo.data - 1], coo.shape, 0, True)
    coo = source.tocoo(copy=False)
    return _formats.from_coo(inputs, coo.row, coo.col, coo.data, coo.shape, 0, True)


def to_scipy(data: CsrData) -> csr_array[Any, tuple[int, int]]:
    """Return canonical data as an array that SciPy is free to rewrite."""
    import scipy.sparse

    # SciPy has no half precision.
    values = data.values.astype(np.promote_types(data.values.dtype, np.float32))
    return scipy.sparse.csr_array((values, data.indices.copy(), data.indptr.copy()), shape=data.shape)
