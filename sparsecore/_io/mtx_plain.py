"""Lines of entries that are proved plain, and so can go to SciPy's parser, which is several times faster than NumPy's.

That parser stops at the first byte of a number that it does not expect, and says nothing: `1,5` is 1, and `1.05D+01`
is 1.05. A plain line has single spaces, indices of digits alone, and a decimal value that has no such byte.

The proof looks only at the bytes that are not digits. Each is a token, which also tells whether a digit came just
before it. If every three neighbouring tokens occur in some pair of plain lines, all the lines are plain.
"""

from __future__ import annotations

import functools
import io
import itertools

import numpy as np
from numpy.typing import NDArray

from .._dispatch.imports import imported

_CACHED_BYTES = 1 << 17
_AFTER_DIGIT = 0x80
_SPACE, _END, _POINT, _EXPONENT, _BARE_POINT, _MINUS, _PLUS = range(1, 8)
_TOKENS = {
    **{
        ord(byte) | _AFTER_DIGIT: token
        for byte, token in zip(" \n.eE", (_SPACE, _END, _POINT, *[_EXPONENT] * 2), strict=True)
    },
    **{ord("."): _BARE_POINT, ord("-"): _MINUS, ord("+"): _PLUS},
}
_TRANSLATION = bytes(_TOKENS.get(byte, 0) for byte in range(256))
_DIGITS = bytes(digit | mark for digit in b"0123456789" for mark in (0, _AFTER_DIGIT))

_SIGNS = [[], [_MINUS]]
_VALUES: dict[str, list[list[list[int]]]] = {
    "pattern": [],
    "integer": [[[_SPACE]], _SIGNS],
    "real": [
        [[_SPACE]],
        _SIGNS,
        [[], [_POINT], [_BARE_POINT]],
        [[], [_EXPONENT], [_EXPONENT, _MINUS], [_EXPONENT, _PLUS]],
    ],
}
"""For each field, the choices for each part of a value."""


def _triples(tokens: NDArray[np.uint8]) -> NDArray[np.uint16]:
    wide = tokens.astype(np.uint16)
    return wide[:-2] * 64 + wide[1:-1] * 8 + wide[2:]


@functools.cache
def _plain_triples(field: str) -> NDArray[np.bool]:
    lines = [[_SPACE, *itertools.chain(*parts), _END] for parts in itertools.product(*_VALUES[field])]
    is_plain = np.zeros(8**3, np.bool)
    for first, second in itertools.product(lines, repeat=2):
        is_plain[_triples(np.array([_END, *first, *second], np.uint8))] = True
    return is_plain


def _plain_lines(data: bytes, field: str) -> int:
    """Return the number of lines if all are plain, and else 0. The last must have its line end."""
    count = start = 0
    while start < len(data):
        stop = data.find(b"\n", start + _CACHED_BYTES) + 1 or len(data)
        marked = np.frombuffer(data, np.uint8, stop - start, start).copy()
        marked[1:] |= (marked[:-1] - ord("0") < 10).view(np.uint8) * np.uint8(_AFTER_DIGIT)
        tokens = np.frombuffer(bytes([_END]) + marked.tobytes().translate(_TRANSLATION, _DIGITS), np.uint8)
        if data[stop - 1] != ord("\n") or len(tokens) < 3 or not _plain_triples(field).take(_triples(tokens)).all():
            return 0
        count, start = count + int(np.count_nonzero(tokens == _END)) - 1, stop
    return count


def parse_plain(text: str, field: str, shape: tuple[int, int], columns: np.dtype[np.void]) -> NDArray[np.void] | None:
    """Return a record for each line of a coordinate file, or None unless all are plain and within the shape."""
    if field not in _VALUES or not text.isascii() or not (count := _plain_lines(data := text.encode(), field)):
        return None
    header = f"%%MatrixMarket matrix coordinate {field} general\n{shape[0]} {shape[1]} {count}\n"
    try:
        matrix = imported("scipy.io").mmread(io.BytesIO(header.encode() + data), spmatrix=False)
    except (ValueError, OverflowError):
        return None
    table = np.empty(count, columns)
    table["row"], table["column"] = matrix.row + 1, matrix.col + 1
    if field != "pattern":
        table["value"] = matrix.data
    return table
