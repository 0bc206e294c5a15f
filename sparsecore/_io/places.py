"""Where `load` reads and `save` writes: a path, or a file that the caller has opened."""

from __future__ import annotations

import bz2
import contextlib
import gzip
import io
import os
from collections.abc import Iterator
from typing import Any, BinaryIO

from .._contract.errors import DTypeError
from .._validate.arrays import type_name
from .atomic import replacing


def _is_path(place: object) -> bool:
    return isinstance(place, str | bytes | os.PathLike)


def name_of(op: str, place: Any) -> str | None:
    """Return the name of a path or an open file, if it has one that describes its bytes."""
    if _is_path(place):
        return os.fsdecode(place)
    if not hasattr(place, "readable"):
        raise DTypeError(f"{op}: the first argument must be a path or an open binary file; got {type_name(place)}.")
    # These are named for the compressed file, but hand over its uncompressed bytes.
    if isinstance(place, gzip.GzipFile | bz2.BZ2File):
        return None
    name: Any = getattr(place, "name", None)
    return os.fsdecode(name) if _is_path(name) else None


def _require_open(op: str, file: Any, mode: str) -> None:
    if file.closed:
        raise DTypeError(f"{op}: the file is closed.")
    # Only text files have an encoding. Those of `tempfile` are no `io.TextIOBase`.
    if hasattr(file, "encoding"):
        raise DTypeError(f"{op}: the file is open as text. Open it with mode {mode!r}, or use io.BytesIO.")
    if not (file.readable() if mode == "rb" else file.writable()):
        purpose = "reading" if mode == "rb" else "writing"
        raise DTypeError(f"{op}: the file is not open for {purpose}. Open it with mode {mode!r}.")


@contextlib.contextmanager
def reading(op: str, place: Any) -> Iterator[BinaryIO]:
    """Yield the file to read. One that the caller opened stays open."""
    if _is_path(place):
        with open(os.fsdecode(place), "rb") as file:
            yield file
    else:
        _require_open(op, place, "rb")
        yield place


@contextlib.contextmanager
def writing(op: str, place: Any) -> Iterator[BinaryIO]:
    """Yield the file to write. One that the caller opened is flushed, and stays open."""
    if _is_path(place):
        with replacing(os.fsdecode(place)) as file:
            yield file
        return
    _require_open(op, place, "wb")
    if isinstance(place, io.RawIOBase):
        # An unbuffered file may take only part of a write.
        buffered = io.BufferedWriter(place)
        try:
            yield buffered
        finally:
            buffered.detach()
    else:
        yield place
        place.flush()
