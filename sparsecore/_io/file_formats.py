"""The file formats: their names, how one is chosen, and how each is compressed."""

from __future__ import annotations

import bz2
import contextlib
import gzip
from collections.abc import Callable
from typing import Any, BinaryIO

from .._contract.errors import FormatError
from .._validate.options import check_choice


def _plain(file: BinaryIO, mode: str) -> contextlib.nullcontext[BinaryIO]:
    return contextlib.nullcontext(file)


def _gzipped(file: BinaryIO, mode: str) -> gzip.GzipFile:
    # With no name or time in its header, equal matrices give equal files.
    return gzip.GzipFile("", mode, 6, file, mtime=0)


FORMATS: dict[str, Callable[[BinaryIO, str], Any]] = {
    "mtx": _plain,
    "mtx.gz": _gzipped,
    "mtx.bz2": bz2.open,
    "mm": _plain,
    "mm.gz": _gzipped,
    "mm.bz2": bz2.open,
    "npz": _plain,
}
"""Each opens the uncompressed bytes of an open file, and leaves that file open."""

ENDINGS = ", ".join(f".{format}" for format in FORMATS)


def choose_format(op: str, name: str | None, format: str | None) -> str:
    """Return `format` or, if that is None, the format that the name ends in."""
    if format is not None:
        check_choice(op, "format", format, tuple(FORMATS))
        return format
    if name is None:
        raise FormatError(f"{op}: it has no name that tells its format. Pass format=, such as 'mtx' or 'npz'.")
    for known in FORMATS:
        if name.lower().endswith(f".{known}"):
            return known
    raise FormatError(f"{op}: the name must end in one of {ENDINGS}. In Python, format= can name one instead.")
