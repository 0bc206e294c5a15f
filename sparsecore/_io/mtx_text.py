"""The lines of a Matrix Market file: its header, and its entries as a strictly parsed table."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TextIO

import numpy as np
from numpy.typing import NDArray

from .._contract.dtypes import INT64_MAX
from .._contract.errors import FormatError

_BLOCK_CHARACTERS = 1 << 22
_FIELDS = {
    "real": [("value", "f8")],
    "double": [("value", "f8")],
    "integer": [("value", "i8")],
    "unsigned-integer": [("value", "i8")],
    "complex": [("real part", "f8"), ("imaginary part", "f8")],
    "pattern": [],
}
_SYMMETRIES = ("general", "symmetric", "skew-symmetric", "hermitian")
# A % glued to a number starts no comment: "50%" must not be read as 50.
_COMMENT = re.compile(r"(?<!\S)%.*")
_INTEGER = re.compile(r"[+-]?[0-9]+")
_INFINITY = re.compile(r"[+-]?inf(inity)?", re.IGNORECASE)


def line_error(line: int, problem: str) -> FormatError:
    return FormatError(f"line {line}: {problem}")


def _quoted(text: str) -> str:
    return repr(text if len(text) <= 60 else f"{text[:57]}...")


class Header(NamedTuple):
    coordinate: bool
    field: str
    symmetry: str
    shape: tuple[int, int]
    entries: int
    lines: int

    @property
    def columns(self) -> np.dtype[np.void]:
        return np.dtype(([("row", "i8"), ("column", "i8")] if self.coordinate else []) + _FIELDS[self.field])


def _read_banner(stream: TextIO) -> tuple[int, list[str]]:
    number, line = 1, stream.readline(1024)
    while line.isspace():
        number, line = number + 1, stream.readline(1024)
    if not line:
        raise FormatError("the file is empty.")
    words = line.lower().lstrip("% \t").split()
    if not line.lstrip().startswith("%") or len(words) != 5 or words[0] != "matrixmarket":
        raise line_error(
            number,
            "expected a banner such as '%%MatrixMarket matrix coordinate real general', in ASCII or UTF-8; "
            f"got {_quoted(line.strip())}.",
        )
    choices = (("matrix",), ("coordinate", "array"), tuple(_FIELDS), _SYMMETRIES)
    for word, what, known in zip(words[1:], ("object", "format", "field", "symmetry"), choices, strict=True):
        if word not in known:
            raise line_error(number, f"the {what} must be {' or '.join(known)}; got {_quoted(word)}.")
    if words[2:4] == ["array", "pattern"]:
        raise line_error(number, "an array file lists values, so its field cannot be pattern.")
    return number, words[2:]


def read_header(stream: TextIO) -> Header:
    number, (layout, field, symmetry) = _read_banner(stream)
    words: list[str] = []
    while not words:
        number, line = number + 1, stream.readline()
        if not line:
            raise FormatError("the file ends before the line that gives the matrix's size.")
        words = _COMMENT.sub("", line).split()
    names = ["rows", "columns", "entries"][: 3 if layout == "coordinate" else 2]
    if len(words) != len(names) or not all(re.fullmatch(r"\+?[0-9]{1,40}", word) for word in words):
        raise line_error(number, f"expected the size as '{' '.join(names)}'; got {_quoted(line.strip())}.")
    rows, columns, *count = map(int, words)
    if max(rows, columns) >= INT64_MAX:
        raise line_error(number, f"a {rows}x{columns} matrix is too large for 64-bit indices.")
    if symmetry != "general" and rows != columns:
        raise line_error(number, f"a {symmetry} matrix must be square; got {rows}x{columns}.")
    if not count:
        side = rows - (symmetry == "skew-symmetric")
        count = [rows * columns if symmetry == "general" else side * (side + 1) // 2]
    return Header(layout == "coordinate", field, symmetry, (rows, columns), count[0], number)


def _parse(lines: list[str], dtype: np.dtype[Any]) -> NDArray[Any]:
    return np.loadtxt(lines, dtype=dtype, comments=None, ndmin=1)


def _e_notation(text: str) -> str:
    return text.replace("D", "e").replace("d", "e")


def _word_problem(word: str, name: str, dtype: np.dtype[Any]) -> str | None:
    try:
        value = _parse([_e_notation(word)], dtype)[0]
    except ValueError:
        if dtype.kind == "i" and _INTEGER.fullmatch(word):
            return f"the {name} {_quoted(word)} is too large to hold exactly."
        hint = " Use a decimal point, and spaces between the columns." if "," in word else ""
        return f"the {name} must be {'an integer' if dtype.kind == 'i' else 'a number'}; got {_quoted(word)}.{hint}"
    if np.isinf(value) and not _INFINITY.fullmatch(word):
        return f"the {name} {_quoted(word)} is too large for float64."
    return None


def _line_problem(line: str, columns: np.dtype[np.void]) -> str | None:
    words, names = line.split(), columns.names or ()
    if len(words) != len(names):
        return f"expected {len(names)} columns ({', '.join(names)}); got {len(words)} in {_quoted(line.strip())}."
    problems = (_word_problem(word, name, columns[name]) for word, name in zip(words, names, strict=True))
    return next(filter(None, problems), None)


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
            _parse([_e_notation(line) for _, line in lines[:half]], columns)
            lines = lines[half:]
        except ValueError:
            lines = lines[:half]
    return lines[0]


def _parse_block(text: str, first_line: int, columns: np.dtype[np.void]) -> Block:
    block = Block(np.empty(0, columns), text, first_line)
    try:
        table = _parse(_e_notation(text).split("\n"), columns)
    except ValueError:
        number, line = _first_unreadable(block.numbered_lines(), columns)
        raise line_error(number, _line_problem(line, columns) or f"cannot read {_quoted(line)}.") from None
    # Overflow parses as infinity; only one that is spelled out is meant.
    infinite = np.flatnonzero(np.any([np.isinf(table[name]) for name in columns.names or ()], axis=0))
    lines = block.numbered_lines() if len(infinite) else []
    for number, line in (lines[at] for at in infinite):
        if problem := _line_problem(line, columns):
            raise line_error(number, problem)
    return block._replace(table=table)


def read_blocks(stream: TextIO, header: Header) -> Iterator[Block]:
    """Yield the entries, a few megabytes of text at a time, and check their number."""
    line, seen = header.lines + 1, 0
    while text := stream.read(_BLOCK_CHARACTERS) + stream.readline():
        if "%" in text:
            text = _COMMENT.sub("", text)
        if text.strip():
            block = _parse_block(text, line, header.columns)
            block.reject(
                np.arange(seen, seen + len(block.table)) >= header.entries,
                lambda _: f"the header promises {header.entries} entries, but there are more.",
            )
            seen += len(block.table)
            yield block
        line += text.count("\n")
    if seen < header.entries:
        raise FormatError(
            f"the header promises {header.entries} entries, but the file ends after {seen}. Is it truncated?"
        )
