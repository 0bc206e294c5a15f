"""SciPy's `.npz` layout, read without unpickling and without trusting its index arrays."""

from __future__ import annotations

import io
import zipfile
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from .._contract.aliases import Shape
from .._contract.data import CsrData
from .._contract.errors import FormatError, ShapeError, SparseError
from .._contract.indices import signed_indices
from .._contract.optional import NativeArrays
from .._contract.shapes import as_shape
from .._csr.converting.inputs import Inputs
from .._csr.converting.native import as_scipy, scipy_arrays
from .._dispatch.imports import imported
from .._validate.sizes import host_memory, require_memory
from .footprint import require_entries
from .zip_streams import first_archive

_LONGEST_LABEL = 1 << 16
"""The most bytes that `format` and `shape` may take."""

_INDEX_ARRAYS = {
    "csr": ("indptr", "indices"),
    "csc": ("indptr", "indices"),
    "bsr": ("indptr", "indices"),
    "coo": ("row", "col"),
    "dia": ("offsets",),
}


class _Archive:
    """The arrays of an `.npz` file. Each is decompressed only if it is asked for."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self.members = {member.filename.removesuffix(".npy"): member for member in archive.infolist()}

    def array(self, name: str) -> NDArray[Any]:
        with self._archive.open(self.members[name]) as member:
            array = np.lib.format.read_array(member, allow_pickle=False)
            # The CRC is checked at the member's end, and a damaged header can make the array stop short of that.
            while member.read(1 << 20):
                pass
        return array

    def label(self, name: str) -> NDArray[Any]:
        """Return one of the tiny arrays that describe the others."""
        if self.members[name].file_size > _LONGEST_LABEL or (array := self.array(name)).size > _LONGEST_LABEL:
            raise FormatError(f"its array {name!r} is far too large to be a matrix's {name}.")
        return array


def _diagonals(data: NDArray[Any], offsets: NDArray[Any], shape: Shape) -> NativeArrays[Any]:
    # SciPy would cast these without a word.
    offsets, reach = signed_indices("dia", "offsets", np, offsets), max(shape)
    if offsets.size and (offsets.min() < -reach or offsets.max() > reach):
        raise FormatError(f"a diagonal's offset lies outside shape {shape}.")
    return scipy_arrays(imported("scipy.sparse").dia_array((data, offsets), shape))


def _unpack(inputs: Inputs, stored: _Archive) -> NativeArrays[Any]:
    op, layout = inputs.op, stored.label("format").astype(str).item()
    if layout not in _INDEX_ARRAYS:
        raise FormatError(f"the format must be csr, csc, bsr, coo or dia; got {layout!r}.")
    sizes = tuple(np.ravel(stored.label("shape")).tolist())
    if len(sizes) != 2:
        raise ShapeError(f"{op}: expected a 2-D matrix; got shape {sizes}.")
    shape = as_shape(op, sizes)
    if layout == "bsr":
        inputs.require_rows(shape[0], bytes_each=48)
    elif layout != "csr":
        inputs.require_rows(shape[0])

    names = ("coords",) if "coords" in stored.members else _INDEX_ARRAYS[layout]
    data_bytes = stored.members["data"].file_size
    index_bytes = sum(stored.members[name].file_size for name in names)
    # CSR only copies its indices. The other layouts are sorted, which takes about twice as much again.
    needed = data_bytes + 2 * index_bytes if layout == "csr" else 3 * (data_bytes + index_bytes)
    require_memory(op, "the archive", needed, host_memory())
    data = stored.array("data")
    # These grow by more than their size tells: each value gets indices of its own, or becomes a float.
    if layout in ("bsr", "dia") or data.dtype.kind in "biu":
        require_entries(op, f"a matrix of {data.size} entries", data.size, data.itemsize)
    if layout == "dia":
        return _diagonals(data, stored.array("offsets"), shape)
    indices = stored.array("coords") if "coords" in names else [stored.array(name) for name in names]
    if len(indices) != 2:
        raise FormatError(f"a matrix needs 2 arrays of coordinates; got {len(indices)}.")
    return NativeArrays(layout, indices[0], indices[1], data, shape)


def read_npz(inputs: Inputs, file: BinaryIO) -> NativeArrays[Any]:
    try:
        with first_archive(file) as archive:
            return _unpack(inputs, _Archive(archive))
    except SparseError:
        raise
    except KeyError as error:
        raise FormatError(f"it has no array {error}, so it was not written by scipy.sparse.save_npz.") from None
    # zipfile, NumPy's header parser and SciPy each have many ways to fail on a damaged file.
    except Exception as error:
        raise FormatError(f"it is not a readable sparse .npz file ({error}).") from None


def write_npz(stream: BinaryIO, data: CsrData) -> None:
    # zipfile goes back to fill in its headers, which fails or corrupts on a file that only appends.
    archive = io.BytesIO()
    imported("scipy.sparse").save_npz(archive, as_scipy(data))
    stream.write(archive.getbuffer())
