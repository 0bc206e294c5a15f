"""Options that have a few choices."""

from __future__ import annotations

import numpy as np

from .._contract.errors import OptionError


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
