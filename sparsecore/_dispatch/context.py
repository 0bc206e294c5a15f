"""The frontend's view of one backend: its array type, dtypes and optional methods."""

from __future__ import annotations

import collections
import copy
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from .._contract.aliases import Array, Device, DType, Namespace
from .._contract.dtypes import ITEM_SIZES, dtype_table, promote_names
from .._contract.errors import BackendError, DeviceError, DTypeError, SparseError
from .._validate.sizes import host_memory, require_memory
from .registry import BUILT_IN, AnyBackend, backend_names, get_backend, require_backend, try_backend

if TYPE_CHECKING:
    from .._primitives.products import Primitive

T = TypeVar("T")


def type_name(value: object) -> str:
    kind = type(value)
    library = kind.__module__.partition(".")[0]
    return kind.__name__ if library == "builtins" else f"{library}.{kind.__name__}"


def is_array(value: object) -> bool:
    """Tell a dense array of any library from lists, scalars and sparse matrices."""
    return hasattr(value, "__dlpack__") or (hasattr(value, "__array_namespace__") and not isinstance(value, np.generic))


def resolve_device(op: str, backend: Any, device: Device) -> Device:
    """Return `device` as the backend's arrays report it."""
    try:
        return backend.from_host(np.zeros(0, np.float32), device).device
    except SparseError:
        raise
    # Array libraries refuse a device with errors of every kind.
    except Exception as error:
        reason = f"{type(error).__name__}: {error}".partition("\n")[0]
        raise DeviceError(f"{op}: backend {backend.name!r} cannot use device {device!r} ({reason}).") from error


def require_one_backend(op: str, first: AnyBackend, second: AnyBackend, fix: str = "") -> None:
    if first is not second and first != second:
        names = f"{first.name!r} and {second.name!r}"
        raise BackendError(f"{op}: the operands are on different backends, {names}. {fix}".rstrip())


def require_one_device(op: str, first: Device, second: Device, fix: str = "") -> None:
    if first != second:
        raise DeviceError(f"{op}: the operands are on different devices, {first} and {second}. {fix}".rstrip())


def _is_writable(xp: Namespace) -> bool:
    try:
        xp.zeros(1)[...] = xp.ones(1)
    except (TypeError, ValueError, NotImplementedError):
        return False
    return True


