"""`Validator`: the argument checks that the contract asks of a backend."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .._contract.aliases import Array, Device, Shape
from .._contract.data import CsrData
from .._contract.dtypes import DTYPES, HALF_DTYPES, SINGLE_OF, default_float, dtype_names
from .._contract.errors import BackendError, DeviceError, DTypeError, FormatError, ShapeError
from .._contract.indices import check_compressed
from .._contract.protocol import CsrAddition
from .._contract.shapes import dims
from .arrays import are_apart, array_type_of, is_array, resolve_device, takes_numpy, type_name
from .operands import check_matmul, check_product, check_sampled_matmul
from .options import check_choice
from .sizes import SMALL_RESULT, host_memory, require_memory
from .values import as_scalar, exact_floats, unordered_error


class Validator:
    """Each `csr_*` method takes the arguments of the backend's method of that name, and raises if they are bad.

    Parameters
    ----------
    backend
        Its `name`, `xp`, `dtypes`, `from_host`, `csr_shape` and `csr_nnz` are used.
    device_of
        Returns a handle's device.
    total_memory
        Returns a device's whole memory in bytes. By default, the host's.

    Examples
    --------
    >>> A = sc.eye(2, backend="scipy")
    >>> Validator(A.backend, lambda handle: "cpu").csr_matmul(A.handle, A.values, np.ones((3, 1)), False)
    Traceback (most recent call last):
    sparsecore.ShapeError: csr_matmul: A is 2x2, so rhs needs 2 rows; got shape (3, 1).
    """

    def __init__(
        self,
        backend: Any,
        device_of: Callable[[Any], Device],
        total_memory: Callable[[Device], int] = lambda device: host_memory(),
    ) -> None:
        self._backend = backend
        self._device_of = device_of
        self._total_memory = total_memory
        self._array_type = array_type_of(backend)
        self._takes_numpy = takes_numpy(backend)
        self._names = dtype_names(backend.xp)

    # Handles and plans

    def csr_from_data(self, data: CsrData, device: Device) -> Array:
        """Also return the values of `data` as the backend's array. Integers become its default float."""
        op, backend = "csr_from_data", self._backend
        if not isinstance(data, CsrData):
            raise DTypeError(f"{op}: expected a CsrData; got {type_name(data)}.")
        # Its arrays are read-only, which does not stop every library from writing them.
        check_compressed(op, np, data.indptr, data.indices, data.shape, data.index_base)
        device = resolve_device(op, backend, device)
        integers = data.values.dtype.kind in "biu"
        name = data.values.dtype.name
        # Without 64-bit types, double precision arrives as single.
        if not integers and name not in backend.dtypes and SINGLE_OF.get(name) not in backend.dtypes:
            raise DTypeError(f"{op}: {self._supported()}; got {data.values.dtype}.")
        values = backend.from_host(data.values, device)
        if integers:
            values = exact_floats(op, backend.xp, values, default_float(backend.xp))
        self._array(op, "values", values, device, (len(data.indices),))
        return values

    def csr_to_data(self, handle: Any, values: Array) -> None:
        self._values("csr_to_data", handle, values)

    def csr_validate_values(self, handle: Any, values: Array) -> None:
        self._values("csr_validate_values", handle, values)

    def csr_validate_operand(self, handle: Any, operand: Array, device: Device, shape: tuple[int, ...]) -> None:
        op, own = "csr_validate_operand", self._device_of(handle)
        if device is not None and resolve_device(op, self._backend, device) != own:
            raise DeviceError(f"{op}: expected the handle on {device}; it is on {own}.")
        self._array(op, "the operand", operand, own, tuple(shape))

    def csr_transpose_with_permutation(self, handle: Any) -> None:
        rows = self._backend.csr_shape(handle)[1]
        available = self._total_memory(self._device_of(handle))
        require_memory("transpose", f"the indptr of {rows} rows", 8 * (rows + 1), available)

    def csr_add_prepare(self, left: Any, right: Any) -> None:
        self._one_shape("csr_add_prepare", left, right)

    def csr_product_pattern(self, left: Any, right: Any) -> None:
        op = "csr_product_pattern"
        self._one_device(op, left, right)
        check_product(op, self._backend.csr_shape(left), self._backend.csr_shape(right))

    def addition_plan(self, plan: CsrAddition[Any, Any]) -> None:
        """Raise unless the parts of a plan fit each other. The numbers in its arrays are not read."""
        op, xp = "csr_add", self._backend.xp
        if not isinstance(plan, CsrAddition):
            raise DTypeError(f"{op}: plan must come from csr_add_prepare; got {type_name(plan)}.")
        device = self._device_of(plan.output)
        for side, handle, entries in (
            ("left", plan.left, plan.left_entries),
            ("right", plan.right, plan.right_entries),
        ):
            self._one_shape(op, handle, plan.output)
            if (
                not self._is_own(entries)
                or entries.shape != (self._backend.csr_nnz(handle),)
                or are_apart(self._device_of_array(entries), device)
                or entries.dtype not in (xp.int32, xp.int64)
            ):
                raise FormatError(f"{op}: the plan's {side}_entries are not those that csr_add_prepare made.")

    # Kernels

    def csr_add(
        self, plan: CsrAddition[Any, Any], left_values: Array, right_values: Array, alpha: object, beta: object
    ) -> tuple[complex, complex]:
        """Also return the coefficients, as Python numbers."""
        op = "csr_add"
        self.addition_plan(plan)
        self._values(op, plan.left, left_values, "left_values")
        self._values(op, plan.right, right_values, "right_values")
        self._one_dtype(op, left_values, right_values)
        return self._coefficient("alpha", alpha, left_values), self._coefficient("beta", beta, left_values)

    def csr_sampled_sparse_matmul(
        self,
        pattern: Any,
        left: Any,
        left_values: Array,
        right: Any,
        right_values: Array,
        transpose_left: bool,
        transpose_right: bool,
    ) -> None:
        op, shape_of = "csr_sampled_sparse_matmul", self._backend.csr_shape
        for handle, values, name in ((left, left_values, "left_values"), (right, right_values, "right_values")):
            self._one_device(op, pattern, handle)
            self._values(op, handle, values, name)
        self._one_dtype(op, left_values, right_values)
        check_product(op, shape_of(left), shape_of(right), shape_of(pattern), transpose_left, transpose_right)

    def csr_matmul(self, handle: Any, values: Array, rhs: Array, transpose: bool) -> None:
        op, shape = "csr_matmul", self._backend.csr_shape(handle)
        self._values(op, handle, values)
        self._array(op, "rhs", rhs, self._device_of(handle), None)
        self._one_dtype(op, values, rhs)
        check_matmul(op, shape, rhs.shape, transpose)
        self._result_fits(op, (shape[1 if transpose else 0], rhs.shape[1]), rhs)

    def csr_sampled_matmul(self, handle: Any, lhs: Array, rhs: Array) -> None:
        op, device = "csr_sampled_matmul", self._device_of(handle)
        self._array(op, "lhs", lhs, device, None)
        self._array(op, "rhs", rhs, device, None)
        self._one_dtype(op, lhs, rhs)
        check_sampled_matmul(op, self._backend.csr_shape(handle), lhs.shape, rhs.shape)

    def csr_gather(self, handle: Any, dense: Array) -> None:
        self._dense("csr_gather", handle, dense)

    def csr_to_dense_backward(self, handle: Any, grad: Array) -> None:
        self._dense("csr_to_dense_backward", handle, grad)

    def csr_scatter_add(self, handle: Any, values: Array) -> None:
        self._values("csr_scatter_add", handle, values)
        self._result_fits("csr_scatter_add", self._backend.csr_shape(handle), values)

    def csr_to_dense(self, handle: Any, values: Array) -> None:
        self._values("csr_to_dense", handle, values)
        self._result_fits("csr_to_dense", self._backend.csr_shape(handle), values)

    # Optional kernels

    def csr_extreme_matmul(self, handle: Any, values: Array, rhs: Array, op: str) -> None:
        check_choice("csr_extreme_matmul", "op", op, ("min", "max"))
        self.csr_matmul(handle, values, rhs, False)
        self._real(op, values)

    csr_extreme_entries = csr_extreme_matmul

    def csr_softmax(self, handle: Any, scores: Array) -> None:
        self._values("csr_softmax", handle, scores)
        self._real("csr_softmax", scores)

    def csr_softmax_derivative(self, handle: Any, weights: Array, direction: Array) -> None:
        op = "csr_softmax_derivative"
        self._values(op, handle, weights, "weights")
        self._values(op, handle, direction, "direction")
        self._one_dtype(op, weights, direction)
        self._real(op, weights)

    def csr_cells(self, handle: Any, values: Array, rows: Array, columns: Array) -> None:
        self._values("csr_cells", handle, values)

    def csr_line_sum(self, handle: Any, values: Array, axis: int) -> None:
        check_choice("csr_line_sum", "axis", axis, (0, 1))
        self._values("csr_line_sum", handle, values)

    def csr_scale_lines(self, handle: Any, values: Array, vector: Array, axis: int) -> None:
        op = "csr_scale_lines"
        check_choice(op, "axis", axis, (0, 1))
        self._values(op, handle, values)
        self._array(op, "vector", vector, self._device_of(handle), (self._backend.csr_shape(handle)[axis],))
        self._one_dtype(op, values, vector)

    def csr_conjugate_gradient(
        self, handle: Any, values: Array, rhs: Array, weights: Array | None, bounds: Array, limit: int
    ) -> None:
        op, shape = "csr_conjugate_gradient", self._backend.csr_shape(handle)
        if shape[0] != shape[1]:
            raise ShapeError(f"{op}: the pattern must be square; got {dims(shape)}.")
        self.csr_matmul(handle, values, rhs, False)
        if self._names[values.dtype] in HALF_DTYPES:
            raise DTypeError(f"{op}: values must be in single or double precision; got {values.dtype}.")
        of_bounds = tuple(rhs.shape[1:] if getattr(bounds, "ndim", 2) == 1 else rhs.shape)
        for name, array, wanted in (("weights", weights, shape[:1]), ("bounds", bounds, of_bounds)):
            if array is not None:
                self._array(op, name, array, self._device_of(handle), wanted)
                self._real(op, array)

    # What those are made of

    def _supported(self) -> str:
        return f"backend {self._backend.name!r} computes in {', '.join(self._backend.dtypes)}"

    def _is_own(self, array: object) -> bool:
        return isinstance(array, self._array_type) or (self._takes_numpy and isinstance(array, np.ndarray))

    def _device_of_array(self, array: Array) -> Device | None:
        return None if self._takes_numpy and isinstance(array, np.ndarray) else getattr(array, "device", None)

    def _array(self, op: str, name: str, array: Array, device: Device, shape: tuple[int, ...] | None) -> None:
        """`shape=None` asks for any matrix."""
        if not self._is_own(array) or isinstance(array, np.ma.MaskedArray):
            error = BackendError if is_array(array) else DTypeError
            raise error(
                f"{op}: on backend {self._backend.name!r}, {name} must be a {self._array_type.__name__}; "
                f"got {type_name(array)}."
            )
        if self._names.get(array.dtype) not in self._backend.dtypes:
            raise DTypeError(f"{op}: {self._supported()}; {name} has dtype {array.dtype}.")
        if array.ndim != 2 if shape is None else array.shape != shape:
            wanted = "two axes" if shape is None else f"shape {shape}"
            raise ShapeError(f"{op}: {name} must have {wanted}; got shape {tuple(array.shape)}.")
        if are_apart(self._device_of_array(array), device):
            raise DeviceError(f"{op}: the handle is on {device} but {name} is on {array.device}.")

    def _values(self, op: str, handle: Any, values: Array, name: str = "values") -> None:
        self._array(op, name, values, self._device_of(handle), (self._backend.csr_nnz(handle),))

    def _dense(self, op: str, handle: Any, dense: Array) -> None:
        self._array(op, "the dense operand", dense, self._device_of(handle), self._backend.csr_shape(handle))

    def _real(self, op: str, values: Array) -> None:
        if self._names[values.dtype].startswith("complex"):
            raise unordered_error(op, values.dtype)

    def _coefficient(self, name: str, given: object, values: Array) -> complex:
        number = as_scalar(given)
        if number is None or (isinstance(number, complex) and not self._names[values.dtype].startswith("complex")):
            raise DTypeError(f"csr_add: {name} must be a number that {values.dtype} can hold; got {given!r}.")
        return number

    def _one_dtype(self, op: str, first: Array, second: Array) -> None:
        if first.dtype != second.dtype:
            raise DTypeError(f"{op}: the operands must have one dtype; got {first.dtype} and {second.dtype}.")

    def _one_device(self, op: str, first: Any, second: Any) -> None:
        devices = self._device_of(first), self._device_of(second)
        if devices[0] != devices[1]:
            raise DeviceError(f"{op}: the handles are on different devices, {devices[0]} and {devices[1]}.")

    def _one_shape(self, op: str, first: Any, second: Any) -> None:
        self._one_device(op, first, second)
        shapes = self._backend.csr_shape(first), self._backend.csr_shape(second)
        if shapes[0] != shapes[1]:
            raise ShapeError(f"{op}: the patterns must have one shape; got {dims(shapes[0])} and {dims(shapes[1])}.")

    def _result_fits(self, op: str, shape: Shape, like: Array) -> None:
        if (size := math.prod(shape)) > SMALL_RESULT:
            needed = size * DTYPES[self._names[like.dtype]].item_size
            require_memory(op, f"a dense {dims(shape)} result", needed, self._total_memory(self._device_of_array(like)))
