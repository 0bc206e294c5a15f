"""`Unchecked`: a backend's methods without their checks. Arrays cross to the kernels of the handle's device."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from sparsecore import CsrAddition
from sparsecore.toolkit import Array, Device, Validator

from .._kernels.pattern import STACKING_METHODS, Matrix, Summand
from .._kernels.portable.kernels import Kernels
from .handle import CsrHandle

A = TypeVar("A")


class Unchecked:
    """Each `csr_*` method is the backend's method of that name, except that index arrays come back uncopied."""

    def __init__(self, validator: Validator, kernels_on: Callable[[Device], Kernels]) -> None:
        self._validator = validator
        self._kernels_on = kernels_on

    def named(self, method: str) -> Callable[..., Any]:
        return getattr(self, method, None) or partial(self._optional_if_preferred, method)

    def csr_indices(self, handle: CsrHandle) -> tuple[Array, Array]:
        return handle.kernels.lend(handle.pattern.indptr), handle.kernels.lend(handle.pattern.indices)

    def csr_transpose_with_permutation(self, handle: CsrHandle) -> tuple[CsrHandle, Array]:
        # Only the backend knows how much memory its plan takes.
        self._validator.csr_transpose_with_permutation(handle)
        kernels = handle.kernels
        pattern, permutation = handle.pattern.plan(kernels.transposed)
        permutations = () if handle.values is None else (*handle.permutations, permutation)
        if len(permutations) == 3:
            # The first transposition sorted the rows, so the third undoes the second.
            permutations = permutations[:1]
        transposed = CsrHandle(handle.owner, kernels, pattern, handle.device, handle.values, permutations)
        return transposed, kernels.lend(permutation)

    def csr_add(
        self, plan: CsrAddition[Any, CsrHandle], left_values: A, right_values: A, alpha: complex, beta: complex
    ) -> A:
        # A plan passes through users' hands.
        self._validator.addition_plan(plan)
        kernels = plan.output.kernels
        left = Summand(plan.left.pattern, kernels.enter(plan.left_entries), kernels.enter(left_values), alpha)
        right = Summand(plan.right.pattern, kernels.enter(plan.right_entries), kernels.enter(right_values), beta)
        return kernels.leave(kernels.add(plan.output.pattern, left, right), left_values)

    def csr_sampled_sparse_matmul(
        self, mask: CsrHandle, left: CsrHandle, left_values: A, right: CsrHandle, right_values: A, *flags: bool
    ) -> A:
        kernels = mask.kernels
        first = Matrix(left.pattern, kernels.enter(left_values))
        second = Matrix(right.pattern, kernels.enter(right_values))
        return kernels.leave(kernels.sampled_sparse_matmul(mask.pattern, first, second, *flags), left_values)

    def csr_matmul(self, handle: CsrHandle, values: A, rhs: A, transpose: bool) -> A:
        kernels = handle.kernels
        factors = kernels.for_products(kernels.view(values))
        return kernels.leave(kernels.matmul(handle.pattern, factors, kernels.view(rhs), transpose), rhs)

    def csr_sampled_matmul(self, handle: CsrHandle, lhs: A, rhs: A) -> A:
        kernels = handle.kernels
        rhs_t = kernels.xp.matrix_transpose(kernels.view(rhs))
        return kernels.leave(kernels.sampled_matmul(handle.pattern, kernels.readable(kernels.view(lhs)), rhs_t), lhs)

    def csr_gather(self, handle: CsrHandle, dense: A) -> A:
        kernels = handle.kernels
        return kernels.leave(kernels.gather(handle.pattern, kernels.view(dense)), dense)

    def csr_scatter_add(self, handle: CsrHandle, values: A) -> A:
        kernels = handle.kernels
        return kernels.leave(kernels.scatter_add(handle.pattern, kernels.enter(values)), values)

    def csr_to_dense(self, handle: CsrHandle, values: A) -> A:
        kernels = handle.kernels
        visible = kernels.hide_shadowed(handle.pattern, kernels.enter(values))
        return kernels.leave(kernels.scatter_add(handle.pattern, visible), values)

    def csr_to_dense_backward(self, handle: CsrHandle, grad: A) -> A:
        kernels = handle.kernels
        gathered = kernels.gather(handle.pattern, kernels.view(grad))
        return kernels.leave(kernels.hide_shadowed(handle.pattern, gathered), grad)

    def take_entries(self, values: Array, index: Array) -> Array:
        kernels = self._kernels_on(values.device)
        return kernels.leave(kernels.take_entries(kernels.view(values), kernels.enter(index)), values)

    def _optional_if_preferred(self, method: str, handle: CsrHandle, *args: Any) -> Array:
        # The last axis of a dense operand. That of values, stacked or not, holds the entries.
        widths = [arg.shape[1] for arg in args if getattr(arg, "ndim", 0) == 2 and method not in STACKING_METHODS]
        width = max(widths, default=1)
        if handle.kernels.prefers_generic(handle.pattern, width):
            return NotImplemented
        return self.optional(method, handle, *args)

    def optional(self, method: str, handle: CsrHandle, *args: Any) -> Array:
        """Run an optional kernel, whose first argument after the handle is an operand. It may be `NotImplemented`."""
        kernels, like = handle.kernels, args[0]
        kernel = kernels.optional(method.removeprefix("csr_"))
        if kernel is None:
            return NotImplemented
        result = kernel(handle.pattern, *[kernels.view(arg) if hasattr(arg, "dtype") else arg for arg in args])
        return kernels.lend(result) if result.dtype == kernels.xp.int64 else kernels.leave(result, like)
