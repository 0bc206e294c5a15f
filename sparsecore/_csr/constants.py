"""Numbers that decide a pattern or a shape. A traced graph keeps them as they were, so they may not be its inputs."""

from __future__ import annotations

import contextlib
from typing import Any, TypeVar

from .._contract.errors import BackendError
from .._dispatch.context import context_for
from .._validate.arrays import is_array
from .._validate.options import as_integer

T = TypeVar("T")


def _nothing(array: Any) -> None:
    """`eagerly` refuses a traced argument before it gets here."""


def constant(op: str, given: T) -> T:
    """Return a number, or a tuple or list of them, once it is clear that none is a traced array."""
    for number in given if isinstance(given, tuple | list) else [given]:
        if is_array(number):
            # A library without a backend has no tracer that we could ask.
            with contextlib.suppress(BackendError):
                context_for(op, None, number).eagerly(_nothing, number)
    return given


def constant_integer(op: str, name: str, given: Any) -> int:
    return given if type(given) is int else as_integer(op, name, constant(op, given))
