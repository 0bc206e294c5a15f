"""`load` and `save`."""

from __future__ import annotations

import io
import os
import zlib
from typing import IO, Any, BinaryIO

from .._contract.aliases import Device, DType, Operation
from .._contract.errors import FormatError
from .._contract.optional import NativeArrays
from .._csr.converting import formats, native
from .._csr.converting.inputs import Inputs
from .._csr.tensor import B, CsrTensor, assemble, stored_in
from .file_formats import FORMATS, choose_format
from .mtx_read import read_mtx
from .mtx_write import write_mtx
from .npz import read_npz, write_npz
from .places import name_of, reading, writing


def _read_text(inputs: Inputs, stream: BinaryIO) -> NativeArrays[Any]:
    text = io.TextIOWrapper(stream, "utf-8-sig", "replace")
    try:
        return NativeArrays("coo", *read_mtx(inputs, text))
    finally:
        # The wrapper would otherwise close the caller's file.
        text.detach()


def _read(inputs: Inputs, file: BinaryIO, format: str) -> NativeArrays[Any]:
    op = inputs.op
    try:
        with FORMATS[format](file, "rb") as stream:
            return read_npz(inputs, stream) if format == "npz" else _read_text(inputs, stream)
    except FormatError as error:
        raise FormatError(f"{op}: {error}") from None
    except (OSError, EOFError, zlib.error) as error:
        raise FormatError(f"{op}: the file is damaged, or not compressed as .{format} says ({error}).") from None


def load(
    path: str | os.PathLike[str] | IO[bytes] | io.IOBase,
    backend: B | str | None = None,
    *,
    format: str | None = None,
    device: Device = None,
    dtype: DType = None,
    operation: Operation = "none",
) -> CsrTensor[B]:
    """Read a Matrix Market file (`.mtx` or `.mm`, perhaps with `.gz` or `.bz2`) or a SciPy `.npz` file.

    The result is sorted, with duplicates summed, except that a CSR `.npz` keeps its entries as stored.

    Parameters
    ----------
    path
        A path, or a binary file that is open for reading and is left open.
    format
        An ending without its first dot, such as `"mtx"`, `"mtx.gz"` or `"npz"`. By default, that of the file's name.
    backend, device, dtype, operation
        As for the constructors of `CsrTensor`.

    Raises
    ------
    FormatError
        If the file is malformed. The message gives the file, the line and the cause.
    OSError
        If the file cannot be opened.

    Examples
    --------
    >>> import io
    >>> file = io.BytesIO(b"%%MatrixMarket matrix coordinate real general\\n1 2 1\\n1 2 0.5\\n")
    >>> sc.load(file, format="mtx").to_dense()
    array([[0. , 0.5]])
    """
    name = name_of("load", path)
    inputs = Inputs(f"load: {name or 'the open file'}", backend, device, dtype, operation)
    with reading(inputs.op, path) as file:
        stored = _read(inputs, file, choose_format(inputs.op, name, format))
    # CSR entries stay as stored, but boolean duplicates that are cast would then add up to more than True.
    as_stored = stored.format == "csr" and not (inputs.dtype is not None and native.is_boolean(inputs, stored))
    parts = formats.from_csr(inputs, *stored[1:]) if as_stored else native.from_arrays(inputs, stored)
    if parts[1].ndim != 1:
        raise FormatError(f"{inputs.op}: the values have too many axes: shape {tuple(stored.values.shape)}.")
    return assemble(inputs.finish(parts))


def save(path: str | os.PathLike[str] | IO[bytes] | io.IOBase, A: CsrTensor[Any], *, format: str | None = None) -> None:
    """Write one matrix, with its values exact.

    Matrix Market gets the summed entries as a general coordinate file, and `.npz` the entries as
    stored. At a path, the file appears whole or not at all: a failure leaves any earlier file as it was.

    Parameters
    ----------
    path
        A path, or a binary file that is open for writing and is left open.
    A
        The matrix.
    format
        As for `load`.

    Raises
    ------
    PermissionError
        If the file is read-only, even for root, or its directory cannot be written.

    Examples
    --------
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     sc.save(f"{folder}/a.npz", sc.diag([0.1, 0.2]))
    ...     sc.load(f"{folder}/a.npz").values
    array([0.1, 0.2])
    """
    name = name_of("save", path)
    op = f"save: {name or 'the open file'}"
    format = choose_format(op, name, format)
    stored_in("save", "A", A)
    A._one_matrix("save")
    with writing(op, path) as file, FORMATS[format](file, "wb") as stream:
        if format == "npz":
            write_npz(stream, A.to_data())
        else:
            write_mtx(stream, A.coalesce().to_data())