class Context:
    """What the frontend needs to know about a backend, worked out once."""

    def __init__(self, backend: AnyBackend) -> None:
        self.backend = backend
        self.xp = backend.xp
        self.array_type: type[Any] = type(backend.from_host(np.zeros(0, np.float32), None))
        self.names = dtype_table(self.xp)
        self.dtypes = {name: dtype for dtype, name in self.names.items() if name in backend.dtypes}
        self.writable = _is_writable(self.xp)
        self._differentiate = self.optional("differentiate")
        self._beside = self.optional("beside")
        self._eagerly = self.optional("eagerly") or self._beside
        self.synchronize = self.optional("synchronize") or (lambda device: None)
        self.plain_matmul, self.plain_add = self._shortcut("csr_plain_matmul"), self._shortcut("csr_plain_add")
        self.autocast = self.optional("autocast")
        self.make_token = self.optional("make_token")
        self.token = None if self.make_token is None else self.make_token(copy.copy(self))

    def optional(self, method: str) -> Callable[..., Any] | None:
        """Return a method of `sparsecore.extensions`, if the backend has it."""
        return getattr(self.backend, method, None)

    def _shortcut(self, method: str) -> Callable[..., Any] | None:
        """A shortcut would bypass autodiff, or the kernels of a wrapper that only forwards it."""
        found = self.optional(method)
        return found if self._differentiate is None and getattr(found, "__self__", None) is self.backend else None

    def call(self, primitive: Primitive, *args: Any) -> Array:
        if self._differentiate is None:
            return self.beside(primitive.run, self, *args)
        return self._differentiate(self, primitive, *args)

    def eagerly(self, work: Callable[..., T], *args: Any) -> T:
        """Run work on patterns, whose results are kept and must not belong to a transform or a trace."""
        result: T = work(*args) if self._eagerly is None else self._eagerly(work, *args)
        return result

    def beside(self, work: Callable[..., T], *args: Any) -> T:
        """Run work that uses operators on the device of its arguments."""
        result: T = work(*args) if self._beside is None else self._beside(work, *args)
        return result

    def copy(self, array: Array) -> Array:
        return self.xp.astype(array, array.dtype, copy=True)

    def require_memory(self, op: str, what: str, needed: int, device: Device) -> None:
        total = self.optional("total_memory")
        require_memory(op, what, needed, host_memory() if total is None else total(device))

    def item_size(self, array: Array) -> int:
        return ITEM_SIZES.get(self.names.get(array.dtype, ""), 8)

    def resolve_dtype(self, op: str, dtype: object) -> DType:
        """Return a supported dtype given as the backend's own, as NumPy's, or by name."""
        name = dtype if isinstance(dtype, str) else None
        if isinstance(dtype, np.dtype) or (isinstance(dtype, type) and issubclass(dtype, np.generic | float | complex)):
            name = np.dtype(dtype).name
        elif name is None:
            name = next((name for own, name in self.names.items() if type(own) is type(dtype) and own == dtype), None)
        if name not in self.dtypes:
            raise DTypeError(f"{op}: {self._supported()}; got {dtype!r}. Name one of those as dtype=.")
        return self.dtypes[name]

    def _supported(self) -> str:
        return f"backend {self.backend.name!r} computes in {', '.join(self.dtypes)}"

    def operand(self, op: str, name: str, array: Array, device: Device) -> Array:
        """Return `array` if it is this backend's and on `device`. Operands are never converted."""
        if type(array) is not self.array_type:
            array = self._own_subclass(op, name, array)
        if array.device != device:
            raise DeviceError(
                f"{op}: A is on {device} but {name} is on {array.device}. Move one, with A.to_device(...)."
            )
        return array

    def _own_subclass(self, op: str, name: str, array: Array) -> Array:
        if hasattr(array, "sampled_matmul"):
            raise DTypeError(f"{op}: {name} must be dense; got a CsrTensor. For sparse operands, see A @ B and A * B.")
        if not isinstance(array, self.array_type):
            error = BackendError if is_array(array) else DTypeError
            raise error(
                f"{op}: A is on backend {self.backend.name!r}, so {name} must be one of its dense arrays "
                f"({self.array_type.__name__}); got {type_name(array)}. Convert one of them first."
            )
        if isinstance(array, np.ma.MaskedArray):
            raise DTypeError(f"{op}: {name} is a masked array, whose mask would be lost. Call its filled(0).")
        # np.matrix changes the meaning of `*` and of indexing.
        return np.asarray(array) if isinstance(array, np.ndarray) else array

    def promote(self, op: str, *arrays: Array, default: DType = None, complex_: bool = False) -> list[Array]:
        """Cast the arrays to one supported dtype. Integers follow the rest, or else take `default`."""
        xp, name = self.xp, None
        for array in arrays:
            own = self.names.get(array.dtype)
            if own is not None:
                name = own if name is None else promote_names(name, own)
            elif not xp.isdtype(array.dtype, ("integral", "bool")):
                raise DTypeError(f"{op}: {self._supported()}; got an operand of dtype {array.dtype}. Cast it.")
        if name is None:
            name = self.names[default]
        if complex_:
            name = promote_names(name, "complex64")
        if name not in self.dtypes:
            raise DTypeError(f"{op}: {self._supported()}; these operands give {name}.")
        dtype = self.dtypes[name]
        return [array if array.dtype == dtype else xp.astype(array, dtype) for array in arrays]


# By identity, as a backend need not be hashable. A context keeps its backend alive, so ids stay unique.
_contexts: weakref.WeakValueDictionary[int, Context] = weakref.WeakValueDictionary()
# The latest few outlive their tensors, so that a loop of short-lived tensors does not rebuild them.
_recent: collections.deque[Context] = collections.deque(maxlen=16)


def context_of(backend: AnyBackend | str) -> Context:
    if isinstance(backend, str):
        backend = get_backend(backend)
    context = _contexts.get(id(backend))
    if context is None:
        context = _contexts[id(backend)] = Context(require_backend(backend))
        _recent.append(context)
    return context


def context_for(op: str, backend: AnyBackend | str | None, *arrays: object) -> Context:
    """Return the context of `backend` or, if that is None, of the library that the arrays come from."""
    if backend is not None:
        return context_of(backend)
    array = next((array for array in arrays if is_array(array) and not isinstance(array, np.ndarray)), None)
    if array is None:
        return context_of("numpy")
    for kind in type(array).__mro__:
        if (library := kind.__module__.partition(".")[0]) in BUILT_IN:
            return context_of(library)
    for name in backend_names():
        plugin = None if name in BUILT_IN else try_backend(name)
        if plugin is not None and isinstance(array, (context := context_of(plugin)).array_type):
            return context
    raise BackendError(f"{op}: no registered backend takes a {type_name(array)}. Pass one as backend=.")
