"""The peak memory of a call, by whichever meter can see the backend's allocations."""

from __future__ import annotations

import ctypes
import re
import tracemalloc
from collections.abc import Callable
from pathlib import Path
from typing import TypeAlias

from .target import Target

Meter: TypeAlias = Callable[[Callable[[], object]], int]

_CALIBRATION_BYTES = 64 << 20
_MMAP_THRESHOLD = -3  # glibc's M_MMAP_THRESHOLD


def _traced(call: Callable[[], object]) -> int:
    already = tracemalloc.is_tracing()
    tracemalloc.start()
    try:
        tracemalloc.reset_peak()
        before = tracemalloc.get_traced_memory()[0]
        call()
        return tracemalloc.get_traced_memory()[1] - before
    finally:
        if not already:
            tracemalloc.stop()


def _high_water_mark() -> int:
    status = Path("/proc/self/status").read_text()
    kibibytes = re.findall(r"VmHWM:\s*(\d+)", status)[0]
    return 1024 * int(kibibytes)


def resident_peak(call: Callable[[], object]) -> int:
    """Return how far the call raises the process's resident memory, in bytes. It needs Linux."""
    # Linux resets the high-water mark on this request.
    Path("/proc/self/clear_refs").write_text("5")
    # Freed blocks must go back to the system, or holes in the heap would count as memory in use.
    configure = getattr(ctypes.CDLL(None), "mallopt", lambda *_: None)
    configure(_MMAP_THRESHOLD, 64 << 10)
    try:
        before = _high_water_mark()
        call()
        return _high_water_mark() - before
    finally:
        configure(_MMAP_THRESHOLD, 32 << 20)


def find_meter(target: Target) -> Meter | None:
    """Return the first meter that notices a large array of the backend's, if any does."""
    xp = target.ops.xp
    device = target.own_device
    for meter in (_traced, resident_peak):
        try:
            seen = meter(lambda: xp.ones(_CALIBRATION_BYTES // 4, dtype=xp.float32, device=device))
        except OSError:
            continue
        if seen >= _CALIBRATION_BYTES // 2:
            return meter
    return None
