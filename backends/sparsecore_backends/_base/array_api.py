"""`ArrayApiOps`: the whole contract from an array-API namespace and three hooks."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator
from functools import cached_property
from typing import Any, Literal

from array_api_compat import to_device
from numpy.typing import NDArray
from typing_extensions import TypeVar

from sparsecore import CsrAddition, CsrData
from sparsecore._contract.aliases import Array, Device, Shape
from sparsecore._dispatch.context import resolve_device
from sparsecore._validate.values import default_float

from .._kernels.pattern import CsrHandle, Pattern, arrays_in
from .._kernels.portable.kernels import Kernels, Matrix, Summand
from .identity import ArgumentChecks

A = TypeVar("A", default=Any)


class ArrayApiOps(ArgumentChecks[A, CsrHandle]):
    """A backend for any array library that follows the array API.

    A subclass gives `name`, `xp`, `from_host`, `to_host` and `scatter_reduce`, and may override any
    `csr_*` method that its library can do faster. The arrays are never written in place, and
    temporaries are bounded.

    Examples
    --------
    >>> class Mine(ArrayApiOps):
    ...     name, xp = "mine", np
    ...     def from_host(self, array, device):
    ...         return np.asarray(array, device=device)
    ...     def to_host(self, array):
    ...         return array
    ...     def scatter_reduce(self, values, index, size, op):
    ...         out = np.zeros((size, *values.shape[1:]), values.dtype)
    ...         if op == "max":
    ...             out[index] = values
    ...         (np.add if op == "sum" else np.maximum).at(out, index, values)
    ...         return out
    >>> sc.CsrTensor.from_dense([[1.0, 2.0]], backend=Mine()) @ np.ones(2)
    array([3.])
    """

    @abstractmethod
    def to_host(self, array: A, /) -> NDArray[Any]:
        """Return one of the backend's arrays as a NumPy array. bfloat16 becomes float32."""

    @abstractmethod
    def scatter_reduce(self, values: A, index: A, size: int, op: Literal["sum", "max"], /) -> A:
        """Reduce `values[i]` into slot `index[i]` of `size` slots along axis 0."""

    @cached_property
    def _portable_kernels(self) -> Kernels:
        return Kernels(self.xp, self.scatter_reduce, self.total_memory)

    def _kernels_on(self, device: Device) -> Kernels:
        return self._portable_kernels

    def _pattern(self, handle: CsrHandle) -> Pattern:
        if type(handle) is not CsrHandle or (handle.owner is not self and handle.owner != self):
            raise self._foreign_handle(handle)
        return handle.pattern

    def _device_of(self, handle: CsrHandle) -> Device:
        self._pattern(handle)
        return handle.device

    def csr_shape(self, handle: CsrHandle, /) -> Shape:
        return self._pattern(handle).shape

    def csr_nnz(self, handle: CsrHandle, /) -> int:
        return self._pattern(handle).nnz

    def csr_from_indices(self, indptr: A, indices: A, shape: Shape, /) -> CsrHandle:
        return self._new_handle(indptr, indices, shape, None)

    def _new_handle(self, indptr: Array, indices: Array, shape: Shape, values: Array) -> CsrHandle:
        kernels = self._kernels_on(indptr.device)
        pattern = kernels.pattern(kernels.enter(indptr), kernels.enter(indices), shape, copy=True)
        kernels.settle()
        return CsrHandle(self, pattern, indptr.device, values)

    def csr_sort_coordinates(self, rows: A, columns: A, shape: Shape, /) -> tuple[CsrHandle, A, A | None]:
        like: Array = rows
        kernels = self._kernels_on(like.device)
        indptr, indices, order, slots = kernels.merge_coordinates(kernels.view(rows), kernels.view(columns), shape)
        handle = CsrHandle(self, kernels.canonical_pattern(indptr, indices, shape), like.device)
        result = handle, kernels.share(order), None if slots is None else kernels.share(slots)
        kernels.settle()
        return result

    def csr_indices(self, handle: CsrHandle, /) -> tuple[A, A]:
        pattern = self._pattern(handle)
        return pattern.kernels.share(pattern.indptr), pattern.kernels.share(pattern.indices)

    def csr_held_arrays(self, handle: CsrHandle, /) -> Iterator[Array]:
        return arrays_in(self._pattern(handle))

    def csr_release_plans(self, handle: CsrHandle, /) -> None:
        self._pattern(handle).plans.clear()

    def csr_from_data(self, data: CsrData, device: Device, /) -> CsrHandle:
        values = self._values_of(data, device)
        indptr, indices = (self.from_host(array - data.index_base, device) for array in (data.indptr, data.indices))
        return self._new_handle(indptr, indices, data.shape, values)

    def csr_to_data(self, handle: CsrHandle, values: A, /) -> CsrData:
        self._check_values("csr_to_data", handle, values)
        indptr, indices = map(self.to_host, self.csr_indices(handle))
        return CsrData(indptr, indices, self.to_host(values).copy(), handle.pattern.shape)

    def csr_to_device(self, handle: CsrHandle, device: Device, /) -> CsrHandle:
        device = resolve_device("csr_to_device", self, device)
        if device == self._device_of(handle):
            return handle
        indptr, indices = (to_device(array, device) for array in self.csr_indices(handle))
        values = None if handle.values is None else to_device(self.csr_values(handle), device)
        return self._new_handle(indptr, indices, handle.pattern.shape, values)

    def csr_values(self, handle: CsrHandle, /) -> A:
        pattern, values = self._pattern(handle), handle.values
        if values is None:
            values = self.xp.zeros(pattern.nnz, dtype=default_float(self.xp), device=handle.device)
        for permutation in handle.permutations:
            values = self.xp.take(values, pattern.kernels.share(permutation))
        result: A = values
        return result

    def csr_transpose_with_permutation(self, handle: CsrHandle, /) -> tuple[CsrHandle, A]:
        self._check_transpose(handle)
        kernels = handle.pattern.kernels
        pattern, permutation = handle.pattern.plan(kernels.transposed)
        permutations = () if handle.values is None else (*handle.permutations, permutation)
        return CsrHandle(self, pattern, handle.device, handle.values, permutations), kernels.share(permutation)

    def csr_add_prepare(self, left: CsrHandle, right: CsrHandle, /) -> CsrAddition[A, CsrHandle]:
        self._check_add_prepare(left, right)
        kernels = left.pattern.kernels
        union, left_entries, right_entries = kernels.union(left.pattern, right.pattern)
        output = CsrHandle(self, union, left.device)
        plan = CsrAddition(left, right, output, kernels.share(left_entries), kernels.share(right_entries))
        kernels.settle()
        return plan

    def csr_add(
        self, plan: CsrAddition[A, CsrHandle], left_values: A, right_values: A, alpha: complex, beta: complex, /
    ) -> A:
        alpha, beta = self._check_add(plan, left_values, right_values, alpha, beta)
        kernels = plan.output.pattern.kernels
        left = Summand(plan.left.pattern, kernels.enter(plan.left_entries), kernels.enter(left_values), alpha)
        right = Summand(plan.right.pattern, kernels.enter(plan.right_entries), kernels.enter(right_values), beta)
        return kernels.leave(kernels.add(plan.output.pattern, left, right), left_values)

    def csr_product_pattern(self, left: CsrHandle, right: CsrHandle, /) -> CsrHandle:
        self._check_product_pattern(left, right)
        return CsrHandle(self, left.pattern.kernels.product_pattern(left.pattern, right.pattern), left.device)

    def csr_sampled_sparse_matmul(
        self,
        pattern: CsrHandle,
        left: CsrHandle,
        left_values: A,
        right: CsrHandle,
        right_values: A,
        transpose_left: bool,
        transpose_right: bool,
        /,
    ) -> A:
        self._check_sampled_sparse_matmul(
            pattern, left, left_values, right, right_values, transpose_left, transpose_right
        )
        kernels = pattern.pattern.kernels
        operands = (
            Matrix(left.pattern, kernels.enter(left_values)),
            Matrix(right.pattern, kernels.enter(right_values)),
        )
        return kernels.leave(
            kernels.masked_product(pattern.pattern, *operands, transpose_left, transpose_right), left_values
        )

    def csr_matmul(self, handle: CsrHandle, values: A, rhs: A, transpose: bool, /) -> A:
        self._check_matmul(handle, values, rhs, transpose)
        kernels = handle.pattern.kernels
        return kernels.leave(kernels.matmul(handle.pattern, kernels.enter(values), kernels.view(rhs), transpose), rhs)

    def csr_sampled_matmul(self, handle: CsrHandle, lhs: A, rhs: A, /) -> A:
        self._check_sampled_matmul(handle, lhs, rhs)
        kernels = handle.pattern.kernels
        rhs_t = self.xp.matrix_transpose(rhs)
        return kernels.leave(kernels.sampled_matmul(handle.pattern, kernels.enter(lhs), kernels.view(rhs_t)), lhs)

    def csr_gather(self, handle: CsrHandle, dense: A, /) -> A:
        self._check_dense("csr_gather", handle, dense)
        kernels = handle.pattern.kernels
        return kernels.leave(kernels.gather(handle.pattern, kernels.view(dense)), dense)

    def csr_scatter_add(self, handle: CsrHandle, values: A, /) -> A:
        self._check_densify("csr_scatter_add", handle, values)
        kernels = handle.pattern.kernels
        return kernels.leave(kernels.scatter_add(handle.pattern, kernels.enter(values)), values)

    def csr_to_dense(self, handle: CsrHandle, values: A, /) -> A:
        self._check_densify("csr_to_dense", handle, values)
        kernels = handle.pattern.kernels
        visible = kernels.hide_shadowed(handle.pattern, kernels.enter(values))
        return kernels.leave(kernels.scatter_add(handle.pattern, visible), values)

    def csr_to_dense_backward(self, handle: CsrHandle, grad: A, /) -> A:
        self._check_dense("csr_to_dense_backward", handle, grad)
        kernels = handle.pattern.kernels
        return kernels.leave(
            kernels.hide_shadowed(handle.pattern, kernels.gather(handle.pattern, kernels.view(grad))), grad
        )
