"""A backend on `CpuOps`, as a stranger would write one."""

import array_api_strict
import numpy as np

from sparsecore_backends import CpuOps


class Viewed(CpuOps):
    name, xp = "viewed", array_api_strict

    def from_host(self, array, device, /):
        return self.xp.asarray(array, device=device)

    def to_host(self, array, /):
        return np.from_dlpack(array)
