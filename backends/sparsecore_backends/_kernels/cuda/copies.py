"""`QueuedCopy`: a copy between memory spaces, followed through a CUDA event."""

from __future__ import annotations

from collections.abc import Callable

from sparsecore import DeviceError, MemorySpace
from sparsecore.toolkit import Array

# Neither array of a copy may go back to its pool while the device is at work, even if nobody wants the result.
_in_flight: dict[int, tuple[Callable[[], bool], Array, Array]] = {}


def _release_finished() -> None:
    for key, (is_done, _, _) in _in_flight.copy().items():
        if is_done():
            _in_flight.pop(key, None)


def require_space(backend: str, space: MemorySpace, gpus: int) -> None:
    """Pinned memory is the GPU driver's, so it needs a GPU too."""
    if space.kind != "main" and (space.index or 0) >= gpus:
        raise DeviceError(f"to_memory_space_async: {space} does not exist here: backend {backend!r} sees {gpus} GPUs.")


class QueuedCopy:
    """`finish` turns the destination into the result, once. For a GPU, `order` makes the current stream wait."""

    def __init__(
        self,
        source: Array,
        destination: Array,
        is_done: Callable[[], bool] = lambda: True,
        synchronize: Callable[[], None] = lambda: None,
        order: Callable[[], None] | None = None,
        finish: Callable[[Array], Array] | None = None,
    ) -> None:
        self._array, self._is_done, self._order, self._finish = destination, is_done, order, finish
        self._synchronize = synchronize
        _in_flight[id(is_done)] = is_done, source, destination
        _release_finished()

    def is_ready(self) -> bool:
        done = self._is_done()
        _release_finished()
        return done

    def wait(self) -> None:
        self._synchronize()
        _release_finished()

    def result(self) -> Array:
        if self._order is None:
            self.wait()
        elif not self.is_ready():
            self._order()
        if (finish := self._finish) is not None:
            self._array, self._finish = finish(self._array), None
        return self._array
