"""`CupyBackend`."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import Any, Literal, TypeVar

import numpy as np
from numpy.typing import NDArray

from sparsecore import CsrData, DTypeError, MemorySpace
from sparsecore.extensions import NativeArrays, Transfer
from sparsecore.toolkit import STANDARD_DTYPES, Array, Device, Namespace, Shape, type_name

from .._base.tuned import TunedOps
from .._kernels.cuda import runs
from .._kernels.cuda.arrays import ArrayKernels
from .._kernels.cuda.devices import CudaDevices
from .._kernels.cuda.kernels import Route
from .._kernels.cuda.library import Runner
from . import devices, placement
from .runtime import compatible, cupy, require_gpu, sparse

T = TypeVar("T")

_NAMESPACE = devices.Namespace(compatible, asarray=placement.asarray)


class CupyLibrary:
    xp: Namespace = _NAMESPACE

    def __init__(self, device: Device) -> None:
        self._ordinal: int = device.id

    def runner(self) -> Runner:
        from .._kernels.cuda.gpu import gpu

        return gpu(self._ordinal)

    def plain(self, array: Array) -> Array:
        return array

    def address(self, array: Array) -> int:
        return int(array.data.ptr)

    def strides(self, array: Array) -> tuple[int, ...]:
        return tuple(array.strides)

    def stream(self) -> int:
        return int(cupy.cuda.get_current_stream(self._ordinal).ptr)

    def is_capturing(self) -> bool:
        with cupy.cuda.Device(self._ordinal):
            return bool(cupy.cuda.get_current_stream().is_capturing())

    def synchronize(self) -> None:
        with cupy.cuda.Device(self._ordinal):
            cupy.cuda.get_current_stream().synchronize()


@devices.selecting_devices
class CupyBackend(TunedOps[Any]):
    """CuPy arrays on NVIDIA GPUs. It has run only on stand-ins for them: see docs/gpu.md.

    Parameters
    ----------
    kernels
        "cusparse" for cuSPARSE and CuPy's array operations, "native" for sparsecore's CUDA kernels,
        and "auto" for whichever is proven and faster.

    Raises
    ------
    BackendError
        If there is no driver or no GPU.
    """

    name: str = "cupy"
    xp: Namespace = _NAMESPACE
    dtypes: Collection[str] = ("float16", *STANDARD_DTYPES)

    def __init__(self, *, kernels: Route = "auto") -> None:
        self._cuda = CudaDevices(CupyLibrary, kernels, type(self).__name__)
        require_gpu()

    @property
    def options(self) -> dict[str, Any]:
        return self._cuda.options

    def _kernels_on(self, device: Device) -> ArrayKernels:
        return self._cuda.kernels_on(device, self)

    def synchronize(self, device: Device, /) -> None:
        self._kernels_on(device).settle()

    def beside(self, work: Callable[..., T], /, *args: Any) -> T:
        return work(*args)  # Like the kernels, it is given its device by the class's decorator.

    def total_memory(self, device: Device, /) -> int:
        return devices.total_memory(device.id)

    def from_host(self, array: NDArray[Any], device: Device, /) -> Array:
        if array.dtype.char in "gG":
            raise DTypeError(f"CuPy has no dtype for NumPy's {array.dtype}.")
        with devices.as_device(device):
            # Blocking, because the caller may write to the array next.
            return cupy.asarray(array, blocking=True)

    def csr_from_data(self, data: CsrData, device: Device, /) -> Any:
        with devices.as_device(device):
            return super().csr_from_data(data, device)

    def _moved(self, array: Array, device: Device) -> Array:
        return placement.asarray(array, device=device)

    def to_host(self, array: Array, /) -> NDArray[Any]:
        return np.asarray(cupy.asnumpy(array))

    def scatter_reduce(self, values: Array, index: Array, size: int, op: Literal["sum", "max"], /) -> Array:
        # CuPy's `add.at` uses atomics, so it is not repeatable.
        return runs.scatter_reduce(self.xp, values, index, size, op)

    def memory_space(self, array: Array, /) -> MemorySpace:
        return placement.memory_space(array)

    def start_copy(self, array: Array, space: MemorySpace, /) -> Transfer[Array]:
        return placement.start_copy(array, space)

    def native_arrays(self, matrix: Any, /) -> NativeArrays[Array]:
        if not sparse.issparse(matrix):
            raise DTypeError(f"from_native: expected a cupyx.scipy.sparse matrix; got {type_name(matrix)}.")
        if matrix.format in ("csr", "csc"):
            return NativeArrays(matrix.format, matrix.indptr, matrix.indices, matrix.data, matrix.shape)
        if matrix.format != "coo":
            raise DTypeError(f"from_native: expected CSR, CSC or COO; got {matrix.format!r}. Call its tocoo() first.")
        return NativeArrays("coo", matrix.row, matrix.col, matrix.data, matrix.shape)

    def native_coo(self, matrix: Any, /) -> Any:
        return matrix.tocoo()

    def native_matrix(self, indptr: Array, indices: Array, values: Array, shape: Shape, /) -> Any:
        # Its containers have no half precision.
        values = values.astype(np.promote_types(values.dtype, np.float32))
        return sparse.csr_matrix((values, indices, indptr), shape=shape)
