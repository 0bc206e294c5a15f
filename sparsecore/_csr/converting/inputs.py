"""`Inputs`: how a constructor's lists and arrays become a backend's arrays."""

from __future__ import annotations

import copy
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._contract.aliases import Array, Device, Operation
from ..._contract.dtypes import INT64_MAX, default_float
from ..._contract.errors import BackendError, DeviceError, DTypeError, FormatError
from ..._contract.indices import host_array, signed_indices
from ..._contract.protocol import AnyBackend
from ..._dispatch.context import context_for
from ..._dispatch.current_device import on_own_device
from ..._pattern.index_ops import IndexOps
from ..._pattern.pattern import Parts, Pattern
from ..._primitives.casts import conjugate
from ..._validate.arrays import are_apart, is_array, library_of, resolve_device, type_name
from ..._validate.options import check_choice
from ..._validate.sizes import SMALL_RESULT
from ..._validate.values import cast_values, rounding_error
from .. import masks
from ..reordering import transpose


@on_own_device(lambda inputs: inputs.context, lambda inputs: inputs, but={"__init__"})
class Inputs:
    """The keywords that all constructors share, resolved against the arrays of one call.

    A mask is built from ones, and `finish` makes booleans of them. It does so if `dtype` asks for that, or if there
    is no `dtype` and only booleans were given.
    """

    def __init__(
        self,
        op: str,
        backend: AnyBackend | str | None,
        device: Device,
        dtype: object,
        operation: Operation,
        *arrays: object,
    ) -> None:
        check_choice(op, "operation", operation, ("none", "transpose", "conjugate_transpose"))
        self.op = op
        self.operation = operation
        self.context = context = context_for(op, backend, *arrays)
        self.xp = context.xp
        self.index = IndexOps(context.xp)
        self._moves = True
        self.asks_for_mask = dtype is not None and context.means_boolean(dtype)
        self.dtype = None if dtype is None or self.asks_for_mask else context.resolve_dtype(op, dtype)
        self._all_boolean: bool | None = None
        found = [context.device_of(array) for array in arrays if isinstance(array, context.array_type)]
        devices = [own for own in found if own is not None]
        if device is None and any(other != devices[0] for other in devices):
            listed = ", ".join(map(str, devices))
            raise DeviceError(f"{op}: the arrays are on different devices ({listed}). Move them to one.")
        self.device = devices[0] if device is None and devices else resolve_device(op, context.backend, device)

    @staticmethod
    def beside(op: str, pattern: Pattern) -> Inputs:
        """Return the inputs of an operation on an existing matrix."""
        return Inputs(op, pattern.context.backend, pattern.device, None, "none").for_operands()

    def for_operands(self) -> Inputs:
        """Return these inputs, refusing arrays on another device instead of moving them."""
        fixed = copy.copy(self)
        fixed._moves = False
        return fixed

    def _is_own(self, name: str, array: object) -> bool:
        """Tell the backend's arrays from host data, and refuse those of other libraries."""
        if isinstance(array, np.ndarray) or not is_array(array):
            return False
        if not isinstance(array, self.context.array_type):
            raise BackendError(
                f"{self.op}: backend {self.context.backend.name!r} takes its own arrays, NumPy arrays and "
                f"lists; {name} is a {type_name(array)}. To use those, build the matrix or the Assembler with "
                f"backend={library_of(array)!r}."
            )
        return True

    def _placed(self, array: Array) -> Array:
        if not are_apart(self.context.device_of(array), self.device):
            return array
        if not self._moves:
            raise DeviceError(f"{self.op}: the pattern is on {self.device} but an array is on {array.device}.")
        return self.context.moved(array, self.device)

    def array(self, name: str, array: Any) -> Array:
        """Return any numeric input as the backend's array, with its dtype unchanged."""
        if self._is_own(name, array):
            return self._placed(array)
        host = host_array(self.op, name, array)
        if host.dtype.kind not in "biufc":
            got = type_name(array) if host.ndim == 0 else f"dtype {host.dtype}"
            raise DTypeError(f"{self.op}: {name} must be an array of numbers of at most 64 bits; got {got}.")
        if self.dtype is None and not is_array(array) and host.dtype.kind in "fc" and (abs(host) >= 2**53).any():
            # NumPy has already rounded any integers that shared a list with floats or did not fit int64.
            for number in np.asarray(array, object).flat:
                if isinstance(number, int) and float(number) != number:
                    raise rounding_error(self.op, number, host.dtype)
        return self._from_host(name, host)

    def indices(self, name: str, array: Any) -> Array:
        """Return a 1-D index input as int32 or int64. Its range is not yet checked."""
        if self._is_own(name, array):
            self.require_elements(name, array, 4)
            return self._placed(signed_indices(self.op, name, self.xp, array))
        host = host_array(self.op, name, array)
        self.require_elements(name, host, 4)
        return self._from_host(name, signed_indices(self.op, name, np, host))

    def _from_host(self, name: str, host: NDArray[Any]) -> Array:
        """Refuse integers that a library without 64-bit ones would wrap."""
        if host.dtype.kind in "iu" and host.itemsize == 8 and host.size and self.index.largest < INT64_MAX:
            self.index.require_countable(f"{self.op}: {name}", max(int(host.max()), -int(host.min())))
        return self.context.backend.from_host(host, self.device)

    def require_elements(self, name: str, array: Array, bytes_each: int) -> None:
        """Refuse an input whose work cannot fit. A broadcast array takes no memory until it is read."""
        if (count := math.prod(array.shape)) > SMALL_RESULT:
            self.context.require_memory(self.op, f"{name}, of {count} elements,", bytes_each * count, self.device)
            self.index.require_countable(f"{self.op}: {name}", count)

    def numbers(self, name: str, given: Any) -> Array:
        """Return an input of any shape in a value dtype, shared with the caller where possible."""
        op, xp = self.op, self.xp
        array = self.array(name, given)
        if self.dtype is not None:
            return cast_values(op, xp, array, self.dtype)
        self._all_boolean = array.dtype == self.context.boolean and self._all_boolean is not False
        if self.asks_for_mask:
            array = masks.as_booleans(self.context, array)
        if is_array(given) and self.context.supports(array):
            return array
        if xp.isdtype(array.dtype, ("integral", "bool")):
            array = self.context.default_floats(op, array)
        elif not is_array(given):
            # Python numbers have no precision of their own.
            zero = 0j if xp.isdtype(array.dtype, "complex floating") else 0.0
            array = cast_values(op, xp, array, xp.asarray(zero).dtype)
        self.context.resolve_dtype(op, array.dtype)
        return array

    def numbers_like(self, name: str, given: Any, like: Array) -> Array:
        """Return a list of Python numbers, which have no precision of their own, in that of `like`."""
        array = self.array(name, given)
        empty = self.xp.zeros(0, dtype=like.dtype, device=self.context.device_of(like))
        dtype = self.context.promote(self.op, empty, complex_=self.context.is_complex(array))[0].dtype
        return self.xp.astype(array, dtype)

    def values(self, given: Any, nnz: int) -> Array:
        """Return one value for each of `nnz` entries, after any leading axes. None means ones."""
        if given is None:
            dtype = default_float(self.xp) if self.dtype is None else self.dtype
            return self.xp.ones(nnz, dtype=dtype, device=self.device)
        values = self.numbers("values", given)
        if values.ndim == 0 or values.shape[-1] != nnz:
            raise FormatError(
                f"{self.op}: there are {nnz} indices, so values needs {nnz} entries; got shape {tuple(values.shape)}."
            )
        return values

    def require_rows(self, rows: int, bytes_each: int = 12) -> None:
        """Raise `SizeError` unless a build of this many rows fits. Its offsets may be held in both widths at once."""
        needed = bytes_each * (rows + 1)
        self.context.require_memory(self.op, f"building the indptr of {rows} rows", needed, self.device)

    def finish(self, parts: Parts) -> Parts:
        """Apply `operation`, and make booleans of a mask's ones."""
        pattern, values = parts if self.operation == "none" else masks.logically(transpose, *parts)
        if self.asks_for_mask or self._all_boolean:
            return pattern, masks.as_booleans(self.context, values)
        return pattern, conjugate(self.context, values) if self.operation == "conjugate_transpose" else values
