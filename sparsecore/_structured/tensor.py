"""`StructuredTensor`."""

from __future__ import annotations

import copy
import math
import operator
from collections.abc import Sequence
from typing import Any, Generic, NoReturn, Self, TypeVar, cast

import numpy as np

from .._contract.aliases import Array, Device, DType
from .._contract.errors import DTypeError, FormatError, ShapeError, UnsupportedError
from .._contract.memory_space import MemorySpace
from .._contract.protocol import SparseOps
from .._csr.converting.inputs import Inputs
from .._csr.converting.transfer import check_state, describe_backend
from .._csr.selecting.comparison import is_matrix_like
from .._csr.tensor import B, B_co, CsrTensor, assemble
from .._dispatch.current_device import on_own_device
from .._primitives.casts import conjugate
from .._validate.arrays import require_one_backend, require_one_device, resolve_device, type_name
from .._validate.operands import check_product
from .._validate.values import as_scalar
from . import expansion
from .equality import same_elements
from .layout import Layout, check_payload, checked_layout, dense_layout, permuted
from .storage import Storage

A = TypeVar("A")
P = TypeVar("P")

# Raise it when the pickled state changes, and keep reading every earlier version.
_VERSION = 1


def build(layout: Layout, storage: Storage, preferred: Device = None) -> StructuredTensor[Any]:
    tensor: StructuredTensor[Any] = object.__new__(StructuredTensor)
    tensor._layout, tensor._storage, tensor._preferred = layout, storage, preferred
    return tensor


def _unscalar(given: Any) -> Any:
    """Arithmetic on a NumPy array of rank 0 gives a scalar."""
    return np.asarray(given) if isinstance(given, np.generic) else given


def _stored(op: str, name: str, given: Any, backend: Any, device: Device, dtype: DType) -> Storage:
    inputs = Inputs(op, backend, device, dtype, "none", given)
    if inputs.asks_for_mask:
        raise DTypeError(f"{op}: only a CsrTensor can hold booleans; {inputs.context.supported_dtypes()}.")
    return Storage(inputs.context, inputs.numbers(name, _unscalar(given)))


# These have no payload yet, or must not wait for one that is on its way.
_ON_ANY_DEVICE = {"__init__", "__setstate__", "__copy__", "__repr__", "is_ready", "wait", "to_memory_space_async"}
_ON_ANY_DEVICE |= {"logical_dims", "axis_classes", "is_dense", "is_diag", "num_elements", "backend", "memory_space"}
# For these, the default device is the one that the user has made current.
_ON_ANY_DEVICE |= {"preferred_compute_device", "set_preferred_compute_device", "__getstate__"}


