"""`ArrayApiOps`: the whole contract from an array-API namespace and three hooks."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterator
from functools import cached_property, partial, wraps
from typing import Any, Literal, cast

from array_api_compat import to_device
from numpy.typing import NDArray
from typing_extensions import TypeVar

from sparsecore import CsrAddition, CsrData
from sparsecore.toolkit import Array, Device, Shape, resolve_device

from .._kernels.pattern import CsrPattern, Matrix, Summand
from .._kernels.portable.kernels import Kernels
from .identity import BackendBase

A = TypeVar("A", default=Any)
F = TypeVar("F", bound=Callable[..., Any])


def validated(method: F) -> F:
    """Put the validator's method of the same name in front. What that returns replaces the last arguments."""

    @wraps(method)
    def validating(self: BackendBase[Any, Any], /, *args: Any) -> Any:
        last = getattr(self._validator, method.__name__)(*args) or ()
        return method(self, *args[: len(args) - len(last)], *last)

    validating.unchecked = method  # type: ignore[attr-defined]
    return cast("F", validating)


class ArrayApiOps(BackendBase[A, CsrPattern]):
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

    def bind(self, method: str, /, *args: Any) -> Callable[..., Any] | None:
        """Return a method without its checks, and with its choices made. See `sparsecore.extensions.Routes`."""
        # A method that a subclass has put in the place of ours has no such attribute.
        if (unchecked := getattr(getattr(self, method, None), "unchecked", None)) is None:
            return None
        if method in ("csr_matmul", "csr_sampled_matmul"):
            return getattr(args[0].kernels, method.replace("csr", "bind"))(*args) or partial(unchecked, self)
        return partial(unchecked, self)

    # Handles

    def _own(self, handle: CsrPattern) -> CsrPattern:
        if type(handle) is not CsrPattern or (handle.owner is not self and handle.owner != self):
            raise self._foreign_handle(handle)
        return handle

    def _device_of(self, handle: CsrPattern) -> Device:
        return self._own(handle).device

    def csr_shape(self, handle: CsrPattern, /) -> Shape:
        return self._own(handle).shape

    def csr_nnz(self, handle: CsrPattern, /) -> int:
        return self._own(handle).nnz

    def csr_from_indices(self, indptr: A, indices: A, shape: Shape, /) -> CsrPattern:
        return self._new_handle(indptr, indices, shape, None)

    def _new_handle(self, indptr: Array, indices: Array, shape: Shape, values: Array) -> CsrPattern:
        kernels = self._kernels_on(indptr.device)
        pattern = kernels.pattern(kernels.enter(indptr), kernels.enter(indices), shape, copy=True)
        pattern.values = values
        kernels.settle()
        return pattern.owned_by(self, kernels, indptr.device)

    def csr_sort_coordinates(self, rows: A, columns: A, shape: Shape, /) -> tuple[CsrPattern, A, A | None]:
        like: Array = rows
        kernels = self._kernels_on(like.device)
        indptr, indices, order, slots = kernels.sort_coordinates(kernels.glance(rows), kernels.glance(columns), shape)
        handle = kernels.canonical_pattern(indptr, indices, shape).owned_by(self, kernels, like.device)
        kernels.settle()
        # The handle keeps neither array, so they need no copies.
        return handle, kernels.lend(order), None if slots is None else kernels.lend(slots)

    def _lent_indices(self, handle: CsrPattern) -> tuple[A, A]:
        return handle.kernels.lend(handle.indptr), handle.kernels.lend(handle.indices)

    def csr_indices(self, handle: CsrPattern, /) -> tuple[A, A]:
        return self._own(handle).kernels.share(handle.indptr), handle.kernels.share(handle.indices)

    def csr_from_data(self, data: CsrData, device: Device, /) -> CsrPattern:
        values = self._validator.csr_from_data(data, device)
        indptr, indices = (self.from_host(array - data.index_base, device) for array in (data.indptr, data.indices))
        return self._new_handle(indptr, indices, data.shape, values)

    @validated
    def csr_to_data(self, handle: CsrPattern, values: A, /) -> CsrData:
        indptr, indices = map(self.to_host, self.csr_indices(handle))
        return CsrData(indptr, indices, self.to_host(values).copy(), handle.shape)

    def _moved(self, array: Array, device: Device) -> Array:
        return to_device(array, device)

    def csr_to_device(self, handle: CsrPattern, device: Device, /) -> CsrPattern:
        device = resolve_device("csr_to_device", self, device)
        if device == self._device_of(handle):
            return handle
        indptr, indices = (self._moved(array, device) for array in self.csr_indices(handle))
        values = None if handle.values is None else self._moved(self.csr_values(handle), device)
        return self._new_handle(indptr, indices, handle.shape, values)

    def csr_values(self, handle: CsrPattern, /) -> A:
        values: A = self._own(handle).values
        if values is None:
            values = self.xp.zeros(handle.nnz, dtype=self.xp.asarray(0.0).dtype, device=handle.device)
        for permutation in handle.permutations:
            values = self.xp.take(values, handle.kernels.share(permutation))
        return values

    # Plans

    def csr_held_arrays(self, handle: CsrPattern, /) -> Iterator[Array]:
        return self._own(handle).held_arrays()

    def csr_release_plans(self, handle: CsrPattern, /) -> None:
        self._own(handle).kernels.release(handle)

    def _lent_transpose(self, handle: CsrPattern) -> tuple[CsrPattern, A]:
        # Only the backend knows how much memory its plan takes.
        self._validator.csr_transpose_with_permutation(handle)
        flipped, permutation = handle.plan(handle.kernels.transposed)
        if handle.values is not None:
            # The first transposition sorted the rows, so the third undoes the second.
            earlier = handle.permutations
            flipped.values, flipped.permutations = (
                handle.values,
                earlier[:1] if earlier[1:] else (*earlier, permutation),
            )
        return handle.adopt(flipped), handle.kernels.lend(permutation)

    def csr_transpose_with_permutation(self, handle: CsrPattern, /) -> tuple[CsrPattern, A]:
        flipped, permutation = self._lent_transpose(handle)
        return flipped, handle.kernels.share(handle.kernels.view(permutation))

    csr_indices.unchecked = _lent_indices  # type: ignore[attr-defined]
    csr_transpose_with_permutation.unchecked = _lent_transpose  # type: ignore[attr-defined]

    @validated
    def csr_add_prepare(self, left: CsrPattern, right: CsrPattern, /) -> CsrAddition[A, CsrPattern]:
        kernels = left.kernels
        union, left_entries, right_entries = kernels.add_prepare(left, right)
        plan = CsrAddition(left, right, left.adopt(union), kernels.share(left_entries), kernels.share(right_entries))
        kernels.settle()
        return plan

    @validated
    def csr_product_pattern(self, left: CsrPattern, right: CsrPattern, /) -> CsrPattern:
        return left.adopt(left.kernels.product_pattern(left, right))

    # Kernels. Arrays cross to those of the handle's device.

    @validated
    def csr_add(
        self, plan: CsrAddition[A, CsrPattern], left_values: A, right_values: A, alpha: complex, beta: complex, /
    ) -> A:
        kernels: Kernels = plan.output.kernels
        left = Summand(plan.left, kernels.enter(plan.left_entries), kernels.enter(left_values), alpha)
        right = Summand(plan.right, kernels.enter(plan.right_entries), kernels.enter(right_values), beta)
        return kernels.leave(kernels.add(plan.output, left, right), left_values)

    @validated
    def csr_sampled_sparse_matmul(
        self,
        pattern: CsrPattern,
        left: CsrPattern,
        left_values: A,
        right: CsrPattern,
        right_values: A,
        transpose_left: bool,
        transpose_right: bool,
        /,
    ) -> A:
        kernels: Kernels = pattern.kernels
        first, second = Matrix(left, kernels.enter(left_values)), Matrix(right, kernels.enter(right_values))
        result = kernels.sampled_sparse_matmul(pattern, first, second, transpose_left, transpose_right)
        return kernels.leave(result, left_values)

    @validated
    def csr_matmul(self, handle: CsrPattern, values: A, rhs: A, transpose: bool, /) -> A:
        kernels: Kernels = handle.kernels
        factors = kernels.for_products(kernels.view(values))
        return kernels.leave(kernels.matmul(handle, factors, kernels.view(rhs), transpose), rhs)

    @validated
    def csr_sampled_matmul(self, handle: CsrPattern, lhs: A, rhs: A, /) -> A:
        kernels: Kernels = handle.kernels
        rhs_t = kernels.xp.matrix_transpose(kernels.view(rhs))
        return kernels.leave(kernels.sampled_matmul(handle, kernels.readable(kernels.view(lhs)), rhs_t), lhs)

    @validated
    def csr_gather(self, handle: CsrPattern, dense: A, /) -> A:
        kernels: Kernels = handle.kernels
        return kernels.leave(kernels.gather(handle, kernels.view(dense)), dense)

    @validated
    def csr_scatter_add(self, handle: CsrPattern, values: A, /) -> A:
        kernels: Kernels = handle.kernels
        return kernels.leave(kernels.scatter_add(handle, kernels.enter(values)), values)

    @validated
    def csr_to_dense(self, handle: CsrPattern, values: A, /) -> A:
        kernels: Kernels = handle.kernels
        return kernels.leave(kernels.scatter_add(handle, kernels.hide_shadowed(handle, kernels.enter(values))), values)

    @validated
    def csr_to_dense_backward(self, handle: CsrPattern, grad: A, /) -> A:
        kernels: Kernels = handle.kernels
        return kernels.leave(kernels.hide_shadowed(handle, kernels.gather(handle, kernels.view(grad))), grad)
