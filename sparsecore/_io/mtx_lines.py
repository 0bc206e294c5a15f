"""The text of a Matrix Market file, without its comments, in pieces whose size no file can choose."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TextIO

from .._contract.errors import FormatError

_LONGEST_LINE = 1 << 16
# A % glued to a number starts no comment: "50%" must not be read as 50.
_COMMENT = re.compile(r"%(?<!\S%).*")
_SPACES = re.compile(r"\s+")


def line_error(line: int, problem: str) -> FormatError:
    return FormatError(f"line {line}: {problem}")


def quoted(text: str) -> str:
    return repr(text if len(text) <= 60 else f"{text[:57]}...")


def refuse_zero_bytes(text: str, first_line: int) -> None:
    if (at := text.find("\0")) >= 0:
        line = first_line + text.count("\n", 0, at)
        raise line_error(
            line, "it holds zero bytes, which are not text. Was the file only partly downloaded or written?"
        )


def read_line(stream: TextIO, number: int, start: str = "") -> str:
    """Return the line that begins with `start`, or "" at the end of the file. Comments and spaces may be any length."""
    line = start if start.endswith("\n") else start + stream.readline(_LONGEST_LINE)
    while not line.endswith("\n") and (more := stream.readline(_LONGEST_LINE)):
        # The % stays, so that what follows is still a comment.
        line = _SPACES.sub(" ", _COMMENT.sub("%", line))
        refuse_zero_bytes(line, number)
        if len(line) >= _LONGEST_LINE:
            raise line_error(number, f"it is too long to be one entry; it starts {quoted(line)}.")
        line += more
    # A space in place of the comment tells a last line that is all comment from the end of the file.
    line = _COMMENT.sub(" ", line)
    refuse_zero_bytes(line, number)
    return line


def read_pieces(stream: TextIO, first_line: int, characters: int) -> Iterator[tuple[int, str]]:
    """Yield the rest of the file as whole lines, about `characters` at a time, each piece with its first line."""
    while text := stream.read(characters):
        cut = text.rfind("\n") + 1
        whole_lines = text[:cut]
        if "%" in whole_lines:
            whole_lines = _COMMENT.sub("", whole_lines)
        refuse_zero_bytes(whole_lines, first_line)
        last_line = first_line + whole_lines.count("\n")
        yield first_line, whole_lines + read_line(stream, last_line, text[cut:])
        first_line = last_line + 1
