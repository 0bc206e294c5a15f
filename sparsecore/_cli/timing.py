"""The stopwatch of `sparsecore bench` and of the benchmarks."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any


def best_time(run: Callable[..., object], budget: float, setup: Callable[[], tuple[Any, ...]] = tuple) -> float:
    """Return the fastest of the calls `run(*setup())` that fit in `budget` seconds. Setup is not timed."""
    best, deadline = float("inf"), time.perf_counter() + budget
    while True:
        arguments = setup()
        start = time.perf_counter()
        result = run(*arguments)
        stop = time.perf_counter()
        del result, arguments
        best = min(best, stop - start)
        if stop >= deadline:
            return best


def format_seconds(seconds: float) -> str:
    if seconds < 0.9995e-3:
        return f"{seconds * 1e6:.3g} us"
    return f"{seconds * 1e3:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"
