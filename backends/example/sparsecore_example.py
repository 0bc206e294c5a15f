"""A whole sparsecore backend for array-api-strict. Check it with `sparsecore-conformance example`."""

from typing import Any, Literal

import array_api_strict
import numpy as np
from numpy.typing import NDArray

from sparsecore_backends import ArrayApiOps


class StrictBackend(ArrayApiOps[Any]):
    name: str = "example"
    xp: Any = array_api_strict

    def from_host(self, array: NDArray[Any], device: Any, /) -> Any:
        # Its devices are objects; accept their names too, as in `--device device1`.
        return self.xp.asarray(array, device=self.xp.Device(device) if isinstance(device, str) else device)

    def to_host(self, array: Any, /) -> NDArray[Any]:
        return np.from_dlpack(array.to_device(self.xp.Device("CPU_DEVICE")))

    def scatter_reduce(self, values: Any, index: Any, size: int, op: Literal["sum", "max"], /) -> Any:
        # The array API has no scatter, so use the library's own. Underneath, this one is NumPy.
        host, slots = self.to_host(values), self.to_host(index)
        out = np.zeros((size, *host.shape[1:]), host.dtype)
        with np.errstate(invalid="ignore"):
            if op == "sum":
                np.add.at(out, slots, host)
            else:
                out[slots] = host
                np.maximum.at(out, slots, host)
        return self.from_host(out, values.device)
