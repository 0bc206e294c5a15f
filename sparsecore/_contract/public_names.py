"""The names under which pickles and tracebacks know the public objects. These must outlast any move."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Iterable
from typing import Any

# Format 1 pickled a function, a class or an `OptionError` under the private module that defined it then.
_RELEASED_MODULES = (
    "_checked",
    "_coo",
    "_csr.assembler",
    "_data",
    "_errors",
    "_memory_space",
    "_protocol",
    "_registry",
    "_stacking",
    "_threads",
)


def adopt(package: str, exported: Iterable[Any], classes: Iterable[type]) -> None:
    """Make `package` the module of the functions and errors that it exports, and of `classes`."""
    members = [item for item in exported if inspect.isfunction(item) or issubclass(item, Exception)]
    for kind in classes:
        # Methods follow their class, or doctest would skip them.
        methods = (getattr(member, "__func__", member) for member in vars(kind).values())
        members += [kind, *filter(inspect.isfunction, methods)]
    for member in members:
        member.__module__ = package


def keep_released_paths(package: str) -> None:
    """Let pickles that name a module which has since moved find their objects in the package itself."""
    for name in _RELEASED_MODULES:
        sys.modules[f"{package}.{name}"] = sys.modules[package]
