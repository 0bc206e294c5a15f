"""Time one contender, alone in this process: an idle OpenMP pool of another would spin."""

from __future__ import annotations

import functools
import importlib
import json
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

from sparsecore._cli.timing import best_time

from .problem import SAME_WITHOUT_PLANS, Problem, Route

_BUDGET = 0.03
_SLOW = 2.0


def _fingerprint(result: Any) -> float:
    """Weigh every cell differently, so that a value in the wrong place changes the total."""
    matrix = result.reshape(-1, 1) if result.ndim == 1 else result
    left, right = (np.random.default_rng(size).random(size) ** 4 for size in matrix.shape)
    return float(left @ (matrix @ right.astype(matrix.dtype)))


def _time(route: Route) -> float:
    return best_time(route.run, _BUDGET, route.setup)


def _first_run(route: Route) -> tuple[float, float]:
    arguments, start = route.setup(), time.perf_counter()
    result = route.run(*arguments)
    return time.perf_counter() - start, _fingerprint(route.host(result))


def main(contender: str, dtype: str) -> None:
    """Answer each line `[path, operation]` with the best time so far, and the results' fingerprints."""
    module = importlib.import_module(f"{__package__}.contenders.{contender}")
    routes_on = functools.lru_cache(1)(lambda path: module.routes(Problem(Path(path), dtype)))
    current, routes, seconds, fingerprints = None, [], [], []
    for request in sys.stdin:
        if request != current:
            path, operation = json.loads(request)
            offered = routes_on(path)
            operation = operation if operation in offered else SAME_WITHOUT_PLANS.get(operation, operation)
            current, routes = request, offered.get(operation, list)()
            first_runs = [_first_run(route) for route in routes]
            seconds, fingerprints = [run[0] for run in first_runs], [run[1] for run in first_runs]
        # A slow call is not repeated, unless it may have been compiling.
        if contender in ("ours", "graphblas") or min(seconds, default=0) < _SLOW:
            seconds += map(_time, routes)
        print(json.dumps({"seconds": min(seconds, default=None), "fingerprints": fingerprints}), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
