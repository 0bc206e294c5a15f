"""Keeping BLAS's threads out of the way. After each small dense product they spin, on the cores that ours need."""

from __future__ import annotations

import contextlib
import functools
import threading
from collections.abc import Iterator
from typing import Any

from ..._dispatch.imports import imported

# Only one caller at a time sets the limit, which is the whole process's, so that it restores what the user had.
_turn = threading.Lock()


@functools.cache
def _libraries() -> Any:
    return imported("threadpoolctl").ThreadpoolController()


@contextlib.contextmanager
def one_blas_thread(is_wanted: bool) -> Iterator[None]:
    with contextlib.ExitStack() as scope:
        if is_wanted and _turn.acquire(blocking=False):
            scope.callback(_turn.release)
            scope.enter_context(_libraries().limit(limits=1, user_api="blas"))
        yield
