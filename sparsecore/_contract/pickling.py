"""Pickles that name only the public API, which leaves the private modules free to move."""

from __future__ import annotations

import functools
import pkgutil
from typing import Any


class _Public:
    """Unpickles as the object at this `package:name` path."""

    def __init__(self, path: str) -> None:
        self.path = path

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return pkgutil.resolve_name(self.path)(*args, **kwargs)

    def __reduce__(self) -> tuple[Any, ...]:
        return pkgutil.resolve_name, (self.path,)


def by_public_name(path: str, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
    """Return a `__reduce__` value that calls the object at `package:name` with these arguments.

    Examples
    --------
    >>> function, arguments = by_public_name("math:gcd", 4, 6)
    >>> function(*arguments)
    2
    """
    return functools.partial(_Public(path), **kwargs), args
