"""`CudaOps`: what the backends with CUDA arrays share."""

from __future__ import annotations

from abc import abstractmethod
from functools import cached_property
from typing import Any, TypeVar

from sparsecore._contract.aliases import Array, Device
from sparsecore._contract.indices import check_choice

from .._kernels.cuda.kernels import NATIVE_METHODS, CudaKernels, Route
from .._kernels.cuda.library import Library
from .._kernels.portable.kernels import Matrix, Summand
from .optional import OptionalOps

A = TypeVar("A")


class CudaOps(OptionalOps[A]):
    _route: Route = "auto"

    def __init__(self, *, kernels: Route = "auto") -> None:
        check_choice(type(self).__name__, "kernels", kernels, tuple(NATIVE_METHODS))
        self._route = kernels

    @property
    def options(self) -> dict[str, Any]:
        return {} if self._route == "auto" else {"kernels": self._route}

    @abstractmethod
    def _library_on(self, device: Device) -> Library: ...

    @cached_property
    def _kernels_by_device(self) -> dict[str, CudaKernels]:
        return {}

    def _cuda_kernels_on(self, device: Device) -> CudaKernels:
        # By name, as CuPy's devices cannot be hashed.
        known, name = self._kernels_by_device, str(device)
        if name not in known:
            library = self._library_on(device)
            known.setdefault(name, CudaKernels(library, self.scatter_reduce, self.total_memory, self._route))
        return known[name]

    def synchronize(self, device: Device, /) -> None:
        self._kernels_on(device).settle()

    def csr_batched(self, method: str, /, *args: Any) -> Any:
        like = next(arg for arg in args if isinstance(arg, self._array_type))
        kernels = self._kernels_on(like.device)
        if not isinstance(kernels, CudaKernels) or not kernels.takes_batch(method, len(like)):
            return NotImplemented
        arrays = [kernels.view(arg) if isinstance(arg, self._array_type) else arg for arg in args]
        return kernels.leave(self._run_batch(kernels, method, arrays), like)

    def _run_batch(self, kernels: CudaKernels, method: str, args: list[Any]) -> Array:
        """The matrices of a batch are alike, so the first is checked for all."""
        match method, args:
            case "csr_matmul", (a, values, rhs, transpose):
                self._check_matmul(a, values[0], rhs[0], transpose)
                return kernels.matmul(a.pattern, values, rhs, transpose)
            case "csr_extreme_matmul", (a, values, rhs, op):
                self._check_extreme(a, values[0], rhs[0], op)
                return kernels.extremes(a.pattern, values, rhs, op)
            case "csr_sampled_matmul", (a, lhs, rhs):
                self._check_sampled_matmul(a, lhs[0], rhs[0])
                return kernels.sampled_matmul(a.pattern, lhs, rhs.mT)
            case "csr_sampled_sparse_matmul", (mask, a, x, b, y, *flags):
                self._check_sampled_sparse_matmul(mask, a, x[0], b, y[0], *flags)
                return kernels.masked_product(mask.pattern, Matrix(a.pattern, x), Matrix(b.pattern, y), *flags)
            case "csr_add", (plan, x, y, alpha, beta):
                alpha, beta = self._check_add(plan, x[0], y[0], alpha, beta)
                left = Summand(plan.left.pattern, plan.left_entries, x, alpha)
                return kernels.add(plan.output.pattern, left, Summand(plan.right.pattern, plan.right_entries, y, beta))
            case _:
                self._check_softmax(args[0], *(array[0] for array in args[1:]))
                return kernels.softmax(args[0].pattern, *args[1:])
