"""The one place that decides whether a kernel runs in parallel."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numba
from numpy import ndarray

from sparsecore.toolkit import thread_limit

from .compile import compile_kernel
from .pool import MOST_THREADS, openmp_of, shared_pool

# Work is counted in steps of roughly half a nanosecond: one entry of a matrix-vector product.
_STEPS_PER_THREAD = 16_000
_STEPS_PER_PART = 100_000
_PARTS_PER_THREAD = 16

_NO_POOL = (0, 0, 0)


@functools.cache
def _example(rank: int, dtype: Any) -> ndarray[Any, Any]:
    return ndarray((0,) * rank, dtype)


class Team:
    """The threads that a backend may use.

    `allowed` returns the array library's own limit, if it has one. If the shared `library` at that path runs on
    OpenMP, kernels use its threads, which would otherwise spin beside ours. Unless it `may_compile`, running a
    kernel that is not in the cache raises `NotCachedError`.
    """

    def __init__(
        self, allowed: Callable[[], int] | None = None, library: str | None = None, may_compile: bool = True
    ) -> None:
        self._may_compile = may_compile
        self._allowed = allowed
        self._openmp = 0 if library is None else openmp_of(library)

    def size(self, work: int) -> int:
        if work < 2 * _STEPS_PER_THREAD:
            return 1
        allowed = self._allowed() if self._allowed else None
        # The size of our pool says nothing of OpenMP's. It is 1 if OpenMP has bound the calling thread to one core.
        available = allowed if allowed and self._openmp else MOST_THREADS
        return min(thread_limit(available, allowed), work // _STEPS_PER_THREAD)

    def run(self, kernel: Kernel, work: int, *arguments: Any, parts: int = 0) -> None:
        """Run `kernel(part, parts, *arguments)` for every part. By default `parts` follows the work."""
        self._launch(kernel.compiled(arguments, self._may_compile), work, parts, *arguments)

    def run_with_buffer(self, kernel: Kernel, costs: ndarray[Any, Any], columns: int, *arguments: Any) -> None:
        """Run a kernel whose parts each clear a buffer of `columns`, in few enough parts to afford that."""
        work = int(costs[-1]) + 8 * len(costs)
        threads = self.size(work)
        parts = 1 if threads == 1 else max(1, min(8 * threads, work // (columns + 20_000)))
        self.run(kernel, work, costs, columns, *arguments, parts=parts)

    def launcher(
        self, kernel: Kernel, work: int, fixed: tuple[Any, ...], dtype: Any, ranks: tuple[int, ...], result: Any = None
    ) -> Callable[..., None]:
        """Return `run` as a function of the arrays that follow the `fixed` arguments.

        They have these ranks and this dtype, unless the last has that of the `result`.
        """
        dtypes = *[dtype] * (len(ranks) - 1), result or dtype
        compiled = kernel.compiled((*fixed, *map(_example, ranks, dtypes)))
        return functools.partial(self._launch, compiled, work, 0, *fixed)

    def _launch(self, compiled: Callable[..., int], work: int, parts: int, *arguments: Any) -> None:
        if work >= 2 * _STEPS_PER_THREAD and (threads := self.size(work)) > 1:
            parts = parts or threads * min(_PARTS_PER_THREAD, 1 + work // (threads * _STEPS_PER_PART))
            failed = compiled(shared_pool().entrance(threads, self._openmp), threads, parts, arguments)
        else:
            failed = compiled(_NO_POOL, 1, parts or 1, arguments)
        if failed:
            if numba.config.BOUNDSCHECK:
                raise IndexError("A kernel went out of bounds.")
            raise MemoryError("A kernel could not allocate its workspace.")


class Kernel:
    """A function `(part, parts, *arguments)` whose last `outputs` arguments are written.

    Arrays must have a unit stride on their last axis. `variant` names whatever it closes over.
    """

    def __init__(self, body: Callable[..., None], outputs: int, variant: object) -> None:
        self.body, self._outputs, self._variant = body, outputs, variant
        self._compiled: dict[tuple[Any, ...], Callable[..., int]] = {}

    def compiled(self, arguments: tuple[Any, ...], may_compile: bool = True) -> Callable[..., int]:
        key = tuple([argument.dtype if type(argument) is ndarray else type(argument) for argument in arguments])
        found = self._compiled.get(key)
        if found is None:
            found = compile_kernel(self.body, self._variant, arguments, self._outputs, may_compile)
            self._compiled[key] = found
        return found


def kernel(outputs: int, variant: object = None) -> Callable[[Callable[..., None]], Kernel]:
    return lambda body: Kernel(body, outputs, variant)
