"""`load` and `save`: a file's name chooses its format."""

from __future__ import annotations

import bz2
import contextlib
import gzip
import io
import os
import zlib
from collections.abc import Callable
from typing import Any, BinaryIO

from .._contract.aliases import Device, DType, Operation
from .._contract.errors import DTypeError, FormatError
from .._contract.optional import NativeArrays
from .._csr import formats, native
from .._csr.inputs import Inputs
from .._csr.tensor import B, CsrTensor, assemble, parts_of
from .atomic import replacing
from .mtx_read import read_mtx
from .mtx_write import write_mtx
from .npz import read_npz

FORMATS: dict[str, Callable[[BinaryIO, str], Any]] = {
    ".mtx": lambda file, mode: contextlib.nullcontext(file),
    # With no name or time in its header, equal matrices give equal files.
    ".mtx.gz": lambda file, mode: gzip.GzipFile("", mode, 6, file, mtime=0),
    ".mtx.bz2": bz2.open,
    ".npz": lambda file, mode: contextlib.nullcontext(file),
}


def _as_path(op: str, path: Any) -> str:
    if not isinstance(path, str | bytes | os.PathLike):
        raise DTypeError(f"{op}: the first argument must be a path; got {type(path).__name__}.")
    return os.fsdecode(path)


def suffix_of(op: str, path: str) -> str:
    for suffix in FORMATS:
        if path.lower().endswith(suffix):
            return suffix
    raise FormatError(f"{op}: the name must end in one of {', '.join(FORMATS)}.")


def _read(op: str, path: str) -> NativeArrays[Any]:
    with open(path, "rb") as file:
        suffix = suffix_of(op, path)
        try:
            if suffix == ".npz":
                return read_npz(op, file)
            with FORMATS[suffix](file, "rb") as raw, io.TextIOWrapper(raw, "utf-8-sig", "replace") as text:
                return NativeArrays("coo", *read_mtx(op, text))
        except FormatError as error:
            raise FormatError(f"{op}: {error}") from None
        except (OSError, EOFError, zlib.error) as error:
            raise FormatError(f"{op}: the file is damaged, or not compressed as its name says ({error}).") from None


def load(
    path: str | os.PathLike[str],
    backend: B | str | None = None,
    *,
    device: Device = None,
    dtype: DType = None,
    operation: Operation = "none",
) -> CsrTensor[B]:
    """Read a Matrix Market file (`.mtx`, `.mtx.gz`, `.mtx.bz2`) or a SciPy `.npz` file.

    The result is sorted, with duplicates summed, except that a CSR `.npz` keeps its entries as stored.
    The keywords are those of the `CsrTensor` constructors.

    Raises
    ------
    FormatError
        If the file is malformed. The message gives the file, the line and the cause.
    OSError
        If the file cannot be opened.

    Examples
    --------
    >>> path = getfixture("tmp_path") / "a.mtx"
    >>> _ = path.write_text("%%MatrixMarket matrix coordinate real general\\n1 2 1\\n1 2 0.5\\n")
    >>> sc.load(path).to_dense()
    array([[0. , 0.5]])
    """
    path = _as_path("load", path)
    inputs = Inputs(f"load: {path}", backend, device, dtype, operation)
    stored = _read(inputs.op, path)
    parts = formats.from_csr(inputs, *stored[1:]) if stored.format == "csr" else native.from_arrays(inputs, stored)
    if parts[1].ndim != 1:
        raise FormatError(f"{inputs.op}: the values have too many axes: shape {tuple(stored.values.shape)}.")
    return assemble(inputs.finish(parts))


def save(path: str | os.PathLike[str], A: CsrTensor[Any]) -> None:
    """Write one matrix, in the format that the name's ending chooses, with its values exact.

    Matrix Market gets the summed entries as a general coordinate file, and `.npz` the entries as
    stored. The file appears whole or not at all: a failure leaves any earlier file as it was.

    Examples
    --------
    >>> path = getfixture("tmp_path") / "a.npz"
    >>> sc.save(path, sc.diag([0.1, 0.2]))
    >>> sc.load(path).values
    array([0.1, 0.2])
    """
    import scipy.sparse

    path = _as_path("save", path)
    suffix = suffix_of(f"save: {path}", path)
    parts_of("save", "A", A)
    A._one_matrix("save")
    with replacing(path) as file, FORMATS[suffix](file, "wb") as stream:
        if suffix == ".npz":
            scipy.sparse.save_npz(stream, native.as_scipy(A.to_data()))
        else:
            write_mtx(stream, A.coalesce().to_data())