@on_own_device(lambda t: t._storage.home, lambda t: t._storage.array(), but=_ON_ANY_DEVICE)
class StructuredTensor(Generic[B_co]):
    """A tensor whose axes fall into classes. An element is zero unless the indices within each class agree.

    Parameters
    ----------
    logical_dims
        The size of each axis.
    axis_classes
        An integer for each axis. They are renumbered by first appearance, so `(7, 3, 7)` is `(0, 1, 0)`.
    payload
        A dense array with one axis for each class, in that order. It is shared where possible.
    backend, device, dtype
        As for the constructors of `CsrTensor`.

    Examples
    --------
    >>> sc.StructuredTensor((2, 2), (0, 0), [1.0, 2.0]).to_dense()
    array([[1., 0.],
           [0., 2.]])
    """

    _layout: Layout
    _storage: Storage
    _preferred: Device

    __array_ufunc__ = None

    def __init__(
        self,
        logical_dims: Sequence[int],
        axis_classes: Sequence[int],
        payload: Any,
        *,
        backend: B_co | str | None = None,
        device: Device = None,
        dtype: DType = None,
    ) -> None:
        op = "StructuredTensor"
        self._layout, self._preferred = checked_layout(op, logical_dims, axis_classes), None
        self._storage = _stored(op, "payload", payload, backend, device, dtype)
        check_payload(op, self._layout, self._storage.array().shape)

    @staticmethod
    def from_dense(
        x: Any, *, backend: B | str | None = None, device: Device = None, dtype: DType = None
    ) -> StructuredTensor[B]:
        """Wrap an array, with every axis in a class of its own.

        Examples
        --------
        >>> sc.StructuredTensor.from_dense(np.eye(2)).axis_classes
        (0, 1)
        """
        storage = _stored("from_dense", "x", x, backend, device, dtype)
        return build(dense_layout(storage.array().shape), storage)

    @staticmethod
    def from_diagonal(
        v: Any, rank: int = 2, *, backend: B | str | None = None, device: Device = None, dtype: DType = None
    ) -> StructuredTensor[B]:
        """Return the tensor with `v[i]` at `(i, ..., i)`. With ones, it is a copy tensor.

        Examples
        --------
        >>> sc.StructuredTensor.from_diagonal([1.0, 1.0], rank=3).logical_dims
        (2, 2, 2)
        """
        if not hasattr(rank, "__index__") or operator.index(rank) < 1:
            raise ShapeError(f"from_diagonal: rank must be an integer of at least 1; got {rank!r}.")
        storage = _stored("from_diagonal", "v", v, backend, device, dtype)
        if len(shape := tuple(storage.array().shape)) != 1:
            raise ShapeError(f"from_diagonal: v must be a vector; got shape {shape}.")
        return build(Layout(shape * operator.index(rank), (0,) * operator.index(rank)), storage)

    # Reading

    @property
    def logical_dims(self) -> tuple[int, ...]:
        """The shape of the dense tensor that it stands for."""
        return self._layout.dims

    @property
    def axis_classes(self) -> tuple[int, ...]:
        """For each logical axis, the axis of the payload that holds it."""
        return self._layout.classes

    @property
    def payload(self: StructuredTensor[SparseOps[A, P]]) -> A:
        """The stored array. If a copy to the host is under way, this waits for it."""
        payload: A = self._payload
        return payload

    @property
    def backend(self) -> B_co:
        """The backend that it was built on."""
        return cast("B_co", self._storage.home.backend)

    @property
    def is_dense(self) -> bool:
        """Whether every axis is in a class of its own."""
        return len(self._layout.payload_shape) == len(self._layout.dims)

    @property
    def is_diag(self) -> bool:
        """Whether there is exactly one class."""
        return len(self._layout.payload_shape) == 1

    @property
    def num_elements(self) -> int:
        """The number of logical elements, zeros included."""
        return math.prod(self._layout.dims)

    def into_payload(self: StructuredTensor[SparseOps[A, P]]) -> A:
        """Return the payload, without copying it.

        Examples
        --------
        >>> sc.StructuredTensor.from_diagonal([1.0, 2.0]).into_payload()
        array([1., 2.])
        """
        return self.payload

    def to_dense(self: StructuredTensor[SparseOps[A, P]]) -> A:
        """Return a new array of shape `logical_dims`, or raise `SizeError` if it would not fit.

        Examples
        --------
        >>> sc.StructuredTensor.from_diagonal([1.0, 2.0], rank=3).to_dense()[1]
        array([[0., 0.],
               [0., 2.]])
        """
        dense: A = expansion.to_dense(self._storage.context(), self._layout, self._payload)
        return dense

    def to_csr(self) -> CsrTensor[B_co]:
        """Return a tensor of rank 2 as a sparse matrix. Every element of the payload is stored, zeros too.

        Examples
        --------
        >>> sc.StructuredTensor.from_diagonal([1.0, 0.0]).to_csr().nnz
        2
        """
        return assemble(expansion.to_csr(self._storage.context(), self._layout, self._payload))

    # New tensors

    def with_payload_like(self: StructuredTensor[SparseOps[A, P]], p: A) -> StructuredTensor[B_co]:
        """Return this layout over another payload, of the same shape and on the same device.

        Examples
        --------
        >>> t = sc.StructuredTensor.from_diagonal([1.0, 2.0])
        >>> t.with_payload_like(3 * t.payload).payload
        array([3., 6.])
        """
        inputs = Inputs("with_payload_like", self._storage.context().backend, self._storage.device(), None, "none")
        payload = inputs.for_operands().numbers("p", _unscalar(p))
        check_payload(inputs.op, self._layout, payload.shape)
        return self._over(payload)

    def permute_logical(self, perm: Sequence[int]) -> StructuredTensor[B_co]:
        """Return the tensor whose axis `i` is this one's axis `perm[i]`. The payload is a view.

        Examples
        --------
        >>> t = sc.StructuredTensor((2, 3, 2), (0, 1, 0), np.ones((2, 3))).permute_logical((1, 0, 2))
        >>> t.axis_classes, t.payload.shape
        ((0, 1, 1), (3, 2))
        """
        layout, axes = permuted(self._layout, perm)
        return self._over(self._storage.context().xp.permute_dims(self._payload, axes), layout)

    def conj(self) -> StructuredTensor[B_co]:
        """Return the complex conjugate.

        Examples
        --------
        >>> sc.StructuredTensor.from_diagonal([1j]).conj().payload
        array([0.-1.j])
        """
        return self._over(conjugate(self._storage.context(), self._payload))

    # Tangents

    def zero_tangent(self) -> StructuredTensor[B_co]:
        """Return this layout over zeros.

        Examples
        --------
        >>> sc.StructuredTensor.from_diagonal([1.0, 2.0]).zero_tangent().payload
        array([0., 0.])
        """
        return self._over(self._storage.context().xp.zeros_like(self._payload))

    def seed_cotangent(self) -> StructuredTensor[B_co]:
        """Return this layout over ones: the gradient of the sum of all elements.

        Examples
        --------
        >>> sc.StructuredTensor.from_diagonal([1.0, 2.0]).seed_cotangent().payload
        array([1., 1.])
        """
        return self._over(self._storage.context().xp.ones_like(self._payload))

    def accumulate_tangent(
        self: StructuredTensor[SparseOps[A, P]], other: StructuredTensor[SparseOps[A, P]]
    ) -> StructuredTensor[B_co]:
        """Return the sum with a tensor of the same layout. Neither changes.

        Examples
        --------
        >>> t = sc.StructuredTensor.from_diagonal([1.0, 2.0])
        >>> t.accumulate_tangent(t.seed_cotangent()).payload
        array([2., 3.])
        """
        op, context = "accumulate_tangent", self._storage.context()
        if not isinstance(other, StructuredTensor):
            raise DTypeError(f"{op}: other must be a StructuredTensor; got {type_name(other)}. See with_payload_like.")
        if other._layout != self._layout:
            raise ShapeError(f"{op}: the layouts differ. This has {self._layout}; the other has {other._layout}.")
        self._check_beside(op, other.backend, other._storage.device())
        return self._over(context.xp.add(*context.promote(op, self._payload, other._payload)))

    # Placement

    @property
    def memory_space(self) -> MemorySpace:
        """Where the payload is, or is being copied to."""
        return self._storage.space()

    @property
    def preferred_compute_device(self) -> Device:
        """Where `einsum` runs; None for wherever the payloads are. Tensors made from this one inherit it."""
        return self._preferred

    def set_preferred_compute_device(self, device: Device) -> Self:
        """Choose where `einsum` runs, or with None leave that open. This moves nothing, and returns this tensor.

        Examples
        --------
        >>> sc.StructuredTensor.from_diagonal([1.0]).set_preferred_compute_device("cpu").preferred_compute_device
        'cpu'
        """
        op = "set_preferred_compute_device"
        self._preferred = None if device is None else resolve_device(op, self.backend, device)
        return self

    def to_memory_space_async(self, space: MemorySpace) -> StructuredTensor[B_co]:
        """Start a copy, and return its tensor. Using that early is safe: it waits as far as it must.

        Do not write to a pinned payload until the copy is ready. A payload that is already there is shared.

        Raises
        ------
        DeviceError
            If the backend, or this machine, has no such memory.

        Examples
        --------
        >>> sc.StructuredTensor.from_diagonal([1.0]).to_memory_space_async(sc.MemorySpace.main()).is_ready()
        True
        """
        return build(self._layout, self._storage.moving_to(space), self._preferred)

    def is_ready(self) -> bool:
        """Tell, without waiting, whether the copy that made this tensor has finished."""
        return self._storage.is_ready()

    def wait(self) -> None:
        """Wait for the copy that made this tensor."""
        self._storage.wait()

    # Python's protocols

    def __matmul__(self: StructuredTensor[SparseOps[A, P]], other: CsrTensor[SparseOps[A, P]]) -> CsrTensor[B_co]:
        """Scale the rows of a sparse matrix by a diagonal one."""
        return self._scale("D @ A", other, rows=True)

    def __rmatmul__(self, other: Any) -> CsrTensor[B_co]:
        """Scale the columns of a sparse matrix by a diagonal one."""
        return self._scale("A @ D", other, rows=False)

    def __eq__(self, other: object) -> bool:
        """Tell whether the two have the same elements, on one backend and device. Their layouts may differ."""
        if not isinstance(other, StructuredTensor):
            if is_matrix_like(other) or as_scalar(other) is not None:
                raise DTypeError(f"A StructuredTensor cannot be compared with {type_name(other)}. Use t.to_dense().")
            return NotImplemented
        if other is self:
            return True
        mine, theirs = ((tensor.backend, tensor.logical_dims, tensor._storage.device()) for tensor in (self, other))
        context = self._storage.context()
        return mine == theirs and same_elements(context, self._layout, self._payload, other._layout, other._payload)

    __hash__ = object.__hash__

    def __array__(self, *args: object, **kwargs: object) -> NoReturn:
        raise DTypeError("A StructuredTensor never becomes dense implicitly. Use t.to_dense(), or t.payload.")

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        if function in (np.array_equal, np.array_equiv):
            # These would swallow the error, and answer False.
            self.__array__()
        return np.empty(0).__array_function__(function, (), args, options)

    def __getstate__(self) -> dict[str, Any]:
        context, payload = self._storage.context(), self._payload
        about = {"version": _VERSION, "logical_dims": self.logical_dims, "axis_classes": self.axis_classes}
        about |= {"dtype": self._storage.home.names[payload.dtype], "preferred_compute_device": self._preferred}
        if context is not self._storage.home:
            return {**about, **describe_backend(self.backend, None), "payload": payload, "on_host": True}
        # A differentiable array pickles itself, and so stays a parameter and follows a loader's device map.
        if context.differentiates:
            return {**about, **describe_backend(self.backend, None), "payload": payload}
        return {**about, **describe_backend(self.backend, payload.device), "payload": context.backend.to_host(payload)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        op = "unpickling a StructuredTensor"
        check_state(op, state, _VERSION, ("payload",), ("logical_dims", "axis_classes", "preferred_compute_device"))
        layout, payload = checked_layout(op, state["logical_dims"], state["axis_classes"]), state["payload"]
        storage = _stored(op, "payload", payload, state["backend"], state["device"], state["dtype"])
        check_payload(op, layout, storage.array().shape)
        preferred = state["preferred_compute_device"]
        # A device that this machine lacks is no damage, so only something of another type is tried.
        if preferred is not None and not isinstance(preferred, type(storage.array().device)):
            preferred = resolve_device(op, storage.home.backend, preferred)
        on_host = state.get("on_host", False)
        if on_host is True and isinstance(payload, np.ndarray) and payload.dtype.name == state["dtype"]:
            storage = Storage(storage.home, payload)
        elif on_host is not False:
            raise FormatError(
                f"{op}: the pickle is damaged: on_host must be True, beside a NumPy payload of its dtype."
            )
        self._layout, self._storage, self._preferred = layout, storage, preferred

    def __copy__(self) -> StructuredTensor[B_co]:
        return build(self._layout, self._storage, self._preferred)

    def __deepcopy__(self, memo: dict[int, Any]) -> StructuredTensor[B_co]:
        return self._over(copy.deepcopy(self._payload, memo))

    def __repr__(self) -> str:
        return f"<StructuredTensor with {self._layout}, {self.backend.name} in {self.memory_space}>"

    @property
    def _payload(self) -> Array:
        payload = self._storage.array()
        # The caller shares the payload, and NumPy lets it be reshaped in place.
        check_payload("StructuredTensor", self._layout, payload.shape)
        return payload

    def _over(self, payload: Array, layout: Layout | None = None) -> StructuredTensor[Any]:
        storage = Storage(self._storage.home, _unscalar(payload))
        return build(self._layout if layout is None else layout, storage, self._preferred)

    def _check_beside(self, op: str, backend: SparseOps[Any, Any], device: Device) -> None:
        require_one_backend(op, self.backend, backend)
        require_one_device(op, self._storage.device(), device)

    def _scale(self, op: str, matrix: CsrTensor[Any], rows: bool) -> CsrTensor[Any]:
        if not isinstance(matrix, CsrTensor):
            raise DTypeError(
                f"{op}: A must be a CsrTensor; got {type_name(matrix)}. For other products, use sc.einsum."
            )
        if self.axis_classes != (0, 0):
            raise UnsupportedError(f"{op}: D must be a diagonal matrix; it has {self._layout}. Use D.to_csr().")
        own, other = (self.logical_dims[0], self.logical_dims[1]), matrix._pattern.shape
        check_product(op, *((own, other) if rows else (other, own)))
        self._check_beside(op, matrix.backend, matrix.device)
        return matrix.mul(self._payload[:, None] if rows else self._payload)
