"""Where a probe runs: a backend and a device, or the reference as an oracle."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

import sparsecore as sc
from sparsecore.extensions import capabilities_of
from sparsecore.toolkit import Array, Device, dtype_names, resolve_device

Ops: TypeAlias = sc.SparseOps[Any, Any]


def widened(array: NDArray[Any]) -> NDArray[Any]:
    """Return a copy in double precision."""
    return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64)


@dataclass(frozen=True)
class Target:
    """A backend and a device on which to build inputs.

    Attributes
    ----------
    oracle
        Its results are the expected ones, so it works in double precision.
    absolute
        The oracle takes the absolute value of every input. A sum then gives the size of its terms.
    """

    ops: Ops
    device: Device = None
    oracle: bool = False
    absolute: bool = False

    def place(self, host: NDArray[Any], dtype: str | None = None) -> Array:
        """Return `host` as one of the backend's arrays. `dtype` is for bfloat16, which the host holds as float32."""
        if self.oracle and host.dtype.kind in "fc":
            if self.absolute:
                host = np.abs(host).astype(host.dtype)
            host = widened(host)
        array = self.ops.from_host(host, self.device)
        if dtype == "bfloat16" and not self.oracle:
            return self.ops.xp.astype(array, self.ops.xp.bfloat16)
        return array

    @cached_property
    def own_device(self) -> Device:
        """The device, as the backend's arrays report it."""
        return resolve_device("conformance", self.ops, self.device)

    @cached_property
    def array_type(self) -> type[Any]:
        return capabilities_of(self.ops).interop.array_type

    @cached_property
    def dtype_names(self) -> dict[Any, str]:
        """The name of each of the backend's floating dtypes."""
        return dtype_names(self.ops.xp)
