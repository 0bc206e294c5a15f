"""The conformance suite for sparsecore backends. It needs the `conformance` extra."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ._runner.suite import ConformanceSuite

__all__ = ["ConformanceSuite"]


def __getattr__(name: str) -> object:
    # On demand, so that the command can say that pytest is missing instead of failing to start.
    if name != "ConformanceSuite":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return importlib.import_module(f"{__name__}._runner.suite").ConformanceSuite
