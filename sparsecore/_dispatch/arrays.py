"""`BackendArrays`: one backend's arrays and dtypes, and the rules for using them as operands."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any, TypeGuard

import numpy as np
from numpy.typing import DTypeLike

from .._contract.aliases import Array, Device, DType, Namespace
from .._contract.dtypes import DTYPES, dtype_names, promote_names
from .._contract.errors import BackendError, DeviceError, DTypeError
from .._contract.protocol import AnyBackend
from .._validate.arrays import are_apart, from_pandas, is_array, resolve_device, type_name
from .._validate.sizes import require_memory
from .._validate.values import unordered_error
from .capabilities import Capabilities

# NumPy's module has a `__getattr__`, which slows every look-up in it.
_NDARRAY = np.ndarray


def _is_writable(xp: Namespace) -> bool:
    try:
        xp.zeros(1)[...] = xp.ones(1)
    except (TypeError, ValueError, NotImplementedError):
        return False
    return True


def _is_for_numpy(dtype: Any) -> TypeGuard[DTypeLike]:
    """Tell whether NumPy reads this as a dtype. It takes any class with such an attribute `dtype`."""
    if not isinstance(dtype, type):
        return isinstance(dtype, np.dtype)
    return issubclass(dtype, np.generic | float | complex) or isinstance(getattr(dtype, "dtype", None), np.dtype)


class BackendArrays:
    """`names` maps every floating dtype of the library to its name, and `dtypes` the names back.

    Which of them are supported is read from the backend each time, as a library's mode may change that.
    `traces` is set while a compiler follows the operations, when no kernel of the backend may run.
    """

    def __init__(self, backend: AnyBackend) -> None:
        self.backend = backend
        self.traces = False
        self.xp = backend.xp
        self.capabilities = Capabilities(backend)
        self.array_type = self.capabilities.interop.array_type
        self.names = dtype_names(self.xp)
        self.dtypes = {name: dtype for dtype, name in self.names.items()}
        self.boolean = self.xp.empty(0, dtype=self.xp.bool).dtype
        self.takes_numpy = self.capabilities.interop.takes_numpy
        self.is_writable = _is_writable(self.xp)
        # It returns None for an array, such as a tracer, that goes wherever it is needed.
        self.device_of = self.capabilities.devices.array_device

    def _usual_form_of(self, *operands: Any) -> Hashable | None:
        form: tuple[Any, ...] = ()
        for array in operands:
            if type(array) is _NDARRAY:
                form += array.dtype, array.shape, array.strides, array.flags.aligned
            elif isinstance(array, (self.array_type, np.ndarray)):
                # Some libraries' devices cannot be hashed.
                form += type(array), array.dtype, array.shape, str(self.device_of(array))
            else:
                return None
        return form

    def is_own(self, array: object) -> bool:
        return isinstance(array, self.array_type) or (self.takes_numpy and isinstance(array, np.ndarray))

    def adopted(self, array: Array, device: Device | None) -> Array:
        """Return a NumPy array that stands for one of the backend's as that, and any other array as it is."""
        return self.backend.from_host(array, device) if self.takes_numpy and isinstance(array, np.ndarray) else array

    def can_write_like(self, array: Array) -> bool:
        return self.is_writable or isinstance(array, np.ndarray)

    def copy(self, array: Array) -> Array:
        return self.xp.astype(array, array.dtype, copy=True)

    def require_memory(self, op: str, what: str, needed: int, device: Device, fix: str = "") -> None:
        require_memory(op, what, needed, self.capabilities.devices.total_memory(device), fix)

    def is_host(self, device: Device) -> bool:
        """Tell whether a device's arrays lie in host memory. Without `memory_space`, the default device's do."""
        if "cpu" in str(device).lower():
            return True
        return not self.capabilities.offers("memory_space") and device == resolve_device("", self.backend, None)

    def item_size(self, array: Array) -> int:
        name = self.names.get(array.dtype)
        return 8 if name is None else DTYPES[name].item_size

    def supports(self, array: Array) -> bool:
        """Tell whether the backend computes in the array's dtype."""
        return self.names.get(array.dtype) in self.backend.dtypes

    def is_complex(self, array: Array) -> bool:
        return self.names.get(array.dtype, "").startswith("complex")

    def require_real(self, op: str, values: Array) -> None:
        if self.is_complex(values):
            raise unordered_error(op, values.dtype)

    def means_boolean(self, dtype: object) -> bool:
        """Tell whether a `dtype` argument asks for a mask."""
        if dtype is bool or isinstance(dtype, str):
            return dtype in (bool, "bool")
        if _is_for_numpy(dtype):
            return np.dtype(dtype).kind == "b"
        return type(dtype) is type(self.boolean) and dtype == self.boolean

    def dtype_name(self, values: Array) -> str:
        """Name the dtype of a tensor's values, which may be a mask's."""
        return "bool" if values.dtype == self.boolean else self.names.get(values.dtype, str(values.dtype))

    def resolve_dtype(self, op: str, dtype: object) -> DType:
        """Return a supported dtype given as the backend's own, as NumPy's, or by name."""
        name = dtype if isinstance(dtype, str) else None
        if _is_for_numpy(dtype):
            name = np.dtype(dtype).name
        elif name is None:
            name = next((name for own, name in self.names.items() if type(own) is type(dtype) and own == dtype), None)
        if name not in self.dtypes or name not in self.backend.dtypes:
            raise DTypeError(f"{op}: {self.supported_dtypes()}; got {dtype!r}. Name one of those as dtype=.")
        return self.dtypes[name]

    def supported_dtypes(self) -> str:
        names = [name for name in self.dtypes if name in self.backend.dtypes]
        mode = "" if "float64" in names else " (for more, turn on its library's 64-bit types)"
        return f"backend {self.backend.name!r} computes in {', '.join(names)}{mode}"

    def operand(self, op: str, name: str, array: Array, device: Device) -> Array:
        """Return `array` if it is this backend's and on `device`. Operands are never converted."""
        if type(array) is not self.array_type:
            array = self.adopted(self._own_subclass(op, name, array), device)
        if are_apart(self.device_of(array), device):
            raise DeviceError(
                f"{op}: A is on {device} but {name} is on {array.device}. Move one, with A.to_device(...)."
            )
        return array

    def _own_subclass(self, op: str, name: str, array: Array) -> Array:
        if hasattr(array, "sampled_matmul"):
            raise DTypeError(f"{op}: {name} must be dense; got a CsrTensor. For sparse operands, see A @ B and A * B.")
        if self.array_type is np.ndarray or self.takes_numpy:
            array = from_pandas(array)
        if not self.is_own(array):
            error = BackendError if is_array(array) else DTypeError
            fix = "Convert it with CsrTensor.from_scipy." if hasattr(array, "tocsr") else "Convert one of them first."
            raise error(
                f"{op}: A is on backend {self.backend.name!r}, so {name} must be one of its dense arrays "
                f"({self.array_type.__name__}); got {type_name(array)}. {fix}"
            )
        if isinstance(array, np.ma.MaskedArray):
            raise DTypeError(f"{op}: {name} is a masked array, whose mask would be lost. Call its filled(0).")
        # np.matrix changes the meaning of `*` and of indexing.
        return np.asarray(array) if isinstance(array, np.ndarray) else array

    def promote(self, op: str, *arrays: Array, default: DType = None, complex_: bool = False) -> list[Array]:
        """Cast the arrays to one supported dtype. Integers follow the rest, or else take `default`."""
        xp, name, deciding = self.xp, None, arrays
        is_weak = self.capabilities.interop.is_weak
        if any([is_weak(array) for array in arrays]):  # noqa: C419  torch.compile cannot trace a generator.
            deciding = tuple(array for array in arrays if not (is_weak(array) and array.dtype in self.names))
            complex_ = complex_ or any(map(self.is_complex, arrays))
            if not any(array.dtype in self.names for array in deciding):
                deciding = arrays
        for array in deciding:
            own = self.names.get(array.dtype)
            if own is not None:
                name = own if name is None else promote_names(name, own)
            elif not xp.isdtype(array.dtype, ("integral", "bool")):
                raise DTypeError(f"{op}: {self.supported_dtypes()}; got an operand of dtype {array.dtype}. Cast it.")
        if name is None:
            name = self.names[default]
        if complex_:
            name = promote_names(name, "complex64")
        if name not in self.backend.dtypes:
            raise DTypeError(f"{op}: {self.supported_dtypes()}; these operands give {name}.")
        dtype = self.dtypes[name]
        return [array if array.dtype == dtype else xp.astype(array, dtype) for array in arrays]
