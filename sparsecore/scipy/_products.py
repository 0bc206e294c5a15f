"""Which products leave SciPy, and the check of the indices that SciPy's own loops lack."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._contract.errors import FormatError
from .._contract.indices import check_compressed
from .._dispatch.registry import get_backend

# Fewer multiplications do not repay the loading of a kernel.
_FEWEST_TERMS = 1 << 20
_REALS = np.dtype(np.float32), np.dtype(np.float64)
_UNSIGNED = {np.dtype(np.int32): np.uint32, np.dtype(np.int64): np.uint64}


def _lines(matrix: Any) -> tuple[int, int]:
    """Return how many lines `indptr` runs over, and how long each is."""
    rows, columns = matrix.shape if matrix.ndim == 2 else (1, *matrix.shape)
    return (rows, columns) if matrix.format == "csr" else (columns, rows)


def require_valid(matrix: Any) -> None:
    """Raise unless a product would stay within the arrays. They may be longer than the entries need."""
    indptr, indices, shape = np.asarray(matrix.indptr), np.asarray(matrix.indices), _lines(matrix)
    room = min(len(indices), len(matrix.data))
    if indptr.shape == (shape[0] + 1,) and indptr[0] == 0 and indptr[-1] <= room and indices.dtype in _UNSIGNED:
        used = indices[: indptr[-1]].view(_UNSIGNED[indices.dtype])
        if (not len(used) or used.max() < shape[1]) and not np.count_nonzero(indptr[1:] < indptr[:-1]):
            return
    count = max(0, min(room, int(indptr[-1]))) if len(indptr) else 0
    axes = ("rows", "columns") if matrix.format == "csr" else ("columns", "rows")
    try:
        check_compressed(f"The {type(matrix).__name__} is corrupt", np, indptr, indices[:count], shape, 0, axes)
    except FormatError as error:
        # The first sentence is the fault. A second would advise an option of `from_csr`.
        raise FormatError(str(error).partition(". ")[0].rstrip(".") + ".") from None


def _suits_kernels(matrix: Any, indptr: NDArray[Any], indices: NDArray[Any], values: NDArray[Any]) -> bool:
    is_usual = values.dtype in _REALS and indptr.dtype in _UNSIGNED and indices.dtype in _UNSIGNED
    if not (is_usual and matrix.ndim == 2 and 0 not in matrix.shape and indices.ndim == values.ndim == 1):
        return False
    return indptr.shape == (_lines(matrix)[0] + 1,) and bool(indptr[0] == 0)


def product(matrix: Any, dense: Any, is_reflected: bool) -> NDArray[Any] | None:
    """Return `matrix @ dense`, or `dense @ matrix` if it `is_reflected`; or None if SciPy is to do that."""
    if type(dense) not in (np.ndarray, np.memmap) or dense.ndim not in (1, 2) or dense.dtype not in _REALS:
        return None
    dense, shape = (dense.T, matrix.shape[::-1]) if is_reflected else (dense, matrix.shape)
    # Read once, as another thread may rebind them.
    indptr, indices, values = map(np.asarray, (matrix.indptr, matrix.indices, matrix.data))
    if len(dense) != shape[-1] or not dense.size or values.size * (dense.size // len(dense)) < _FEWEST_TERMS:
        return None
    if not _suits_kernels(matrix, indptr, indices, values):
        return None
    dtype, count = np.promote_types(values.dtype, dense.dtype), min(len(indices), len(values))
    operands = (
        indices[:count],
        values[:count].astype(dtype, copy=False),
        np.asarray(dense, dtype).reshape(len(dense), -1),
    )
    backend: Any = get_backend("numpy")
    result = backend.untrusted_matmul(indptr, *operands, shape[0], (matrix.format == "csr") != is_reflected)
    if result is None:
        require_valid(matrix)
        raise FormatError(f"The indices of the {type(matrix).__name__} were changed during its product.")
    shaped: NDArray[Any] = result.reshape(-1, *dense.shape[1:])
    return shaped.T if is_reflected else shaped
