"""Test-only backends that take the CUDA routes with arrays in host memory."""

import numpy as np
from emulated.host import HOST

from sparsecore_backends._base.numpy_arrays import NumpyArrayOps
from sparsecore_backends._base.tuned import TunedOps
from sparsecore_backends._kernels.cuda import runs
from sparsecore_backends._kernels.cuda.devices import CudaDevices
from sparsecore_backends._kernels.portable.kernels import Kernels


class OnHost:
    """The part of a `Library` that would need a GPU."""

    current_stream, waits, capturing = 0, 0, False

    def runner(self):
        return HOST

    def stream(self):
        return OnHost.current_stream

    def is_capturing(self):
        return OnHost.capturing

    def synchronize(self):
        OnHost.waits += 1


class Emulated:
    def __init__(self, *, kernels="auto"):
        self._cuda = CudaDevices(self._library_on, kernels, self.name)

    @property
    def options(self):
        return self._cuda.options

    def synchronize(self, device):
        self._kernels_on(device).settle()

    def _kernels_on(self, device):
        kernels = self._cuda.kernels_on(device, self)
        # The suite's limit on temporaries is sized for host memory.
        kernels.chunk_elements = Kernels.chunk_elements
        return kernels


class Poisoned:
    """NumPy, except that an element that no kernel writes is NaN."""

    def __getattr__(self, name):
        return getattr(np, name)

    def empty(self, shape, dtype, device=None):
        return np.full(shape, np.nan if np.dtype(dtype).kind in "fc" else 99, dtype)


class NumpyLibrary(OnHost):
    xp = Poisoned()

    def plain(self, array):
        return array

    def address(self, array):
        return array.ctypes.data

    def strides(self, array):
        return array.strides


class EmulatedArrays(Emulated, TunedOps, NumpyArrayOps):
    """The CUDA routes on plain NumPy arrays."""

    name = "emulated arrays"
    dtypes = ("float16", *NumpyArrayOps.dtypes)

    def _library_on(self, device):
        return NumpyLibrary()

    def scatter_reduce(self, values, index, size, op):
        return runs.scatter_reduce(np, values, index, size, op)


class WideIndices(EmulatedArrays):
    """Every pattern has 64-bit indices, as those too large to test do."""

    def _kernels_on(self, device):
        kernels = super()._kernels_on(device)

        def pattern(*args, **keywords):
            made = Kernels.pattern(kernels, *args, **keywords)
            made.indptr, made.indices = made.indptr.astype(np.int64), made.indices.astype(np.int64)
            return made

        kernels.pattern = pattern
        return kernels


native = EmulatedArrays(kernels="native")
