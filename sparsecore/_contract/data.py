"""`CsrData`: a validated CSR matrix on the host."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .dtypes import index_dtype
from .errors import DTypeError, FormatError
from .indices import check_compressed, host_array, signed_indices
from .pickling import by_public_name
from .shapes import as_shape


def read_only(array: NDArray[Any]) -> NDArray[Any]:
    """Lock an array that nobody else holds, and return a view that cannot be unlocked.

    Examples
    --------
    >>> read_only(np.arange(3)).flags.writeable
    False
    """
    owner = array.base if isinstance(array.base, np.ndarray) else array
    owner.flags.writeable = array.flags.writeable = False
    return array.view()


@dataclass(frozen=True, eq=False, init=False)
class CsrData:
    """A validated CSR matrix in NumPy arrays, with its entries as given.

    Parameters
    ----------
    indptr, indices
        Row offsets and column indices. They are copied and become read-only.
    values
        One number for each entry, shared if it is a NumPy array. None means ones.
    shape
        `(rows, columns)`.
    index_base
        0 or 1: where the offsets and the indices start counting.

    Examples
    --------
    >>> sc.CsrData([0, 1, 2], [1, 0], [5.0, 6.0], (2, 2)).indices
    array([1, 0], dtype=int32)
    """

    indptr: NDArray[np.signedinteger[Any]]
    indices: NDArray[np.signedinteger[Any]]
    values: NDArray[Any]
    shape: tuple[int, int]
    index_base: int

    def __init__(
        self, indptr: ArrayLike, indices: ArrayLike, values: ArrayLike | None, shape: Sequence[int], index_base: int = 0
    ) -> None:
        op = "CsrData"
        shape = as_shape(op, shape)
        offsets = signed_indices(op, "indptr", np, host_array(op, "indptr", indptr))
        columns = signed_indices(op, "indices", np, host_array(op, "indices", indices))
        check_compressed(op, np, offsets, columns, shape, index_base)
        nnz = len(columns)
        values = np.ones(nnz, np.int8) if values is None else host_array(op, "values", values)
        if values.dtype.kind not in "biufc":
            raise DTypeError(f"{op}: values must be numbers; got dtype {values.dtype}.")
        if values.shape != (nnz,):
            raise FormatError(f"{op}: indices has {nnz} entries, so values must too; got shape {values.shape}.")
        dtype = index_dtype(np, shape, nnz + int(index_base))
        vars(self).update(
            indptr=read_only(offsets.astype(dtype)),
            indices=read_only(columns.astype(dtype)),
            values=values,
            shape=shape,
            index_base=int(index_base),
        )

    def __eq__(self, other: object) -> bool:
        """Tell whether the two hold the same entries, as given."""
        if not isinstance(other, CsrData):
            return NotImplemented
        names = ("shape", "index_base", "indptr", "indices", "values")
        return other is self or all(np.array_equal(getattr(self, name), getattr(other, name)) for name in names)

    __hash__ = object.__hash__

    def __reduce__(self) -> tuple[Any, ...]:
        # Through the constructor, so that whatever is loaded is validated again.
        return by_public_name("sparsecore:CsrData", self.indptr, self.indices, self.values, self.shape, self.index_base)
