"""Options that have a few choices, or are integers."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from .._contract.errors import DTypeError, OptionError


def check_choice(op: str, name: str, value: object, choices: tuple[object, ...]) -> None:
    """Raise an `OptionError` that lists the choices, unless `value` is one.

    Examples
    --------
    >>> check_choice("solve", "order", "K", ("C", "F"))
    Traceback (most recent call last):
    sparsecore.OptionError: solve: order must be one of 'C', 'F'; got 'K'.
    """
    if not isinstance(value, str | int | np.integer | np.bool | None) or value not in choices:
        raise OptionError(f"{op}: {name} must be one of {', '.join(map(repr, choices))}; got {value!r}.")


def check_format(op: str, format: object) -> None:
    """Accept SciPy's `format` argument where it asks for what we make."""
    if format is not None and not (isinstance(format, str) and format == "csr"):
        raise OptionError(f"{op}: format must be 'csr' or None; got {format!r}. For another, convert A.to_scipy().")


def as_integer(op: str, name: str, value: Any) -> int:
    try:
        return operator.index(value)
    except TypeError:
        raise DTypeError(f"{op}: {name} must be an integer; got {value!r}.") from None
