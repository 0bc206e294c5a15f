"""How many threads the CPU kernels may use."""

import contextlib
import functools
import math
import operator
import os
from collections.abc import Iterator
from pathlib import Path

from .._contract.errors import DTypeError, OptionError
from .._validate import cgroups

_PF_FORKNOEXEC = 0x40


def _born_by_fork() -> bool:
    """Catch a fork that happened before this module was imported. Only Linux records it."""
    try:
        fields = Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()
    except OSError:
        return False
    return bool(int(fields[6]) & _PF_FORKNOEXEC)


def _environment_limit() -> int | None:
    # OpenMP allows a list, one count for each level of nesting.
    outermost = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return int(outermost) if outermost.isdecimal() and int(outermost) > 0 else None


@functools.cache
def _quota_limit() -> int | None:
    """A container sees all the host's cores. More threads than its quota would spend that early, and then all wait."""
    return min(map(math.ceil, cgroups.cpu_limits(Path("/proc/self"))), default=None)


_forked = _born_by_fork()
_default = _environment_limit()
_chosen: int | None = None


def _note_fork() -> None:
    global _forked
    _forked = True


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)


def set_num_threads(count: int, /) -> None:
    """Limit the CPU kernels of this process to `count` threads.

    Until this is called the limit is `OMP_NUM_THREADS`, or else the number of usable cores, within a container's
    CPU quota. Results do not depend on it.

    Examples
    --------
    >>> sc.set_num_threads(2)
    """
    global _chosen
    try:
        count = operator.index(count)
    except TypeError:
        raise DTypeError(f"set_num_threads: expected an integer; got {count!r}.") from None
    if count < 1:
        raise OptionError(f"set_num_threads: expected at least 1 thread; got {count}.")
    _chosen = count


@contextlib.contextmanager
def limited_threads(count: int | None) -> Iterator[None]:
    """Apply `set_num_threads` for a while. None changes nothing.

    Examples
    --------
    >>> with limited_threads(1):
    ...     thread_limit(8)
    1
    """
    global _chosen
    previous = _chosen
    _chosen = count or _chosen
    try:
        yield
    finally:
        _chosen = previous


def thread_limit(available: int, library_limit: int | None = None) -> int:
    """Return how many of `available` threads a kernel may use now.

    An array library's own limit, which already reflects the environment, replaces `OMP_NUM_THREADS` and the CPU quota.
    """
    if _forked:
        # A child inherits a pool without its threads. Entering GNU OpenMP's would hang or abort.
        return 1
    wanted = _chosen or library_limit or _default or _quota_limit() or available
    return min(available, library_limit or available, wanted)
