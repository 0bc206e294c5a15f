"""SciPy's `.npz` layout, read without unpickling and without trusting its index arrays."""

from __future__ import annotations

import io
import zipfile
from typing import Any, BinaryIO

import numpy as np

from .._contract.errors import FormatError, SparseError
from .._contract.indices import signed_indices
from .._contract.optional import NativeArrays
from .._contract.shapes import as_shape
from .._csr.native import scipy_arrays
from .._validate.sizes import host_memory, require_memory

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
        # SciPy would cast these without a word.
        offsets, reach = signed_indices("dia", "offsets", np, stored["offsets"]), max(as_shape("dia", shape))
        if offsets.size and (offsets.min() < -reach or offsets.max() > reach):
            raise FormatError(f"a diagonal's offset lies outside shape {shape}.")
        return scipy_arrays(scipy.sparse.dia_array((stored["data"], stored["offsets"]), shape))
    if layout not in _INDEX_ARRAYS:
        raise FormatError(f"the format must be csr, csc, bsr, coo or dia; got {layout!r}.")
    indices = stored["coords"] if "coords" in stored else [stored[name] for name in _INDEX_ARRAYS[layout]]
    return NativeArrays(layout, indices[0], indices[-1], stored["data"], shape)


def read_npz(op: str, file: BinaryIO) -> NativeArrays[Any]:
    try:
        with zipfile.ZipFile(file) as archive:
            require_memory(op, "the archive", sum(member.file_size for member in archive.infolist()), host_memory())
            # Reading a member whole checks its CRC; parsing the stream would stop where its header says.
            members = ((name.removesuffix(".npy"), io.BytesIO(archive.read(name))) for name in archive.namelist())
            stored = {name: np.lib.format.read_array(member, allow_pickle=False) for name, member in members}
        return _unpack(stored)
    except SparseError:
        raise
    except KeyError as error:
        raise FormatError(f"it has no array {error}, so it was not written by scipy.sparse.save_npz.") from None
    # zipfile, NumPy's header parser and SciPy each have many ways to fail on a damaged file.
    except Exception as error:
        raise FormatError(f"it is not a readable sparse .npz file ({error}).") from None
