"""Imports that are put off until first use, which may be in any thread.

A child that is forked during one inherits half a module, and its lock, from a thread that it does not have. It would
hang on its own first use, so a fork waits for these imports. They do not wait for each other, as a plugin's import may
run any code.
"""

from __future__ import annotations

import contextlib
import functools
import importlib
import logging  # noqa: F401  See the hooks below.
import os
import threading
from collections.abc import Iterator
from typing import Any

_changed = threading.Condition()
_importers: list[int] = []
_forkers: list[int] = []


def _before_fork() -> None:
    me = threading.get_ident()
    _changed.acquire()
    _forkers.append(me)
    try:
        _changed.wait_for(lambda: set(_importers) <= {me})
    finally:
        _forkers.remove(me)
        _changed.notify_all()


def _in_child() -> None:
    _forkers.clear()
    _changed.release()


# Later hooks run first. That of `logging` must run after ours, as it takes a lock which an import may need to finish.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_changed.release, after_in_child=_in_child)


@contextlib.contextmanager
def fork_deferred() -> Iterator[None]:
    """Make a fork in another thread wait until the block has ended."""
    me = threading.get_ident()
    with _changed:
        _importers.append(me)
    try:
        yield
    finally:
        with _changed:
            _importers.remove(me)
            _changed.notify_all()
            # A fork that is waiting goes first, as it will not run the hooks that the new modules have just registered.
            _changed.wait_for(lambda: me in _importers or not _forkers)


@functools.cache
def imported(name: str) -> Any:
    """Return a module that is too slow to import along with sparsecore."""
    with fork_deferred():
        return importlib.import_module(name)
