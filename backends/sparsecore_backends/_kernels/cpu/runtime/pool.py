"""The threads that help with a kernel. They must get along with whatever else the program runs.

A pool that waits at a barrier loses a time slice whenever BLAS, or another process, holds one of its cores. Here
the caller opens a door, works on the job itself, shuts the door, and waits only for the helpers that came in. An idle
helper gives way to any other thread, and soon sleeps. If waiting costs more than the help saves, the pool rests.

All of it is native code, so Ctrl-C cannot leave it half way.
"""

from __future__ import annotations

import ctypes
import functools
import sys
import threading
from typing import Any

import numba

from .compile import compile_c_function
from .lowering import helper
from .words import add, call, mask, nanoseconds, read, replace, write

MOST_THREADS: int = numba.config.NUMBA_NUM_THREADS
"""Read once: Numba reloads its settings whenever it compiles, and the pool cannot grow."""

# The pool's record. Helpers poll the first words, so those that only a caller writes have another cache line.
_DOOR, _WORK, _JOB, _THREADS, _JOBS_OPENED = range(5)
_OWNED, _CREDIT, _REST_UNTIL = range(16, 19)
_YIELD, _CLOCK, _ACQUIRE, _RELEASE = range(32, 36)
_POOL_BYTES = 8 * 48
# Each helper's record follows it.
_POOL, _NUMBER, _LOCK, _ASLEEP, _FIRST_STARVED, _LAST_STARVED = range(6)
_HELPER_BYTES = 128
# The door holds the free seats in its upper half, and the helpers who are inside in its lower.
_SEAT = 1 << 32

_FOREVER = -1
_POLLS_PER_YIELD = 64
# Times are in nanoseconds.
_IDLE_BEFORE_SLEEP = 1_000_000
_MOST_CREDIT = 10_000_000
_SLOW_YIELD = 500_000
# The system needs about this long to move a waiting thread to an idle core. It does not move a sleeping one.
_PATIENCE = 20_000_000
_REST_PER_LOSS = 50
_LONGEST_REST = 250_000_000


@helper
def _now(pool: int) -> Any:
    return nanoseconds(read(pool, _CLOCK))


@helper
def _wake_two(pool: int, number: int) -> None:
    """Wake the two helpers below thread `number`, who wake theirs. The caller is thread 0."""
    for other in range(2 * number + 1, min(2 * number + 3, read(pool, _THREADS))):
        record = pool + _POOL_BYTES + _HELPER_BYTES * (other - 1)
        if read(record, _ASLEEP) and write(record, _ASLEEP, 0):
            call(read(pool, _RELEASE), (read(record, _LOCK),))


@helper
def _take_seat(pool: int) -> bool:
    for _ in range(_POLLS_PER_YIELD):
        door = read(pool, _DOOR)
        if door >= _SEAT and replace(pool, _DOOR, door, door - _SEAT + 1):
            return True
    return False


