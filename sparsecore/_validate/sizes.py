"""The size check that runs before a large allocation."""

import functools
import os
import sys
from pathlib import Path

from .._contract.errors import SizeError
from . import cgroups

SMALL_RESULT = 1 << 16
"""No device lacks room for this many elements, and asking one is slow beside a small product."""


@functools.cache
def host_memory() -> int:
    """Return the bytes of memory that this process can have: the machine's, or its container's limit if that is less.

    There is no limit where the system does not say.
    """
    if sys.platform == "win32":
        return sys.maxsize
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return min([physical, *cgroups.memory_limits(Path("/proc/self"))])


def format_bytes(count: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB", "TiB"):
        if count < 1024:
            return f"{count:.4g} {unit}"
        count /= 1024
    return f"{count:.4g} PiB"


def require_memory(op: str, what: str, needed: int, available: int, fix: str = "") -> None:
    """Raise `SizeError` if `what` needs more bytes than the device has. `fix` says what to do instead.

    Examples
    --------
    >>> require_memory("sum", "the result", 2048, 1024)
    Traceback (most recent call last):
    sparsecore.SizeError: sum: the result needs 2 KiB, but the device has 1 KiB in all.
    """
    if needed > available:
        raise SizeError(
            f"{op}: {what} needs {format_bytes(needed)}, but the device has "
            f"{format_bytes(available)} in all. {fix}".rstrip()
        )
