"""Host descriptions of a probe's inputs, which any backend can build and a snippet can spell."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

import sparsecore as sc
from sparsecore.toolkit import Array

from .target import Target, widened

Layout: TypeAlias = Literal["C", "F", "strided", "padded", "reversed", "read-only", "broadcast"]

# The layouts other than "C" that any array can take. "broadcast" needs one that repeats along an axis.
OTHER_LAYOUTS: tuple[Layout, ...] = ("F", "strided", "padded", "reversed", "read-only")


@dataclass(frozen=True, eq=False)
class Dense:
    """An array, laid out in memory as `layout` says. For "broadcast", `shape` is what it is expanded to."""

    array: NDArray[Any]
    layout: Layout = "C"
    dtype: str | None = None
    shape: tuple[int, ...] | None = None

    def build(self, target: Target) -> Array:
        xp = target.ops.xp
        host = self.array.copy()
        if self.layout == "F" and host.ndim > 1:
            return target.place(host.swapaxes(-1, -2).copy(), self.dtype).mT
        if self.layout == "reversed":
            return xp.flip(target.place(np.flip(host).copy(), self.dtype))
        if self.layout == "broadcast":
            return xp.broadcast_to(target.place(host, self.dtype), self.shape)
        if self.layout in ("strided", "padded"):
            return self._in_a_frame(target, step=2 if self.layout == "strided" else 1)
        host.flags.writeable = self.layout != "read-only"
        return target.place(host, self.dtype)

    def _in_a_frame(self, target: Target, step: int) -> Array:
        """Return a view into a larger array. Whatever reads between its elements reads NaN, or 99 for integers."""
        filling = np.nan if self.array.dtype.kind in "fc" else 99
        frame = np.full([step * size + 2 for size in self.array.shape], filling, self.array.dtype)
        window = tuple(slice(1, 1 + step * size, step) for size in self.array.shape)
        frame[window] = self.array
        return target.place(frame, self.dtype)[window]


@dataclass(frozen=True, eq=False)
class Handle:
    """A pattern. Its stored values are decoys, with zeros, NaN and opposite signs, that no kernel may read.

    `origin` says which method makes the handle; "transposed" transposes it twice, which sorts its rows.
    """

    indptr: NDArray[Any]
    indices: NDArray[Any]
    shape: tuple[int, int]
    origin: Literal["data", "indices", "moved", "transposed"] = "data"
    dtype: str = "float32"

    @property
    def nnz(self) -> int:
        return len(self.indices)

    @property
    def rows(self) -> NDArray[Any]:
        return np.repeat(np.arange(self.shape[0]), np.diff(self.indptr))

    def keep(self, entries: NDArray[np.bool]) -> Handle:
        kept_before = np.append(0, np.cumsum(entries))
        return replace(self, indptr=kept_before[self.indptr], indices=self.indices[entries])

    def build(self, target: Target) -> Any:
        ops = target.ops
        if self.origin == "indices":
            return ops.csr_from_indices(target.place(self.indptr.copy()), target.place(self.indices.copy()), self.shape)
        decoys = np.resize(np.array([0, 37, -37, np.nan, 41, -41], self.dtype), self.nnz)
        if target.oracle:
            decoys = widened(decoys)
        handle = ops.csr_from_data(sc.CsrData(self.indptr, self.indices, decoys, self.shape), target.device)
        if self.origin == "transposed":
            handle, _ = ops.csr_transpose_with_permutation(handle)
            handle, _ = ops.csr_transpose_with_permutation(handle)
        elif self.origin == "moved":
            handle = ops.csr_to_device(handle, target.own_device)
        return handle


@dataclass(frozen=True, eq=False)
class Host:
    """A NumPy array that is passed as it is."""

    array: NDArray[Any]

    def build(self, target: Target) -> NDArray[Any]:
        if target.oracle and self.array.dtype == np.float16:
            return widened(self.array)
        return self.array.copy()


Input: TypeAlias = Dense | Handle | Host | complex | tuple[int, ...] | str | None


def build(item: Input, target: Target) -> Any:
    if isinstance(item, Dense | Handle | Host):
        return item.build(target)
    if target.absolute and isinstance(item, float | complex):
        return abs(item)
    return item
