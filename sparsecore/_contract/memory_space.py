"""`MemorySpace`."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Integral
from typing import Any, Literal

from .errors import DeviceError
from .pickling import by_public_name


@dataclass(frozen=True, repr=False)
class MemorySpace:
    """Where a payload lives: `main()`, `pinned()` or `gpu(index)`.

    Examples
    --------
    >>> sc.StructuredTensor.from_diagonal([1.0]).memory_space == sc.MemorySpace.main()
    True
    """

    kind: Literal["main", "pinned", "gpu"]
    index: int | None = None

    def __post_init__(self) -> None:
        numbered = isinstance(self.index, Integral) and self.index >= 0
        if not (numbered if self.kind == "gpu" else self.kind in ("main", "pinned") and self.index is None):
            raise DeviceError(f"A memory space is main(), pinned() or gpu(index), counting from 0; got {self!r}.")

    @staticmethod
    def main() -> MemorySpace:
        """Ordinary host memory."""
        return MemorySpace("main")

    @staticmethod
    def pinned() -> MemorySpace:
        """Page-locked host memory, which a GPU copies from and to without the CPU."""
        return MemorySpace("pinned")

    @staticmethod
    def gpu(index: int = 0) -> MemorySpace:
        """The memory of one GPU."""
        return MemorySpace("gpu", index)

    def __repr__(self) -> str:
        return f"MemorySpace.{self.kind}({'' if self.index is None else repr(self.index)})"

    def __reduce__(self) -> tuple[Any, ...]:
        return by_public_name("sparsecore:MemorySpace", self.kind, self.index)
