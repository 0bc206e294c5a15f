"""`load`: a file's name chooses its format."""

from __future__ import annotations

import bz2
import gzip
import os
import zlib
from collections.abc import Callable
from typing import Any

from .. import _formats
from .._errors import FormatError
from .._inputs import Inputs
from .._tensor import B, CsrTensor, assemble
from .._typing import Device, DType, Operation
from .mtx_read import read_mtx

_OPENERS: dict[str, Callable[..., Any]] = {".mtx": open, ".mtx.gz": gzip.open, ".mtx.bz2": bz2.open}


def _suffix(op: str, path: str) -> str:
    for suffix in _OPENERS:
        if path.lower().endswith(suffix):
            return suffix
    raise FormatError(f"{op}: the name must end in {', '.join(_OPENERS)}.")


def load(
    path: str | os.PathLike[str],
    backend: B | str | None = None,
    *,
    device: Device = None,
    dtype: DType = None,
    operation: Operation = "none",
) -> CsrTensor[B]:
    """Read a Matrix Market file (`.mtx`, `.mtx.gz`, `.mtx.bz2`), sorted and with duplicates summed.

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
    path = os.fsdecode(path)
    op = f"load: {path}"
    inputs = Inputs(op, backend, device, dtype, operation)
    with _OPENERS[_suffix(op, path)](path, "rt", encoding="utf-8-sig", errors="replace") as stream:
        try:
            entries = read_mtx(op, stream)
        except FormatError as error:
            raise FormatError(f"{op}: {error}") from None
        except (OSError, EOFError, zlib.error) as error:
            raise FormatError(f"{op}: the file is damaged, or not compressed as its name says ({error}).") from None
    return assemble(inputs.finish(_formats.from_coo(inputs, *entries, 0, True)))
