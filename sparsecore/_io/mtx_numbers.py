"""The numbers of a Matrix Market file: how they may be spelled, and what is wrong with one that cannot be read."""

from __future__ import annotations

import re
from decimal import Decimal
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .mtx_lines import quoted

# This bound, and that on the exponent, keep the integer that a word spells small enough to compute.
_LONGEST_WORD = 400
_DECIMAL = re.compile(r"[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]{1,3})?")
_INFINITY = re.compile(r"inf(inity)?", re.IGNORECASE)


def _e_notation(text: str) -> str:
    return text.replace("D", "e").replace("d", "e")


def _exact_integer(word: str) -> int:
    if word.isascii() and word.isdigit():
        return int(word)
    # Not `float`, which would round a large integer, and round a long fraction to a whole number.
    if len(word) <= _LONGEST_WORD and _DECIMAL.fullmatch(word):
        numerator, denominator = Decimal(word).as_integer_ratio()
        if denominator == 1:
            return numerator
    raise ValueError(word)


def whole_number(word: str) -> int | None:
    """Return the integer that a word spells, such as `100000`, `100000.0` or `1e+05`, or None if it is no integer."""
    try:
        return _exact_integer(_e_notation(word))
    except ValueError:
        return None


def parse_table(text: str, columns: np.dtype[np.void]) -> NDArray[np.void]:
    """Return a record for each line that is not blank, or raise `ValueError`."""
    lines = _e_notation(text).split("\n")
    try:
        return np.loadtxt(lines, dtype=columns, comments=None, ndmin=1)
    except ValueError:
        # NumPy's own integer parser, which is several times faster, takes only digits.
        names = columns.names or ()
        exact: Any = {at: _exact_integer for at, name in enumerate(names) if columns[name].kind == "i"}
        return np.loadtxt(lines, dtype=columns, comments=None, ndmin=1, converters=exact)


def _infinities(table: NDArray[np.void]) -> NDArray[np.intp]:
    """Count the infinite numbers of each record."""
    counts: NDArray[np.intp] = np.sum([np.isinf(table[name]) for name in table.dtype.names or ()], axis=0)
    return counts


def first_overflow(text: str, table: NDArray[np.void]) -> int | None:
    """Return the first record of `text` with a number that parsed as infinite without being spelled so."""
    infinite = _infinities(table).sum()
    if infinite == 0 or infinite == text.lower().count("inf"):
        return None
    finite_spellings = parse_table(_INFINITY.sub("0", text), table.dtype)
    return int(np.flatnonzero(_infinities(finite_spellings))[0])


def _word_problem(word: str, name: str, dtype: np.dtype[Any]) -> str | None:
    try:
        table = parse_table(word, np.dtype([(name, dtype)]))
    except ValueError:
        if dtype.kind == "i" and whole_number(word) is not None:
            return f"the {name} {quoted(word)} is too large to hold exactly."
        hint = " Use a decimal point, and spaces between the columns." if "," in word else ""
        return f"the {name} must be {'an integer' if dtype.kind == 'i' else 'a number'}; got {quoted(word)}.{hint}"
    if first_overflow(word, table) is not None:
        return f"the {name} {quoted(word)} is too large for float64."
    return None


def line_problem(line: str, columns: np.dtype[np.void]) -> str:
    """Say what is wrong with a line that did not parse, or that overflowed."""
    words, names = line.split(), columns.names or ()
    if len(words) != len(names):
        return f"expected {len(names)} columns ({', '.join(names)}); got {len(words)} in {quoted(line.strip())}."
    problems = (_word_problem(word, name, columns[name]) for word, name in zip(words, names, strict=True))
    return next(filter(None, problems), f"cannot read {quoted(line)}.")
