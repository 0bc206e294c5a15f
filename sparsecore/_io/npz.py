"""SciPy's `.npz` layout, read without unpickling and without trusting its index arrays."""

from __future__ import annotations

import zipfile
from typing import Any, BinaryIO

import numpy as np

from .._errors import FormatError, SparseError
from .._memory import host_memory, require_memory
from .._native import scipy_arrays
from ..extensions import NativeArrays

_INDEX_ARRAYS = {
    "csr": ("indptr", "indices"),
    "csc": ("indptr", "indices"),
    "bsr": ("indptr", "indices"),
    "coo": ("row", "col"),
}


def _unpack(stored: dict[str, Any]) -> NativeArrays[Any]:
    import scipy.sparse

    layout, shape = stored["format"].astype(str).item(), tuple(np.ravel(stored["shape"]).tolist())
    if layout == "dia":
        return scipy_arrays(scipy.sparse.dia_array((stored["data"], stored["offsets"]), shape))
    if layout not in _INDEX_ARRAYS:
        raise FormatError(f"the format must be csr, csc, bsr, coo or dia; got {layout!r}.")
    indices = stored["coords"] if "coords" in stored else [stored[name] for name in _INDEX_ARRAYS[layout]]
    return NativeArrays(layout, indices[0], indices[-1], stored["data"], shape)


def read_npz(op: str, file: BinaryIO) -> NativeArrays[Any]:
    try:
        with zipfile.ZipFile(file) as archive:
            require_memory(op, "the archive", sum(member.file_size for member in archive.infolist()), host_memory())
            stored = {
                name.removesuffix(".npy"): np.lib.format.read_array(archive.open(name), allow_pickle=False)
                for name in archive.namelist()
            }
        return _unpack(stored)
    except SparseError:
        raise
    except KeyError as error:
        raise FormatError(f"it has no array {error}, so it was not written by scipy.sparse.save_npz.") from None
    # MemoryError: an array's header claims more than the archive holds.
    except (zipfile.BadZipFile, ValueError, TypeError, IndexError, RuntimeError, MemoryError) as error:
        raise FormatError(f"it is not a readable sparse .npz file ({error}).") from None
