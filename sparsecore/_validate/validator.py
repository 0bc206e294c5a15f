"""`ArgumentChecks`: rule 10 for the built-in backends. It validates and computes nothing."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Collection
from functools import cached_property, partial
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from sparsecore import BackendError, CsrAddition, CsrData, DeviceError, DTypeError, FormatError, ShapeError
from sparsecore._contract.aliases import Array, Device, DType, Namespace
from sparsecore._contract.dtypes import ITEM_SIZES, STANDARD_DTYPES, dtype_table
from sparsecore._contract.indices import check_choice
from sparsecore._contract.pickling import by_public_name
from sparsecore._csr.elementwise import as_scalar
from sparsecore._dispatch.context import is_array, resolve_device, type_name
from sparsecore._validate.operands import check_matmul, check_product, check_sampled_matmul, dims
from sparsecore._validate.sizes import host_memory, require_memory
from sparsecore._validate.values import default_float, exact_floats

A = TypeVar("A")
H = TypeVar("H")


class ArgumentChecks(ABC, Generic[A, H]):
    """Each `_check_*` method raises unless the arguments suit the protocol method of that name."""

    name: str
    xp: Namespace
    dtypes: Collection[str] = STANDARD_DTYPES

    @abstractmethod
    def from_host(self, array: NDArray[Any], device: Device, /) -> A:
        """Return a NumPy array as one of the backend's own. `device=None` is the default device."""

    @abstractmethod
    def csr_shape(self, handle: H, /) -> tuple[int, int]: ...

    @abstractmethod
    def csr_nnz(self, handle: H, /) -> int: ...

    @abstractmethod
    def _device_of(self, handle: H) -> Device: ...

    @property
    def options(self) -> dict[str, Any]:
        """The keywords that rebuild this backend. Backends of one class and equal options are equal."""
        return {}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ArgumentChecks) and type(other) is type(self) and other.options == self.options

    def __hash__(self) -> int:
        return hash(type(self))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{key}={value!r}' for key, value in self.options.items())})"

    def __reduce__(self) -> tuple[Any, ...]:
        kind = type(self)
        if kind.__module__.startswith("sparsecore_backends."):
            return by_public_name(f"sparsecore_backends:{kind.__name__}", **self.options)
        return partial(kind, **self.options), ()

    def total_memory(self, device: Device, /) -> int:
        """Return the device's whole memory in bytes: the limit behind `SizeError`."""
        return host_memory()

    def csr_validate_values(self, handle: H, values: A, /) -> None:
        self._check_values("csr_validate_values", handle, values)

    def csr_validate_operand(self, handle: H, operand: A, device: Device, shape: tuple[int, ...], /) -> None:
        op, own = "csr_validate_operand", self._device_of(handle)
        if device is not None and resolve_device(op, self, device) != own:
            raise DeviceError(f"{op}: expected the handle on {device}; it is on {own}.")
        self._check_array(op, "the operand", operand, own, tuple(shape))

    @cached_property
    def _array_type(self) -> type[Any]:
        return type(self.from_host(np.zeros(0, np.float32), None))

    @cached_property
    def _dtype_names(self) -> dict[DType, str]:
        return {dtype: name for dtype, name in dtype_table(self.xp).items() if name in self.dtypes}

    def _foreign_handle(self, handle: object) -> BackendError:
        return BackendError(f"Backend {self.name!r} was given a handle that it did not make: {type_name(handle)}.")

    def _check_array(self, op: str, name: str, array: Array, device: Device, shape: tuple[int, ...] | None) -> None:
        """`shape=None` asks for any matrix."""
        if not isinstance(array, self._array_type) or isinstance(array, np.ma.MaskedArray):
            raise (BackendError if is_array(array) else DTypeError)(
                f"{op}: on backend {self.name!r}, {name} must be a {self._array_type.__name__}; got {type_name(array)}."
            )
        if array.dtype not in self._dtype_names:
            raise DTypeError(
                f"{op}: backend {self.name!r} computes in {', '.join(self.dtypes)}; {name} has dtype {array.dtype}."
            )
        if array.ndim != 2 if shape is None else array.shape != shape:
            wanted = "two axes" if shape is None else f"shape {shape}"
            raise ShapeError(f"{op}: {name} must have {wanted}; got shape {tuple(array.shape)}.")
        if array.device != device:
            raise DeviceError(f"{op}: the handle is on {device} but {name} is on {array.device}.")

    def _check_values(self, op: str, handle: H, values: Array, name: str = "values") -> None:
        self._check_array(op, name, values, self._device_of(handle), (self.csr_nnz(handle),))

    def _check_dense(self, op: str, handle: H, dense: Array) -> None:
        self._check_array(op, "the dense operand", dense, self._device_of(handle), self.csr_shape(handle))

    def _check_one_dtype(self, op: str, first: Array, second: Array) -> None:
        if first.dtype != second.dtype:
            raise DTypeError(f"{op}: the operands must have one dtype; got {first.dtype} and {second.dtype}.")

    def _check_one_device(self, op: str, first: H, second: H) -> None:
        devices = self._device_of(first), self._device_of(second)
        if devices[0] != devices[1]:
            raise DeviceError(f"{op}: the handles are on different devices, {devices[0]} and {devices[1]}.")

    def _check_size(self, op: str, shape: tuple[int, ...], like: Array) -> None:
        # No device is short of a megabyte, and asking is slow beside a small product.
        if (size := math.prod(shape)) > 65536:
            needed = size * ITEM_SIZES[self._dtype_names[like.dtype]]
            require_memory(op, f"a dense {dims(shape)} result", needed, self.total_memory(like.device))

    def _check_transpose(self, handle: H) -> None:
        rows = self.csr_shape(handle)[1]
        available = self.total_memory(self._device_of(handle))
        require_memory("transpose", f"the indptr of {rows} rows", 8 * (rows + 1), available)

    def _check_matmul(self, handle: H, values: Array, rhs: Array, transpose: bool) -> None:
        op, shape, device = "csr_matmul", self.csr_shape(handle), self._device_of(handle)
        self._check_array(op, "values", values, device, (self.csr_nnz(handle),))
        self._check_array(op, "rhs", rhs, device, None)
        self._check_one_dtype(op, values, rhs)
        check_matmul(op, shape, rhs.shape, transpose)
        self._check_size(op, (shape[1 if transpose else 0], rhs.shape[1]), rhs)

    def _check_sampled_matmul(self, handle: H, lhs: Array, rhs: Array) -> None:
        op, device = "csr_sampled_matmul", self._device_of(handle)
        self._check_array(op, "lhs", lhs, device, None)
        self._check_array(op, "rhs", rhs, device, None)
        self._check_one_dtype(op, lhs, rhs)
        check_sampled_matmul(op, self.csr_shape(handle), lhs.shape, rhs.shape)

    def _check_real(self, op: str, values: Array) -> None:
        if self._dtype_names[values.dtype].startswith("complex"):
            raise DTypeError(f"{op} needs real numbers, which have an order; got {values.dtype}.")

    def _check_extreme(self, handle: H, values: Array, rhs: Array, op: str) -> None:
        check_choice("csr_extreme_matmul", "op", op, ("min", "max"))
        self._check_matmul(handle, values, rhs, False)
        self._check_real(op, values)

    def _check_softmax(self, handle: H, *arrays: Array) -> None:
        for array in arrays:
            self._check_values("csr_softmax", handle, array)
            self._check_one_dtype("csr_softmax", arrays[0], array)
        self._check_real("csr_softmax", arrays[0])

    def _check_densify(self, op: str, handle: H, values: Array) -> None:
        self._check_values(op, handle, values)
        self._check_size(op, self.csr_shape(handle), values)

    def _check_add_prepare(self, left: H, right: H, op: str = "csr_add_prepare") -> None:
        self._check_one_device(op, left, right)
        shapes = self.csr_shape(left), self.csr_shape(right)
        if shapes[0] != shapes[1]:
            raise ShapeError(f"{op}: the patterns must have one shape; got {dims(shapes[0])} and {dims(shapes[1])}.")

    def _check_add(
        self, plan: CsrAddition[A, H], left_values: Array, right_values: Array, alpha: object, beta: object
    ) -> tuple[complex, complex]:
        """Also return the coefficients, as Python numbers."""
        op = "csr_add"
        if not isinstance(plan, CsrAddition):
            raise DTypeError(f"{op}: plan must come from csr_add_prepare; got {type_name(plan)}.")
        for handle, values, entries, side in (
            (plan.left, left_values, plan.left_entries, "left"),
            (plan.right, right_values, plan.right_entries, "right"),
        ):
            self._check_add_prepare(handle, plan.output, op)
            self._check_values(op, handle, values, f"{side}_values")
            self._check_slots(entries, values, side)
        self._check_one_dtype(op, left_values, right_values)
        return self._coefficient("alpha", alpha, left_values), self._coefficient("beta", beta, left_values)

    def _check_slots(self, entries: Array, values: Array, side: str) -> None:
        if (
            not isinstance(entries, self._array_type)
            or (entries.shape, entries.device) != (values.shape, values.device)
            or entries.dtype not in (self.xp.int32, self.xp.int64)
        ):
            raise FormatError(f"csr_add: the plan's {side}_entries are not those that csr_add_prepare made.")

    def _coefficient(self, name: str, given: object, values: Array) -> complex:
        number = as_scalar(given)
        if number is None or (
            isinstance(number, complex) and not self._dtype_names[values.dtype].startswith("complex")
        ):
            raise DTypeError(f"csr_add: {name} must be a number that {values.dtype} can hold; got {given!r}.")
        return number

    def _check_product_pattern(self, left: H, right: H) -> None:
        self._check_one_device("csr_product_pattern", left, right)
        check_product("csr_product_pattern", self.csr_shape(left), self.csr_shape(right))

    def _check_sampled_sparse_matmul(
        self, pattern: H, left: H, left_values: Array, right: H, right_values: Array, *flags: bool
    ) -> None:
        op = "csr_sampled_sparse_matmul"
        for handle, values, name in ((left, left_values, "left_values"), (right, right_values, "right_values")):
            self._check_one_device(op, pattern, handle)
            self._check_values(op, handle, values, name)
        self._check_one_dtype(op, left_values, right_values)
        check_product(op, self.csr_shape(left), self.csr_shape(right), self.csr_shape(pattern), *flags)

    def _values_of(self, data: CsrData, device: Device) -> A:
        """Return the values of `data` as the backend's array, in a dtype that it supports."""
        op = "csr_from_data"
        if not isinstance(data, CsrData):
            raise DTypeError(f"{op}: expected a CsrData; got {type_name(data)}.")
        device = resolve_device(op, self, device)
        integers = data.values.dtype.kind in "biu"
        if not integers and data.values.dtype.name not in self.dtypes:
            raise DTypeError(
                f"{op}: backend {self.name!r} computes in {', '.join(self.dtypes)}; got {data.values.dtype}."
            )
        values = self.from_host(data.values, device)
        if integers:
            values = exact_floats(op, self.xp, values, default_float(self.xp))
        self._check_array(op, "values", values, device, (len(data.indices),))
        return values
