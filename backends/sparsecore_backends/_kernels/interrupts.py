"""Ctrl-C and forks, put off until Numba has finished importing or compiling."""

from __future__ import annotations

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

_busy = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_busy.acquire, after_in_parent=_busy.release, after_in_child=_busy.release)


@contextmanager
def _interrupt_deferred() -> Iterator[None]:
    handler = signal.getsignal(signal.SIGINT)
    if not callable(handler) or threading.current_thread() is not threading.main_thread():
        yield
        return
    arrived: list[FrameType | None] = []
    signal.signal(signal.SIGINT, lambda _, frame: arrived.append(frame))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if arrived:
            handler(signal.SIGINT, arrived[0])


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Numba does not recover from an import that was cut short, and it imports parts of itself as it compiles.

    A forked child would also inherit the locks of that import, and the compiler's, from a thread that it does not have.
    """
    with _interrupt_deferred(), _busy:
        yield
