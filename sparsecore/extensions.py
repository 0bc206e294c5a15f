"""Optional Protocols that a backend may implement beside `SparseOps`.

The frontend looks for each method by name and has a generic version of all of them, so a
backend implements only those that it can do better.
"""

from __future__ import annotations

from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from ._typing import Device

__all__ = ["DeviceMemory", "NativeArrays", "NativeSparse", "Sort", "Take"]

A = TypeVar("A")
H_co = TypeVar("H_co", covariant=True)


class DeviceMemory(Protocol):
    """The limit behind `SizeError`. Without it, the host's memory is the limit."""

    def total_memory(self, device: Device, /) -> int:
        """Return the device's whole memory, in bytes."""


class NativeArrays(NamedTuple, Generic[A]):
    """A sparse matrix as the arguments of the constructor that `format` names: "csr", "csc", "bsr" or "coo"."""

    format: str
    first: A
    second: A
    values: A
    shape: tuple[int, ...]


class NativeSparse(Protocol[A]):
    """The library's own sparse type, for `from_native` and `to_native`. For NumPy arrays, it is SciPy's."""

    def native_arrays(self, matrix: Any, /) -> NativeArrays[A]:
        """Return the arrays of a native matrix, which need not be valid, or raise `DTypeError`."""

    def native_matrix(self, indptr: A, indices: A, values: A, shape: tuple[int, int], /) -> Any:
        """Return a native matrix that holds a copy of these canonical CSR arrays, outside autograd."""


class Sort(Protocol[A, H_co]):
    """The pattern work of `from_coo` and `coalesce`. Without it, `xp.argsort`."""

    def csr_sort_coordinates(self, rows: A, columns: A, shape: tuple[int, int], /) -> tuple[H_co, A, A | None]:
        """Sort valid coordinates by row and column, and merge duplicates.

        Returns the merged pattern, the stable sorting permutation, and the entry that each sorted
        coordinate falls in, or None for that if there are no duplicates.
        """


class Take(Protocol[A]):
    """The gather that gives structural operations their values. Without it, `xp.take`."""

    def take_entries(self, values: A, index: A, /) -> A:
        """Return `values[index]` for 1-D values and indices that are known to be in range."""
