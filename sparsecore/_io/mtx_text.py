"""The parts of a Matrix Market file: its header, and its entries as a strictly parsed table."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple, TextIO

import numpy as np
from numpy.typing import NDArray

from .._contract.dtypes import INT64_MAX
from .._contract.errors import FormatError
from .mtx_lines import line_error, quoted, read_line, read_pieces, refuse_zero_bytes
from .mtx_numbers import first_overflow, line_problem, parse_table, whole_number
from .mtx_plain import parse_plain

BOOLEAN_MARK = "% sparsecore dtype: bool"
"""The format has no booleans. This comment, straight after the banner, says that the integers stand for them."""

_BLOCK_CHARACTERS = 1 << 20
# From here on, SciPy's parser saves more time than its import takes.
_MANY_ENTRIES = 100_000
_LARGEST_SIZE = 10**40
_FIELDS = {
    "real": [("value", "f8")],
    "float": [("value", "f8")],
    "double": [("value", "f8")],
    "integer": [("value", "i8")],
    "unsigned-integer": [("value", "i8")],
    "complex": [("real part", "f8"), ("imaginary part", "f8")],
    "pattern": [],
}
_SYMMETRIES = ("general", "symmetric", "skew-symmetric", "hermitian")
# How other kinds of file start, once bytes that are not UTF-8 have been replaced. They only explain a bad banner.
_NOT_TEXT = {
    "\x1f\ufffd": "compressed with gzip. Rename it to end in .mtx.gz, or in Python pass format='mtx.gz'",
    "BZh": "compressed with bzip2. Rename it to end in .mtx.bz2, or in Python pass format='mtx.bz2'",
    "\ufffd7zXZ": "compressed with xz. Decompress it first",
    "(\ufffd/\ufffd": "compressed with zstd. Decompress it first",
    "PK\x03\x04": "a compressed zip archive. Unpack it or, if SciPy saved it, rename it to end in .npz",
}


class Header(NamedTuple):
    coordinate: bool
    field: str
    symmetry: str
    shape: tuple[int, int]
    entries: int
    lines: int
    is_boolean: bool

    @property
    def is_large(self) -> bool:
        return self.coordinate and self.entries >= _MANY_ENTRIES

    @property
    def columns(self) -> np.dtype[np.void]:
        return np.dtype(([("row", "i8"), ("column", "i8")] if self.coordinate else []) + _FIELDS[self.field])


def _banner_error(number: int, line: str) -> FormatError:
    for start, what in _NOT_TEXT.items():
        if line.startswith(start):
            return FormatError(f"the file is {what}.")
    if not line.strip("\0"):
        refuse_zero_bytes(line, number)
    return line_error(
        number,
        "expected a banner such as '%%MatrixMarket matrix coordinate real general', in ASCII or UTF-8; "
        f"got {quoted(line.strip())}.",
    )


def _read_banner(stream: TextIO) -> tuple[int, list[str]]:
    number, line = 1, stream.readline(1024)
    while line.isspace():
        number, line = number + 1, stream.readline(1024)
    if not line:
        raise FormatError("the file is empty.")
    words = line.lower().lstrip("% \t").split()
    if not line.lstrip().startswith("%") or len(words) != 5 or words[0] != "matrixmarket":
        raise _banner_error(number, line)
    choices = (("matrix",), ("coordinate", "array"), tuple(_FIELDS), _SYMMETRIES)
    for word, what, known in zip(words[1:], ("object", "format", "field", "symmetry"), choices, strict=True):
        if word not in known:
            raise line_error(number, f"the {what} must be {' or '.join(known)}; got {quoted(word)}.")
    if words[2:4] == ["array", "pattern"]:
        raise line_error(number, "an array file lists values, so its field cannot be pattern.")
    return number, words[2:]


def read_header(stream: TextIO) -> Header:
    number, (layout, field, symmetry) = _read_banner(stream)
    start = stream.readline(len(BOOLEAN_MARK) + 1)
    is_boolean = field == "integer" and start.strip() == BOOLEAN_MARK
    words: list[str] = []
    while not words:
        number += 1
        line, start = read_line(stream, number, start), ""
        if not line:
            raise FormatError("the file ends before the line that gives the matrix's size.")
        words = line.split()
    names = ["rows", "columns", "entries"][: 3 if layout == "coordinate" else 2]
    sizes = [size for size in map(whole_number, words) if size is not None and 0 <= size < _LARGEST_SIZE]
    if not len(words) == len(sizes) == len(names):
        raise line_error(number, f"expected the size as '{' '.join(names)}'; got {quoted(line.strip())}.")
    rows, columns, *count = sizes
    if max(rows, columns) >= INT64_MAX:
        raise line_error(number, f"a {rows}x{columns} matrix is too large for 64-bit indices.")
    if symmetry != "general" and rows != columns:
        raise line_error(number, f"a {symmetry} matrix must be square; got {rows}x{columns}.")
    if not count:
        side = rows - (symmetry == "skew-symmetric")
        count = [rows * columns if symmetry == "general" else side * (side + 1) // 2]
    return Header(layout == "coordinate", field, symmetry, (rows, columns), count[0], number, is_boolean)


class Block(NamedTuple):
    """Consecutive lines of entries, parsed."""

    table: NDArray[np.void]
    text: str
    first_line: int

    def numbered_lines(self) -> list[tuple[int, str]]:
        return [(number, line) for number, line in enumerate(self.text.split("\n"), self.first_line) if line.strip()]

    def reject(self, bad: NDArray[np.bool], problem: Callable[[np.void], str]) -> None:
        """Raise for the first entry that is marked, naming its line."""
        if bad.any():
            at = int(bad.argmax())
            raise line_error(self.numbered_lines()[at][0], problem(self.table[at]))


def _first_unreadable(lines: list[tuple[int, str]], columns: np.dtype[np.void]) -> tuple[int, str]:
    while len(lines) > 1:
        half = len(lines) // 2
        try:
            parse_table("\n".join(line for _, line in lines[:half]), columns)
            lines = lines[half:]
        except ValueError:
            lines = lines[:half]
    return lines[0]


def _parse_block(text: str, first_line: int, header: Header) -> Block:
    columns = header.columns
    block = Block(np.empty(0, columns), text, first_line)
    try:
        plain = parse_plain(text, header.field, header.shape, columns) if header.is_large else None
        table = parse_table(text, columns) if plain is None else plain
    except ValueError:
        number, line = _first_unreadable(block.numbered_lines(), columns)
        raise line_error(number, line_problem(line, columns)) from None
    if (overflow := first_overflow(text, table)) is not None:
        number, line = block.numbered_lines()[overflow]
        raise line_error(number, line_problem(line, columns))
    return block._replace(table=table)


def read_blocks(stream: TextIO, header: Header) -> Iterator[Block]:
    """Yield the entries, a few megabytes of text at a time, and check their number."""
    # SciPy's parser gives each of its threads two megabytes.
    seen, characters = 0, _BLOCK_CHARACTERS * (4 if header.is_large else 1)
    for line, text in read_pieces(stream, header.lines + 1, characters):
        if text and not text.isspace():
            block = _parse_block(text, line, header)
            block.reject(
                np.arange(seen, seen + len(block.table)) >= header.entries,
                lambda _: f"the header promises {header.entries} entries, but there are more.",
            )
            seen += len(block.table)
            yield block
    if seen < header.entries:
        raise FormatError(
            f"the header promises {header.entries} entries, but the file ends after {seen}. Is it truncated?"
        )
