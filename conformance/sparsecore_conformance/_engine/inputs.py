"""Host descriptions of a probe's inputs, which any backend can build and a snippet can spell."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

import sparsecore as sc
from sparsecore._agreement import widened
from sparsecore._context import resolve_device
from sparsecore._registry import AnyBackend
from sparsecore._typing import Array, Device

Layout: TypeAlias = Literal["C", "F", "strided", "padded", "reversed", "read-only", "broadcast"]


@dataclass(frozen=True)
class Target:
    """Where inputs are built. The oracle works in double precision, on absolute values if `absolute`."""

    ops: AnyBackend
    device: Device = None
    oracle: bool = False
    absolute: bool = False

    def place(self, host: NDArray[Any], dtype: str | None = None) -> Array:
        """`dtype` is for bfloat16, which the host holds as float32."""
        if self.oracle and host.dtype.kind in "fc":
            host = widened(np.abs(host).astype(host.dtype) if self.absolute else host)
        array = self.ops.from_host(host, self.device)
        return self.ops.xp.astype(array, self.ops.xp.bfloat16) if dtype == "bfloat16" and not self.oracle else array

    @property
    def own_device(self) -> Device:
        return resolve_device("conformance", self.ops, self.device)


@dataclass(frozen=True, eq=False)
class Dense:
    """An array, laid out in memory as `layout` says. For "broadcast", `shape` is what it is expanded to."""

    array: NDArray[Any]
    layout: Layout = "C"
    dtype: str | None = None
    shape: tuple[int, ...] | None = None

    def build(self, target: Target) -> Array:
        xp, host = target.ops.xp, self.array.copy()
        if self.layout == "F" and host.ndim > 1:
            return target.place(host.swapaxes(-1, -2).copy(), self.dtype).mT
        if self.layout == "reversed":
            return xp.flip(target.place(np.flip(host).copy(), self.dtype))
        if self.layout == "broadcast":
            return xp.broadcast_to(target.place(host, self.dtype), self.shape)
        if self.layout in ("strided", "padded"):
            step = 2 if self.layout == "strided" else 1
            window = tuple(slice(1, 1 + step * size, step) for size in host.shape)
            # Whatever reads between the elements reads NaN.
            frame = np.full(
                [step * size + 2 for size in host.shape], np.nan if host.dtype.kind in "fc" else 99, host.dtype
            )
            frame[window] = host
            return target.place(frame, self.dtype)[window]
        host.flags.writeable = self.layout != "read-only"
        return target.place(host, self.dtype)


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
        return replace(self, indptr=np.append(0, np.cumsum(entries))[self.indptr], indices=self.indices[entries])

    def build(self, target: Target) -> Any:
        ops = target.ops
        if self.origin == "indices":
            return ops.csr_from_indices(target.place(self.indptr.copy()), target.place(self.indices.copy()), self.shape)
        decoys = np.resize(np.array([0, 37, -37, np.nan, 41, -41], self.dtype), self.nnz)
        decoys = widened(decoys) if target.oracle else decoys
        handle = ops.csr_from_data(sc.CsrData(self.indptr, self.indices, decoys, self.shape), target.device)
        if self.origin == "transposed":
            return ops.csr_transpose_with_permutation(ops.csr_transpose_with_permutation(handle)[0])[0]
        return ops.csr_to_device(handle, target.own_device) if self.origin == "moved" else handle


@dataclass(frozen=True, eq=False)
class Host:
    """A NumPy array that is passed as it is."""

    array: NDArray[Any]

    def build(self, target: Target) -> NDArray[Any]:
        return widened(self.array) if target.oracle and self.array.dtype == np.float16 else self.array.copy()


Input: TypeAlias = Dense | Handle | Host | complex | tuple[int, ...] | str | None


def build(item: Input, target: Target) -> Any:
    if isinstance(item, Dense | Handle | Host):
        return item.build(target)
    return abs(item) if target.absolute and isinstance(item, float | complex) else item
