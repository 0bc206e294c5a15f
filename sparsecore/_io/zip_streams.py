"""The zip archive at which a stream stands. `zipfile` reads from the end, and so would find the stream's last."""

from __future__ import annotations

import contextlib
import io
import zipfile
from collections.abc import Iterator
from typing import BinaryIO

from .._contract.errors import FormatError

# The record that ends an archive: its signature, and its length without a comment.
_END, _END_LENGTH = b"PK\x05\x06", 22
_CHUNK = 1 << 16


@contextlib.contextmanager
def first_archive(file: BinaryIO) -> Iterator[zipfile.ZipFile]:
    """Yield the archive, and then leave the stream where it ends."""
    if not file.seekable():
        # A zip file's table of contents is at its end, and a pipe cannot go back from there.
        whole = io.BytesIO(file.read())
        with first_archive(whole) as first:
            yield first
        if whole.read(2) == _END[:2]:
            raise FormatError("the pipe holds several archives, and the rest would be lost. Copy it into io.BytesIO.")
        return
    start = file.tell()
    archive = _opened(file)
    if archive is not None and min([member.header_offset for member in archive.infolist()], default=-1) == start:
        end = file.seek(0, io.SEEK_END)
    else:
        file.seek(start)
        archive, length = _read_to_first_end(file)
        end = start + length
    with archive:
        yield archive
    file.seek(end)


def _opened(file: BinaryIO) -> zipfile.ZipFile | None:
    try:
        return zipfile.ZipFile(file)
    except zipfile.BadZipFile:
        return None


def _read_to_first_end(file: BinaryIO) -> tuple[zipfile.ZipFile, int]:
    """Return the archive and its length. Compressed bytes may look like its end by chance, so each is tried."""
    read, searched = bytearray(), 0
    while chunk := file.read(_CHUNK):
        read += chunk
        while 0 <= (at := read.find(_END, searched)) <= len(read) - _END_LENGTH:
            if (archive := _opened(io.BytesIO(read[: at + _END_LENGTH]))) is not None:
                return archive, at + _END_LENGTH
            searched = at + 1
        searched = max(searched, len(read) - _END_LENGTH)
    if not read and file.tell():
        raise FormatError("the stream stands at its end. To read what was just written, call seek(0) first.")
    raise zipfile.BadZipFile("File is not a zip file")