@helper
def _give_way(pool: int, record: int) -> None:
    """Yield. A helper that keeps missing whole jobs meanwhile shares its core with a busy thread, and leaves it."""
    started, jobs = _now(pool), read(pool, _JOBS_OPENED)
    call(read(pool, _YIELD), ())
    away = _now(pool) - started
    if away > _SLOW_YIELD and read(pool, _JOBS_OPENED) > jobs + 1:
        if not 0 <= started - read(record, _LAST_STARVED) < 2 * away:
            write(record, _FIRST_STARVED, started)
        elif started - read(record, _FIRST_STARVED) > _PATIENCE:
            call(read(pool, _ACQUIRE), (read(record, _LOCK), _LONGEST_REST // 1000, 0))
            write(record, _FIRST_STARVED, _now(pool))
        write(record, _LAST_STARVED, _now(pool))


def _serve(record: int) -> None:
    """A helper's whole life."""
    pool = read(record, _POOL)
    idle_since = _now(pool)
    while True:
        if _take_seat(pool):
            _wake_two(pool, read(record, _NUMBER))
            call(read(pool, _WORK), (read(pool, _JOB),))
            add(pool, _DOOR, -1)
            idle_since = _now(pool)
        elif 0 <= _now(pool) - idle_since < _IDLE_BEFORE_SLEEP:
            _give_way(pool, record)
        else:
            # A job that opens just now goes without this helper.
            write(record, _ASLEEP, 1)
            call(read(pool, _ACQUIRE), (read(record, _LOCK), _FOREVER, 0))
            _wake_two(pool, read(record, _NUMBER))
            idle_since = _now(pool)


@helper
def _work_with_helpers(pool: int, work: int, job: int, threads: int) -> None:
    started = _now(pool)
    if 0 < read(pool, _REST_UNTIL) - started <= _LONGEST_REST:
        call(work, (job,))
        return
    write(pool, _WORK, work)
    write(pool, _JOB, job)
    write(pool, _THREADS, threads)
    add(pool, _JOBS_OPENED, 1)
    write(pool, _DOOR, (threads - 1) * _SEAT)
    _wake_two(pool, 0)
    opened = _now(pool)
    call(work, (job,))
    helpers = threads - 1 - mask(pool, _DOOR, _SEAT - 1) // _SEAT
    shut = _now(pool)
    polls = 0
    while read(pool, _DOOR):
        polls += 1
        # A yield can give away a whole time slice, so first allow for a helper that is about to finish.
        if polls % _POLLS_PER_YIELD == 0 and not 0 <= _now(pool) - shut < shut - opened:
            call(read(pool, _YIELD), ())
    ended = _now(pool)
    saved, lost = helpers * (shut - opened), (opened - started) + (ended - shut)
    credit = read(pool, _CREDIT) + saved - lost
    write(pool, _CREDIT, max(0, min(credit, _MOST_CREDIT)))
    if credit < 0:
        write(pool, _REST_UNTIL, ended + min(-credit * _REST_PER_LOSS, _LONGEST_REST))


def _share(pool: int, openmp: int, work: int, job: int, threads: int) -> None:
    """Run `work(job)` on up to `threads` threads: our own, or through `openmp` if that is not 0."""
    if write(pool, _OWNED, 1):
        # Another Python thread has the cores.
        call(work, (job,))
        return
    if openmp:
        call(openmp, (work, job, threads, 0))
    else:
        _work_with_helpers(pool, work, job, threads)
    write(pool, _OWNED, 0)


def _address(function: Any) -> int:
    return ctypes.cast(function, ctypes.c_void_p).value or 0


def _python_api(name: str, *arguments: int) -> int:
    """Call a function of Python's C API that takes and returns words."""
    signature = ctypes.PYFUNCTYPE(ctypes.c_void_p, *[ctypes.c_void_p] * len(arguments))
    result: int = signature((name, ctypes.pythonapi))(*arguments)
    return result


def _yield_and_clock() -> tuple[Any, Any]:
    if sys.platform == "win32":
        return ctypes.windll.kernel32.SwitchToThread, ctypes.cdll.ucrtbase._timespec64_get
    libc = ctypes.CDLL(None)
    return libc.sched_yield, libc.timespec_get


class Pool:
    """The pool's memory and its helpers. Neither is ever freed: helpers run until the process ends."""

    def __init__(self) -> None:
        size = _POOL_BYTES + _HELPER_BYTES * MOST_THREADS
        self._address = _python_api("PyMem_RawCalloc", size, 1)
        self._words = (ctypes.c_int64 * (size // 8)).from_address(self._address)
        functions = (
            *_yield_and_clock(),
            ctypes.pythonapi.PyThread_acquire_lock_timed,
            ctypes.pythonapi.PyThread_release_lock,
        )
        self._words[_YIELD : _RELEASE + 1] = list(map(_address, functions))
        self._share = compile_c_function(_share)
        self._threads = 1

    def entrance(self, threads: int, openmp: int) -> tuple[int, int, int]:
        """Return what a compiled kernel needs to run on this many threads. `openmp` is 0 or a `GOMP_parallel`."""
        if not openmp and self._threads < threads:
            with _starting:
                while self._threads < threads:
                    self._start_helper()
        return self._share, self._address, openmp

    def _start_helper(self) -> None:
        serve = compile_c_function(_serve)
        number = self._threads
        # Counted first: after an interrupt, a missing helper is harmless and two on one record are not.
        self._threads += 1
        lock = _python_api("PyThread_allocate_lock")
        _python_api("PyThread_acquire_lock", lock, 1)
        offset = _POOL_BYTES + _HELPER_BYTES * (number - 1)
        self._words[offset // 8 : offset // 8 + _ASLEEP] = [self._address, number, lock]
        _python_api("PyThread_start_new_thread", serve, self._address + offset)


_starting = threading.Lock()
_first_pool = functools.cache(Pool)


@functools.cache
def shared_pool() -> Pool:
    """Return the process's one pool."""
    with _starting:
        return _first_pool()


def openmp_of(library: str) -> int:
    """Return the `GOMP_parallel` that a loaded library links to, or 0. LLVM's and Intel's runtimes have one too."""
    return _address(getattr(ctypes.CDLL(library), "GOMP_parallel", None))
