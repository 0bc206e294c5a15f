"""`CsrHandle`: the handle of the backends that are built on `ArrayApiOps`."""

from __future__ import annotations

from dataclasses import dataclass

from sparsecore.toolkit import Array, Device

from .._kernels.pattern import Pattern
from .._kernels.portable.kernels import Kernels


@dataclass(frozen=True, eq=False, slots=True, weakref_slot=True)
class CsrHandle:
    """An opaque pattern of one backend, with the values that `csr_from_data` was given, if any."""

    owner: object
    kernels: Kernels
    """Those of its device."""
    pattern: Pattern
    device: Device
    values: Array = None
    permutations: tuple[Array, ...] = ()
    """Those of the transpositions since `csr_from_data`; `csr_values` applies them on request."""

    def sibling(self, pattern: Pattern) -> CsrHandle:
        """Return a handle without values, on the same device."""
        return CsrHandle(self.owner, self.kernels, pattern, self.device)

    def __repr__(self) -> str:
        rows, columns = self.pattern.shape
        return f"<CsrHandle {rows}x{columns}, {self.pattern.nnz} entries, {self.owner!r} on {self.device}>"
