"""`TorchBackend`."""

from __future__ import annotations

from collections.abc import Callable, Collection
from contextvars import ContextVar
from typing import Any, Literal, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from sparsecore import DTypeError, MemorySpace
from sparsecore.extensions import NativeArrays, Primitive, Transfer
from sparsecore.toolkit import HALF_DTYPES, STANDARD_DTYPES, Device, Namespace, Shape

from .._base.cpu import CpuOps
from .._kernels.cuda.devices import CudaDevices
from .._kernels.cuda.kernels import Route
from .._kernels.portable.kernels import Kernels

# Importing `graph_operator` defines our operator.
from . import autograd, forms, graph_operator, namespace, native, placement, routes, tokens  # noqa: F401
from .cpu import TensorKernels, lasting_view
from .cuda import TorchLibrary

T = TypeVar("T")

_CPU_KERNELS = TensorKernels()
_INSIDE_VJP = ContextVar("inside_vjp", default=False)


class TorchBackend(CpuOps[Tensor]):
    """Differentiable operations on tensors: tuned kernels on the CPU and CUDA, and torch's own operations elsewhere.

    Parameters
    ----------
    kernels
        For CUDA tensors: "cusparse" for cuSPARSE and torch's own operations, "native" for sparsecore's
        CUDA kernels, and "auto" for whichever is proven and faster.

    Examples
    --------
    >>> values = torch.tensor([2.0], requires_grad=True)
    >>> A = sc.CsrTensor.from_csr([0, 1], [1], values, (1, 2))
    >>> (A @ torch.tensor([10.0, 20.0])).backward()
    >>> values.grad
    tensor([20.])
    """

    name: str = "torch"
    xp: Namespace = namespace
    dtypes: Collection[str] = (*HALF_DTYPES, *STANDARD_DTYPES)
    _cuda = CudaDevices(TorchLibrary, "auto", name)

    def __init__(self, *, kernels: Route = "auto") -> None:
        self._cuda = CudaDevices(TorchLibrary, kernels, type(self).__name__)

    @property
    def options(self) -> dict[str, Any]:
        return self._cuda.options

    def _kernels_on(self, device: Device) -> Kernels:
        if device.type == "cpu":
            return _CPU_KERNELS
        # AMD's GPUs are called "cuda" too.
        is_cuda = device.type == "cuda" and torch.version.cuda
        return self._cuda.kernels_on(device, self) if is_cuda else self._portable_kernels

    def synchronize(self, device: Device, /) -> None:
        self._kernels_on(device).settle()

    def total_memory(self, device: Device, /) -> int:
        if device.type == "cuda":
            return int(torch.cuda.get_device_properties(device).total_memory)
        return super().total_memory(device)

    def from_host(self, array: NDArray[Any], device: Device, /) -> Tensor:
        # A tensor can be neither read-only nor reversed.
        if not array.flags.writeable or any(stride < 0 or stride % array.itemsize for stride in array.strides):
            array = np.array(array)
        try:
            tensor = torch.from_numpy(array)
        except TypeError:
            raise DTypeError(f"torch has no dtype for NumPy's {array.dtype}.") from None
        return tensor.to(torch.get_default_device() if device is None else device)

    def to_host(self, array: Tensor, /) -> NDArray[Any]:
        return lasting_view(array.float() if array.dtype == torch.bfloat16 else array)

    def scatter_reduce(self, values: Tensor, index: Tensor, size: int, op: Literal["sum", "max"], /) -> Tensor:
        if values.is_complex():
            # torch multiplies each term by `1 + 0j`, which turns an infinity into NaN.
            parts = torch.view_as_real(values.resolve_conj())
            return torch.view_as_complex(self.scatter_reduce(parts, index, size, op))
        out = values.new_zeros((size, *values.shape[1:]))
        if op == "sum":
            # Each is the one that adds in a fixed order there.
            if values.is_cuda:
                return out.index_put_((index.long(),), values, accumulate=True)
            return out.index_add_(0, index, values)
        index = index.long().reshape(len(index), *[1] * (values.ndim - 1)).expand_as(values)
        return out.scatter_reduce_(0, index, values, "amax", include_self=False)

    def csr_from_coo(self, rows: Tensor, columns: Tensor, values: Tensor, shape: Shape, /) -> Any:
        is_plain = values.is_cpu and not values.requires_grad
        if not is_plain or (built := _CPU_KERNELS.from_coo(rows, columns, values, shape)) is None:
            return NotImplemented
        return built.pattern.owned_by(self, _CPU_KERNELS, values.device), built.values

    def memory_space(self, array: Tensor, /) -> MemorySpace:
        return placement.memory_space(array)

    def start_copy(self, array: Tensor, space: MemorySpace, /) -> Transfer[Tensor]:
        return placement.start_copy(array, space)

    def lazy_copy(self, array: Tensor, /) -> Tensor:
        if torch.compiler.is_compiling() or not (array.is_cpu or array.is_cuda):
            return array.clone()
        return array._lazy_clone()

    def native_arrays(self, matrix: Any, /) -> NativeArrays[Tensor]:
        return native.arrays_of(matrix)

    def native_matrix(self, indptr: Tensor, indices: Tensor, values: Tensor, shape: Shape, /) -> Tensor:
        return torch.sparse_csr_tensor(
            indptr, indices, values.detach().resolve_conj().clone(), shape, check_invariants=False
        )

    def native_coo(self, matrix: Any, /) -> Any:
        return matrix.to_sparse_coo()

    def differentiate(self, context: Any, primitive: Primitive, /, *args: Any) -> Tensor:
        return routes.differentiate(context, primitive, *args)

    form_of = staticmethod(forms.form_of)
    record = staticmethod(autograd.record)

    def eagerly(self, work: Callable[..., T], /, *args: Any) -> T:
        return routes.eagerly(work, *args)

    def stop_gradient(self, array: Tensor, /) -> Tensor:
        return array.detach()

    def vjp(
        self, function: Callable[..., Tensor], primals: tuple[Tensor, ...], cotangent: Tensor, /
    ) -> tuple[Tensor, ...]:
        nested = _INSIDE_VJP.get()
        outside = _INSIDE_VJP.set(True)
        try:
            with torch.enable_grad():
                # A view stays in the outer graph, yet has a gradient apart from the primal's other uses.
                variables = [
                    primal.view_as(primal) if nested and primal.requires_grad else primal.detach().requires_grad_()
                    for primal in primals
                ]
                result = function(*variables)
        finally:
            _INSIDE_VJP.reset(outside)
        if not result.requires_grad:
            # A constant, such as the gradient of a linear function.
            return tuple(torch.zeros_like(primal) for primal in primals)
        return torch.autograd.grad(result, variables, cotangent, create_graph=nested, materialize_grads=True)

    def autocast(self, operand: Tensor, /) -> Tensor:
        kind = "cpu" if operand.is_cpu else operand.device.type
        if kind == "meta" or not torch.is_autocast_enabled(kind):
            return operand
        if not operand.is_floating_point() or operand.dtype == torch.float64:
            return operand
        return operand.to(torch.get_autocast_dtype(kind))

    def make_token(self, target: object, /) -> Tensor:
        return routes.once(tokens.make_token, target)
