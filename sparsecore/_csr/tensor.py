"""`CsrTensor`: a table of contents for the operations. The algorithms live in the modules it calls."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Generic, Literal, NoReturn, Protocol, cast, overload

from typing_extensions import TypeVar

from .._contract.aliases import Array, Device, DType, Operation
from .._contract.data import CsrData
from .._contract.errors import DTypeError, UnsupportedError
from .._contract.protocol import CsrAddition, SparseOps
from .._dispatch.current_device import on_own_device
from .._pattern import copies, plan_memory, plans
from .._pattern.pattern import Parts, Pattern
from .._validate.arrays import type_name
from .._validate.values import as_scalar
from . import hints, masks, reordering
from .arithmetic import addition, attention, elementwise, maps, multiply, products
from .axes import Axis
from .converting import export, formats, handles, native, picture, transfer
from .converting.inputs import Inputs
from .reducing import extrema, norms, reductions, totals, variance
from .selecting import comparison, indexing, largest, selection
from .ufuncs import ArrayUfunc, array_function

if TYPE_CHECKING:
    from scipy.sparse import csr_array

B_co = TypeVar("B_co", bound=SparseOps[Any, Any], covariant=True, default=SparseOps[Any, Any])
B = TypeVar("B", bound=SparseOps[Any, Any], default=SparseOps[Any, Any])
A = TypeVar("A")
P = TypeVar("P")  # A handle. `H` is taken by the property.


class _Structured(Protocol[B_co]):
    """A `StructuredTensor`, which is built on this module and so cannot be named here."""

    @property
    def axis_classes(self) -> tuple[int, ...]: ...
    @property
    def backend(self) -> B_co: ...


def assemble(parts: Parts) -> CsrTensor[Any]:
    """Wrap a pattern and values that are known to fit."""
    tensor: CsrTensor[Any] = object.__new__(CsrTensor)
    tensor._pattern, tensor._values = parts
    return tensor


def stored_in(op: str, name: str, tensor: object) -> Parts:
    """Return a tensor's pattern and values, which may be a mask's booleans."""
    if not isinstance(tensor, CsrTensor):
        raise DTypeError(
            f"{op}: {name} must be a CsrTensor; got {type_name(tensor)}. "
            "Convert it with from_dense, from_scipy or from_native."
        )
    return tensor._stored


def parts_of(op: str, name: str, tensor: object) -> Parts:
    """Likewise, but with a mask as a matrix of ones."""
    return masks.as_numbers(*stored_in(op, name, tensor))


# These compute nothing, or have no pattern yet.
# `A @ x` and `A[i, j]` must be quick, and each of their steps selects the device.
_ON_ANY_DEVICE = {"shape", "ndim", "nnz", "dtype", "device", "backend", "handle", "values", "data"}
_ON_ANY_DEVICE |= {"__init__", "__getattr__", "__setstate__", "__matmul__", "__getitem__"}
# For these, the default device is the one that the user has made current.
_ON_ANY_DEVICE |= {"to_device", "to_backend", "__getstate__"}


@hints.with_keyword_hints
@on_own_device(lambda A: A._pattern.context, lambda A: A._pattern, but=_ON_ANY_DEVICE)
class CsrTensor(Generic[B_co]):
    """A sparse matrix: an immutable CSR pattern and a dense array of values, on one backend.

    Build one with a `from_*` class method. They validate their input, copy index arrays, share
    values where they can, and take these keywords:

    backend
        A name or an instance. By default, the backend of the arrays given.
    device, dtype
        By default, those of the arrays given. Integers become the backend's default float, unless
        that would round one. Booleans give a mask.
    operation
        "none", "transpose" or "conjugate_transpose", applied to the matrix described.
    index_base
        0 or 1: where offsets and indices start counting.

    Examples
    --------
    >>> A = sc.CsrTensor.from_csr([0, 2, 3], [0, 2, 1], [1.0, 2.0, 3.0], (2, 3))
    >>> A
    <CsrTensor 2x3, 3 entries, float64, numpy on cpu>
    >>> A @ np.ones(3)
    array([3., 3.])
    """

    _pattern: Pattern
    _values: Array

    __array_ufunc__: Any = ArrayUfunc()
    # Above a DataFrame's, so that pandas leaves `series * A` to us.
    __pandas_priority__ = 5000

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise DTypeError("CsrTensor: build one with from_csr, from_coo, from_dense, from_scipy or another from_*.")

    # Building

    @staticmethod
    def from_data(
        data: CsrData,
        backend: B | str | None = None,
        *,
        device: Device = None,
        dtype: DType = None,
        operation: Operation = "none",
    ) -> CsrTensor[B]:
        """Build from a `CsrData`, keeping its entries as given.

        Examples
        --------
        >>> sc.CsrTensor.from_data(sc.CsrData([1, 2], [2], [7.0], (1, 2), index_base=1)).to_dense()
        array([[0., 7.]])
        """
        inputs = Inputs("from_data", backend, device, dtype, operation)
        return assemble(inputs.finish(formats.from_data(inputs, data)))

    @staticmethod
    def from_csr(
        indptr: Any,
        indices: Any,
        values: Any,
        shape: Sequence[int],
        *,
        backend: B | str | None = None,
        device: Device = None,
        dtype: DType = None,
        operation: Operation = "none",
        index_base: int = 0,
    ) -> CsrTensor[B]:
        """Build from row offsets and column indices, keeping the entries as given. `values=None` means ones.

        Examples
        --------
        >>> sc.CsrTensor.from_csr([0, 1, 1], [1], None, (2, 2)).to_dense()
        array([[0., 1.],
               [0., 0.]])
        """
        inputs = Inputs("from_csr", backend, device, dtype, operation, values, indptr, indices)
        return assemble(inputs.finish(formats.from_csr(inputs, indptr, indices, values, shape, index_base)))

    @staticmethod
    def from_coo(
        rows: Any,
        cols: Any,
        values: Any,
        shape: Sequence[int],
        sum_duplicates: bool = True,
        *,
        backend: B | str | None = None,
        device: Device = None,
        dtype: DType = None,
        operation: Operation = "none",
        index_base: int = 0,
    ) -> CsrTensor[B]:
        """Build from coordinates, sorted and summed.

        With `sum_duplicates=False` the entries are grouped by row and otherwise kept as given.

        Examples
        --------
        >>> sc.CsrTensor.from_coo([0, 0, 0], [1, 0, 1], [1.0, 2.0, 3.0], (1, 2)).values
        array([2., 4.])
        """
        inputs = Inputs("from_coo", backend, device, dtype, operation, values, rows, cols)
        parts = formats.from_coo(inputs, rows, cols, values, shape, index_base, sum_duplicates)
        return assemble(inputs.finish(parts))

    @staticmethod
    def from_csc(
        indptr: Any,
        indices: Any,
        values: Any,
        shape: Sequence[int],
        *,
        backend: B | str | None = None,
        device: Device = None,
        dtype: DType = None,
        operation: Operation = "none",
        index_base: int = 0,
    ) -> CsrTensor[B]:
        """Build from column offsets and row indices. Duplicates are kept.

        Examples
        --------
        >>> sc.CsrTensor.from_csc([0, 0, 1], [0], [5.0], (1, 2)).to_dense()
        array([[0., 5.]])
        """
        inputs = Inputs("from_csc", backend, device, dtype, operation, values, indptr, indices)
        return assemble(inputs.finish(formats.from_csc(inputs, indptr, indices, values, shape, index_base)))

    @staticmethod
    def from_bsr(
        indptr: Any,
        indices: Any,
        blocks: Any,
        shape: Sequence[int],
        block_order: str = "C",
        *,
        backend: B | str | None = None,
        device: Device = None,
        dtype: DType = None,
        operation: Operation = "none",
        index_base: int = 0,
    ) -> CsrTensor[B]:
        """Build from rows of dense blocks, whose zeros are stored. `shape` counts elements.

        `blocks` has shape `(n, R, C)`, or `(n, C, R)` with `block_order="F"`, where each is transposed.

        Examples
        --------
        >>> sc.CsrTensor.from_bsr([0, 1], [1], [[[1.0, 2.0]]], (1, 4)).to_dense()
        array([[0., 0., 1., 2.]])
        """
        inputs = Inputs("from_bsr", backend, device, dtype, operation, blocks, indptr, indices)
        return assemble(
            inputs.finish(formats.from_bsr(inputs, indptr, indices, blocks, shape, block_order, index_base))
        )

    @staticmethod
    def from_ell(
        indices: Any,
        values: Any,
        shape: Sequence[int],
        *,
        backend: B | str | None = None,
        device: Device = None,
        dtype: DType = None,
        operation: Operation = "none",
        index_base: int = 0,
    ) -> CsrTensor[B]:
        """Build from padded rows: `indices` and `values` both have shape `(rows, width)`.

        Padding is -1, or the largest value of an unsigned dtype, whatever `index_base` is.

        Examples
        --------
        >>> sc.CsrTensor.from_ell([[1, -1], [0, 1]], [[5.0, 0.0], [6.0, 7.0]], (2, 2)).values
        array([5., 6., 7.])
        """
        inputs = Inputs("from_ell", backend, device, dtype, operation, values, indices)
        return assemble(inputs.finish(formats.from_ell(inputs, indices, values, shape, index_base)))

    @staticmethod
    def from_dense(
        dense: Any,
        *,
        backend: B | str | None = None,
        device: Device = None,
        dtype: DType = None,
        operation: Operation = "none",
    ) -> CsrTensor[B]:
        """Store the cells that are `!= 0`, NaN included; in a batch, those where any matrix is.

        Examples
        --------
        >>> sc.CsrTensor.from_dense([[0, 5], [6, 0]]).indices.tolist()
        [1, 0]
        """
        inputs = Inputs("from_dense", backend, device, dtype, operation, dense)
        return assemble(inputs.finish(formats.from_dense(inputs, dense)))

    @staticmethod
    def from_scipy(
        m: Any,
        *,
        backend: B | str | None = None,
        device: Device = None,
        dtype: DType = None,
        operation: Operation = "none",
    ) -> CsrTensor[B]:
        """Copy a SciPy sparse array or matrix of any format. Duplicates are summed, stored zeros kept.

        Examples
        --------
        >>> import scipy.sparse
        >>> sc.CsrTensor.from_scipy(scipy.sparse.eye_array(3)).nnz
        3
        """
        inputs = Inputs("from_scipy", backend, device, dtype, operation)
        return assemble(inputs.finish(native.from_scipy(inputs, m)))

    @staticmethod
    def from_native(
        m: Any,
        *,
        backend: B | str | None = None,
        device: Device = None,
        dtype: DType = None,
        operation: Operation = "none",
    ) -> CsrTensor[B]:
        """Copy a matrix of a backend's own sparse type. Duplicates are summed, stored zeros kept.

        Examples
        --------
        >>> sc.CsrTensor.from_native(sc.eye(3).to_native()).nnz
        3
        """
        inputs = Inputs("from_native", backend, device, dtype, operation, native.an_array_of(m))
        return assemble(inputs.finish(native.from_native(inputs, m)))

    @staticmethod
    def from_handle(handle: Any, backend: B | str) -> CsrTensor[B]:
        """Wrap a handle made by `csr_from_data`, with the values that it holds.

        Examples
        --------
        >>> ops = sc.get_backend("numpy")
        >>> handle = ops.csr_from_data(sc.CsrData([0, 1], [0], [2.0], (1, 1)), None)
        >>> sc.CsrTensor.from_handle(handle, ops).values
        array([2.])
        """
        return assemble(handles.from_handle(handle, backend))

    @staticmethod
    def from_parts(handle: Any, values: Any, backend: B | str | None = None) -> CsrTensor[B]:
        """Join a handle and values: the inverse of `into_parts`.

        Examples
        --------
        >>> handle, values = sc.CsrTensor.from_dense([[0.0, 2.0]]).into_parts()
        >>> sc.CsrTensor.from_parts(handle, 10 * values, "numpy").to_dense()
        array([[ 0., 20.]])
        """
        return assemble(handles.from_parts(handle, values, backend))

    def with_values(self: CsrTensor[SparseOps[A, P]], values: A) -> CsrTensor[B_co]:
        """Return this pattern, and all its plans, with other values of shape `(..., nnz)`.

        Examples
        --------
        >>> sc.CsrTensor.from_dense([[0.0, 2.0]]).with_values(np.array([5.0])).to_dense()
        array([[0., 5.]])
        """
        return assemble(handles.with_values("with_values", self._pattern, values))

    # Reading

    @property
    def shape(self) -> tuple[int, ...]:
        """`(rows, columns)`, after the leading axes of the values."""
        return (*self._values.shape[:-1], *self._pattern.shape)

    @property
    def ndim(self) -> int:
        """2, plus the number of leading axes."""
        return len(self._values.shape) + 1

    @property
    def nnz(self) -> int:
        """The number of entries in the pattern, counting duplicates and stored zeros."""
        return self._pattern.nnz

    @property
    def dtype(self) -> DType:
        """The dtype of the values. A tensor of booleans is a mask."""
        return self._values.dtype

    @property
    def device(self) -> Device:
        """The device of the pattern and the values."""
        return self._pattern.device

    @property
    def backend(self) -> B_co:
        """The backend that runs this tensor's operations."""
        return cast("B_co", self._pattern.context.backend)

    @property
    def handle(self: CsrTensor[SparseOps[A, P]]) -> P:
        """The backend's handle for the pattern."""
        handle: P = self._pattern.handle
        return handle

    @property
    def values(self: CsrTensor[SparseOps[A, P]]) -> A:
        """The values, one for each entry. This is no copy. It may be written, but to replace it use `with_values`."""
        values: A = self._values
        return values

    @values.setter
    def values(self, values: Any) -> None:
        # `A.values *= 2` writes the array, and then assigns it back.
        if values is not self._values:
            raise hints.not_assignable("values")

    @property
    def indptr(self: CsrTensor[SparseOps[A, P]]) -> A:
        """The row offsets, as a copy, which may be read-only."""
        indptr: A = copies.for_user(self._pattern, 0)
        return indptr

    @property
    def indices(self: CsrTensor[SparseOps[A, P]]) -> A:
        """The column of each entry, as a copy, which may be read-only."""
        indices: A = copies.for_user(self._pattern, 1)
        return indices

    @property
    def is_canonical(self) -> bool:
        """Whether every row is sorted and free of duplicates."""
        return self._pattern.cached(plans.is_canonical)

    @property
    def plan_nbytes(self) -> int:
        """The bytes in the plans that this pattern has cached, such as its transpose. Its tensors share them."""
        return plan_memory.plan_bytes(self._pattern)

    def release_plans(self) -> None:
        """Drop this pattern's cached plans. Each is built again when it is next needed.

        Examples
        --------
        >>> A = sc.eye(3)
        >>> _ = A.T
        >>> A.release_plans()
        >>> A.plan_nbytes
        0
        """
        plan_memory.release(self._pattern)

    @property
    def T(self) -> CsrTensor[B_co]:
        """The transpose of one matrix."""
        return assemble(masks.logically(reordering.transpose, *self._one_matrix("T", "Use mT.")))

    @property
    def H(self) -> CsrTensor[B_co]:
        """The conjugate transpose of one matrix."""
        self._one_matrix("H", "Use mH.")
        return self.mH

    @property
    def mT(self) -> CsrTensor[B_co]:
        """The transpose of each matrix."""
        return self.transpose()

    @property
    def mH(self) -> CsrTensor[B_co]:
        """The conjugate transpose of each matrix."""
        return assemble(elementwise.conj(*self.transpose()._stored))

    def into_parts(self: CsrTensor[SparseOps[A, P]]) -> tuple[P, A]:
        """Return `(handle, values)`, for calls to the backend.

        Examples
        --------
        >>> A = sc.CsrTensor.from_dense([[0.0, 2.0]])
        >>> A.backend.csr_to_dense(*A.into_parts())
        array([[0., 2.]])
        """
        return self.handle, self.values

    def to_data(self, index_base: int = 0) -> CsrData:
        """Return the entries as stored, on the host.

        Examples
        --------
        >>> sc.CsrTensor.from_dense([[0.0, 2.0]]).to_data(index_base=1).indices.tolist()
        [2]
        """
        return export.to_data(*self._one_matrix("to_data"), index_base)

    def to_scipy(self) -> csr_array[Any, tuple[int, int]]:
        """Return a summed and sorted `scipy.sparse.csr_array` that shares nothing with this tensor.

        Examples
        --------
        >>> sc.CsrTensor.from_csr([0, 2], [1, 1], [1.0, 2.0], (1, 2)).to_scipy().data
        array([3.])
        """
        return native.to_scipy(*self._one_matrix("to_scipy"))

    def to_native(self, format: Literal["csr", "coo"] = "csr") -> Any:
        """Return a summed and sorted copy in the backend's own sparse type. On torch, it is outside autograd.

        Examples
        --------
        >>> type(sc.eye(2).to_native()).__name__
        'csr_array'
        """
        return native.to_native(*self._one_matrix("to_native"), format)

    def to_coo(self: CsrTensor[SparseOps[A, P]]) -> tuple[A, A, A]:
        """Return `(rows, cols, values)`, in stored order. The values keep their leading axes.

        Examples
        --------
        >>> [array.tolist() for array in sc.CsrTensor.from_dense([[0.0, 2.0]]).to_coo()]
        [[0], [1], [2.0]]
        """
        return export.to_coo(*self._stored)

    def to_csc(self: CsrTensor[SparseOps[A, P]]) -> tuple[A, A, A]:
        """Return `(indptr, indices, values)` by columns, with duplicates kept.

        Examples
        --------
        >>> [array.tolist() for array in sc.CsrTensor.from_dense([[0.0, 2.0]]).to_csc()]
        [[0, 0, 1], [0], [2.0]]
        """
        return export.to_csc(*self._one_matrix("to_csc"))

    def to_dense(self: CsrTensor[SparseOps[A, P]], order: str = "C", duplicates: Literal["sum", "last"] = "sum") -> A:
        """Return the dense matrix that `@` multiplies by. With `duplicates="last"`, only a cell's last entry counts.

        Examples
        --------
        >>> A = sc.CsrTensor.from_csr([0, 2], [1, 1], [1.0, 2.0], (1, 2))
        >>> A.to_dense(), A.to_dense(duplicates="last")
        (array([[0., 3.]]), array([[0., 2.]]))
        """
        dense: A = masks.logically(export.to_dense, *self._stored, "to_dense", order, duplicates)
        return dense

    def scatter_add(self: CsrTensor[SparseOps[A, P]]) -> A:
        """Return the dense matrix, with duplicates summed.

        Examples
        --------
        >>> sc.CsrTensor.from_csr([0, 2], [1, 1], [1.0, 2.0], (1, 2)).scatter_add()
        array([[0., 3.]])
        """
        dense: A = masks.logically(export.to_dense, *self._stored, "scatter_add")
        return dense

    def to_device(self, device: Device) -> CsrTensor[B_co]:
        """Return this matrix on another device of its backend.

        Examples
        --------
        >>> sc.CsrTensor.from_dense([[1.0]]).to_device("cpu").device
        'cpu'
        """
        return assemble(transfer.to_device(*self._stored, device))

    def to_backend(self, backend: B | str, *, device: Device = None) -> CsrTensor[B]:
        """Return the entries, as stored, on another backend. Gradients stop between array libraries.

        Examples
        --------
        >>> sc.eye(2).to_backend("scipy")
        <CsrTensor 2x2, 2 entries, float64, scipy on cpu>
        """
        return assemble(transfer.to_backend(*self._stored, backend, device))

    def astype(self, dtype: DType, copy: bool = True) -> CsrTensor[B_co]:
        """Return new values, in another dtype. Complex values do not become real, and `bool` gives a mask.

        With `copy=False`, values that already have the dtype are shared.

        Examples
        --------
        >>> sc.eye(2).astype("float32").values
        array([1., 1.], dtype=float32)
        """
        return assemble(elementwise.astype(*self._stored, dtype, copy=copy))

    # Products

    def matmul(self: CsrTensor[SparseOps[A, P]], rhs: A, *, reduce: str = "sum") -> A:
        """Return the dense `A @ rhs`, for a vector, a matrix or a batch of matrices.

        `reduce` may replace the sum over a row's products with their "mean", "min" or "max", as
        described under `reduce`.

        Examples
        --------
        >>> sc.CsrTensor.from_dense([[1.0, 2.0]]).matmul(np.array([10.0, 100.0]))
        array([210.])
        """
        product: A = reductions.aggregate(self._pattern, self._values, rhs, reduce)
        return product

    def transpose_matmul(self: CsrTensor[SparseOps[A, P]], rhs: A) -> A:
        """Return the dense `A.mT @ rhs`, without conjugating.

        Examples
        --------
        >>> sc.CsrTensor.from_dense([[1.0, 2.0]]).transpose_matmul(np.array([10.0]))
        array([10., 20.])
        """
        product: A = products.matmul("transpose_matmul", self._pattern, self._values, rhs, True)
        return product

    def matvec(self: CsrTensor[SparseOps[A, P]], x: A) -> A:
        """Return `A @ x`. With `rmatvec`, this lets SciPy's solvers take the tensor.

        Examples
        --------
        >>> sc.diag([2.0]).matvec(np.ones(1))
        array([2.])
        """
        return self.matmul(x)

    def rmatvec(self: CsrTensor[SparseOps[A, P]], x: A) -> A:
        """Return `A.mH @ x`: the conjugate transpose.

        Examples
        --------
        >>> sc.diag([1 + 2j]).rmatvec(np.ones(1))
        array([1.-2.j])
        """
        product: A = assemble(elementwise.conj(*self._stored)).transpose_matmul(x)
        return product

    def sampled_matmul(self: CsrTensor[SparseOps[A, P]], lhs: A, rhs: A) -> CsrTensor[B_co]:
        """Return `lhs @ rhs` at this pattern's entries only. This tensor's values play no part.

        It is fastest when `rhs` is the transpose of a row-major array, as in `k.mT`.

        Examples
        --------
        >>> mask = sc.CsrTensor.from_dense([[0.0, 1.0]])
        >>> mask.sampled_matmul(np.array([[2.0]]), np.array([[3.0, 4.0]])).values
        array([8.])
        """
        return assemble(products.sampled_matmul(*self._stored, lhs, rhs))

    def sparse_matmul(
        self: CsrTensor[SparseOps[A, P]], other: CsrTensor[SparseOps[A, P]], topk: int | None = None
    ) -> CsrTensor[B_co]:
        """Return the sparse `A @ other`, sorted. Entries that cancel stay in the pattern.

        With `topk`, return `(A @ other).topk(topk)`, without storing the product.

        Examples
        --------
        >>> A = sc.CsrTensor.from_dense([[1.0, -1.0]])
        >>> A.sparse_matmul(sc.CsrTensor.from_dense([[1.0], [1.0]])).values
        array([0.])
        >>> A.sparse_matmul(sc.eye(2), topk=1).to_dense()
        array([[1., 0.]])
        """
        op = "sparse_matmul"
        right = stored_in(op, "other", other)
        if topk is None:
            return self._combined(partial(products.sparse_matmul, op, None), right)
        if self._is_mask and other._is_mask:
            raise DTypeError(f"{op}: a product of masks is all True. To rank it by counts, use A.astype(float).")
        return self._combined(partial(largest.top_of_product, topk), right)

    def sampled_sparse_matmul(
        self: CsrTensor[SparseOps[A, P]], left: CsrTensor[SparseOps[A, P]], right: CsrTensor[SparseOps[A, P]]
    ) -> CsrTensor[B_co]:
        """Return `left @ right` at this pattern's entries only, without forming the product.

        On the result of an earlier `left @ right`, this refills it from new values.

        Examples
        --------
        >>> A = sc.CsrTensor.from_dense(np.ones((3, 3)) - np.eye(3))
        >>> A.sampled_sparse_matmul(A, A).values
        array([1., 1., 1., 1., 1., 1.])
        """
        op = "sampled_sparse_matmul"
        factors = stored_in(op, "left", left), stored_in(op, "right", right)
        return assemble(masks.combined(partial(products.sparse_matmul, op, self._pattern), *factors))

    # Sums

    def add(self: CsrTensor[SparseOps[A, P]], other: CsrTensor[SparseOps[A, P]]) -> CsrTensor[B_co]:
        """Return `A + other` on the sorted union of the patterns.

        Examples
        --------
        >>> sc.CsrTensor.from_dense([[1.0, 0.0]]).add(sc.CsrTensor.from_dense([[2.0, 3.0]])).values
        array([3., 3.])
        """
        return self._combined(partial(addition.add_scaled, "add"), stored_in("add", "other", other))

    def add_scaled(
        self: CsrTensor[SparseOps[A, P]],
        other: CsrTensor[SparseOps[A, P]],
        alpha: complex | A = 1,
        beta: complex | A = 1,
        *,
        plan: CsrAddition[A, P] | None = None,
    ) -> CsrTensor[B_co]:
        """Return `alpha * A + beta * other`. A `plan` from `add_prepare` skips the work on patterns.

        Examples
        --------
        >>> A, B = sc.CsrTensor.from_dense([[1.0, 0.0]]), sc.CsrTensor.from_dense([[2.0, 3.0]])
        >>> A.add_scaled(B, 10, -1, plan=A.add_prepare(B)).values
        array([ 8., -3.])
        """
        op = "add_scaled"
        left, right = masks.in_numbers([self._stored, stored_in(op, "other", other)])
        return assemble(addition.add_scaled(op, *left, *right, alpha, beta, plan))

    def add_prepare(self: CsrTensor[SparseOps[A, P]], other: CsrTensor[SparseOps[A, P]]) -> CsrAddition[A, P]:
        """Return a plan for adding any values on these two patterns, in this order.

        Examples
        --------
        >>> A = sc.CsrTensor.from_dense([[0.0, 1.0]])
        >>> A.add_prepare(A).left_entries.tolist()
        [0]
        """
        return addition.prepare("add_prepare", self._pattern, stored_in("add_prepare", "other", other)[0])

    # Pattern

    def transpose(self) -> CsrTensor[B_co]:
        """Swap the last two axes. The permutation is computed once for each pattern.

        Examples
        --------
        >>> sc.CsrTensor.from_dense([[1.0, 2.0]]).transpose().shape
        (2, 1)
        """
        return self._moved(reordering.transpose)

    def conj(self) -> CsrTensor[B_co]:
        """Return the complex conjugate, with values of its own.

        Examples
        --------
        >>> sc.CsrTensor.from_dense([[1 + 2j]]).conj().values
        array([1.-2.j])
        """
        return assemble(elementwise.conj(*self._stored, copy=True))

    def coalesce(self) -> CsrTensor[B_co]:
        """Sort each row and sum its duplicates. Stored zeros stay.

        Examples
        --------
        >>> sc.CsrTensor.from_csr([0, 3], [1, 0, 1], [1.0, 2.0, 3.0], (1, 2)).coalesce().values
        array([2., 4.])
        """
        return self._moved(reordering.coalesce)

    def tril(self, k: int = 0) -> CsrTensor[B_co]:
        """Keep the entries on and below the `k`-th diagonal.

        Examples
        --------
        >>> sc.CsrTensor.from_dense([[1, 2], [3, 4]]).tril(-1).values
        array([3.])
        """
        return self._moved(partial(selection.triangle, "tril"), k)

    def triu(self, k: int = 0) -> CsrTensor[B_co]:
        """Keep the entries on and above the `k`-th diagonal.

        Examples
        --------
        >>> sc.CsrTensor.from_dense([[1, 2], [3, 4]]).triu(1).values
        array([2.])
        """
        return self._moved(partial(selection.triangle, "triu"), k)

    def filter(self, keep: Any) -> CsrTensor[B_co]:
        """Keep the entries that are marked in `keep`, which has one boolean for each.

        Examples
        --------
        >>> A = sc.diag([1.0, 0.0])
        >>> A.filter(A.values != 0).nnz
        1
        """
        return self._moved(selection.filtered, keep)

    def topk(self, k: int, axis: int = -1) -> CsrTensor[B_co]:
        """Keep the `k` largest entries of each row, or with `axis=-2` of each column. The result is sorted.

        Duplicates are summed first, and absent cells take no part. Of ties, the first wins. NaN counts as infinity.

        Examples
        --------
        >>> sc.CsrTensor.from_dense([[1.0, 3.0, 2.0], [0.0, -5.0, 0.0]]).topk(2).to_dense()
        array([[ 0.,  3.,  2.],
               [ 0., -5.,  0.]])
        """
        return self._moved(largest.topk, k, axis)

    def without_zeros(self) -> CsrTensor[B_co]:
        """Sum the duplicates, and drop the entries that are zero; in a batch, zero in every matrix.

        Examples
        --------
        >>> sc.diag([1.0, 0.0]).without_zeros().nnz
        1
        """
        return self._moved(comparison.without_zeros)

    def with_diagonal(self: CsrTensor[SparseOps[A, P]], v: Any, k: int = 0) -> CsrTensor[B_co]:
        """Replace the `k`-th diagonal with a number, or with a vector of its length. All of it is stored.

        A mask stays one if `v` is boolean, 0 or 1.

        Examples
        --------
        >>> sc.CsrTensor.from_dense([[1, 2], [3, 0]]).with_diagonal(9).values
        array([9., 2., 3., 9.])
        """
        if self._is_mask and (as_scalar(v) in (0, 1) or masks.is_boolean(self._pattern.context, v)):
            return self._moved(selection.with_diagonal, v, k)._without_false()
        return assemble(selection.with_diagonal(*self._beside(v), v, k))

    def nonzero(self: CsrTensor[SparseOps[A, P]]) -> tuple[A, ...]:
        """Return the rows and the columns of the cells that are not zero, in order, after any leading axes.

        Examples
        --------
        >>> sc.diag([0.0, 1.0]).nonzero()
        (array([1]), array([1]))
        """
        return comparison.nonzero(*self._parts)

    def __getitem__(self, key: Any) -> Any:
        """Select with integers, slices, integer arrays or masks.

        The result is a 2-D `CsrTensor` with its entries as stored, except that two integers give one
        element, and two arrays or a sparse mask give a dense array of elements, pointwise. There, duplicates
        add up. `np.ix_` selects a submatrix.

        Examples
        --------
        >>> A = sc.CsrTensor.from_dense([[1, 2], [3, 0]])
        >>> A[1].shape, A[:, [1, 1, 0]].shape, A[[0, 1], [1, 1]]
        ((1, 2), (2, 3), array([2., 0.]))
        """
        if isinstance(key, CsrTensor):
            return masks.logically(indexing.under_mask, *self._one_matrix("A[M]"), *key._stored)
        result = masks.logically(indexing.index, *self._one_matrix("A[...]"), key)
        return assemble(result) if isinstance(result, tuple) else result

    def __setitem__(self, key: Any, value: Any) -> NoReturn:
        raise DTypeError(hints.ASSIGNMENT)

    # Indexing would otherwise make it iterable, and `x in A` would compare rows.
    __iter__ = None

    # Reductions

    def sum(
        self: CsrTensor[SparseOps[A, P]],
        axis: Axis = None,
        dtype: DType = None,
        out: None = None,
        keepdims: bool = False,
    ) -> A:
        """Return the dense sum along an axis, along several, or of everything. A mask's sum is an integer.

        `dtype` casts the values first, and `keepdims` leaves the reduced axes with length 1. `out` is there for
        `np.sum`, and must be None.

        Examples
        --------
        >>> sc.CsrTensor.from_dense([[1, 2], [3, 0]]).sum(axis=0)
        array([4., 2.])
        """
        result: A = totals.total(*self._stored, axis, dtype, out, keepdims)
        return result

    def mean(
        self: CsrTensor[SparseOps[A, P]],
        axis: Axis = None,
        dtype: DType = None,
        out: None = None,
        keepdims: bool = False,
    ) -> A:
        """Return the mean of the cells, absent ones included. The arguments are those of `sum`.

        Examples
        --------
        >>> sc.CsrTensor.from_dense([[1, 2], [3, 0]]).mean(axis=1)
        array([1.5, 1.5])
        """
        result: A = totals.mean(*self._parts, axis, dtype, out, keepdims)
        return result

    def var(
        self: CsrTensor[SparseOps[A, P]],
        axis: Axis = None,
        ddof: float = 0,
        keepdims: bool = False,
        *,
        dtype: DType = None,
        out: None = None,
    ) -> A:
        """Return the variance of the cells, absent ones included, divided by their number less `ddof`.

        It is accurate however large the mean is. The other arguments are those of `sum`.

        Examples
        --------
        >>> sc.CsrTensor.from_dense([[1, 3], [4, 0]]).var(axis=1)
        array([1., 4.])
        """
        result: A = variance.spread_of("var", *self._parts, axis, ddof, keepdims, dtype, out)
        return result

    def std(
        self: CsrTensor[SparseOps[A, P]],
        axis: Axis = None,
        ddof: float = 0,
        keepdims: bool = False,
        *,
        dtype: DType = None,
        out: None = None,
    ) -> A:
        """Return the square root of `var`.

        Examples
        --------
        >>> sc.CsrTensor.from_dense([[1, 3], [4, 0]]).std(axis=1)
        array([1., 2.])
        """
        result: A = variance.spread_of("std", *self._parts, axis, ddof, keepdims, dtype, out)
        return result

    def any(self: CsrTensor[SparseOps[A, P]], axis: Axis = None, out: None = None, keepdims: bool = False) -> A:
        """Tell whether some cell is not zero.

        Examples
        --------
        >>> sc.diag([2.0, 0.0]).any(axis=1)
        array([ True, False])
        """
        result: A = totals.any_of(*self._stored, axis, out, keepdims)
        return result

    def all(self: CsrTensor[SparseOps[A, P]], axis: Axis = None, out: None = None, keepdims: bool = False) -> A:
        """Tell whether no cell is zero or absent.

        Examples
        --------
        >>> sc.CsrTensor.from_dense([[1, 2], [3, 0]]).all(axis=1)
        array([ True, False])
        """
        result: A = totals.all_of(*self._stored, axis, out, keepdims)
        return result

    def max(self: CsrTensor[SparseOps[A, P]], axis: Axis = None, out: None = None, keepdims: bool = False) -> A:
        """Return the largest cell, where an absent one is 0. NaN propagates.

        Examples
        --------
        >>> sc.CsrTensor.from_dense([[-1, -2], [-3, 0]]).max(axis=1)
        array([-1.,  0.])
        """
        result: A = masks.logically(partial(extrema.extreme, "max"), *self._stored, axis, out, keepdims)
        return result

    def min(self: CsrTensor[SparseOps[A, P]], axis: Axis = None, out: None = None, keepdims: bool = False) -> A:
        """Return the smallest cell, where an absent one is 0. NaN propagates.

        Examples
        --------
        >>> sc.CsrTensor.from_dense([[-1, -2], [-3, 0]]).min(axis=1)
        array([-2., -3.])
        """
        result: A = masks.logically(partial(extrema.extreme, "min"), *self._stored, axis, out, keepdims)
        return result

    def argmax(
        self: CsrTensor[SparseOps[A, P]], axis: int | None = None, out: None = None, *, keepdims: bool = False
    ) -> A:
        """Return the place of the first largest cell or NaN: along `axis`, or in the flattened dense matrix.

        Examples
        --------
        >>> sc.CsrTensor.from_dense([[-1, -2], [-3, 0]]).argmax(axis=1)
        array([0, 1])
        """
        result: A = extrema.place("max", *self._parts, axis, out, keepdims)
        return result

    def argmin(
        self: CsrTensor[SparseOps[A, P]], axis: int | None = None, out: None = None, *, keepdims: bool = False
    ) -> A:
        """Return the place of the first smallest cell or NaN: along `axis`, or in the flattened dense matrix.

        Examples
        --------
        >>> sc.CsrTensor.from_dense([[-1, -2], [-3, 0]]).argmin(axis=1)
        array([1, 0])
        """
        result: A = extrema.place("min", *self._parts, axis, out, keepdims)
        return result

    def count_nonzero(self: CsrTensor[SparseOps[A, P]], axis: Axis = None, *, keepdims: bool = False) -> A:
        """Count the cells that are not zero. Unlike `nnz`, this leaves out stored zeros and duplicates.

        Examples
        --------
        >>> sc.diag([2.0, 0.0]).count_nonzero(axis=0)
        array([1, 0])
        """
        result: A = totals.count_nonzero(*self._stored, axis, keepdims)
        return result

    def norm(
        self: CsrTensor[SparseOps[A, P]], ord: float | str | None = None, axis: Axis = None, keepdims: bool = False
    ) -> A:
        """Return a norm of the matrix, or along one `axis` of each row or column, as `numpy.linalg.norm` does.

        For a matrix, `ord` is None or "fro", 1, -1, `inf` or `-inf`. For one axis it is None for 2, any number from 0
        up, `inf` or `-inf`. In a batch, an `ord` with no `axis` gives one norm for each matrix.

        Examples
        --------
        >>> sc.CsrTensor.from_dense([[3, 4], [0, 0]]).norm(axis=1)
        array([5., 0.])
        """
        result: A = norms.norm(*self._parts, ord, axis, keepdims)
        return result

    def reduce(self: CsrTensor[SparseOps[A, P]], op: str, axis: int) -> A:
        """Return the dense "sum", "mean", "min" or "max" of the stored entries along `axis`.

        Each duplicate counts on its own and absent entries not at all; a row or column with none gives 0.
        NaN propagates. On a tie, the entry stored first takes the whole gradient.

        Examples
        --------
        >>> sc.CsrTensor.from_dense([[-1, 0, -3], [0, 0, 0]]).reduce("max", axis=1)
        array([-1.,  0.])
        """
        result: A = reductions.reduce(*self._parts, op, axis)
        return result

    def softmax(self, axis: int = -1) -> CsrTensor[B_co]:
        """Return the softmax of the stored entries of each row, or with `axis=-2` of each column.

        Each duplicate counts on its own. A row or column of only `-inf` gives zeros.

        Examples
        --------
        >>> sc.CsrTensor.from_dense([[1e4, 0, 1e4]]).softmax().to_dense()
        array([[0.5, 0. , 0.5]])
        """
        return assemble(reductions.softmax(self._pattern, self._values, axis))

    def attention(self: CsrTensor[SparseOps[A, P]], q: A, k: A, v: A, scale: float | A | None = None) -> A:
        """Return `A.sampled_matmul(q * scale, k.mT).softmax() @ v`, without storing a score for each entry.

        Row `i` attends to the columns that it has entries in. Only the pattern is used.

        Parameters
        ----------
        q, k, v
            Of shapes `(..., M, D)`, `(..., N, D)` and `(..., N, E)`. Leading axes, such as heads, broadcast.
        scale
            By default `1 / sqrt(D)`.

        Examples
        --------
        >>> causal = sc.CsrTensor.from_dense([[1, 0], [1, 1]])
        >>> causal.attention(np.ones((2, 4)), np.ones((2, 4)), np.array([[2.0], [4.0]]))
        array([[2.],
               [3.]])
        """
        if self._is_mask and self._values.ndim > 1:
            raise UnsupportedError(
                "attention uses only the pattern, which a batch of masks shares. Join the masks with sc.block_diag, "
                "and the operands by their rows."
            )
        result: A = attention.attention(self._pattern, q, k, v, scale)
        return result

    def diagonal(self: CsrTensor[SparseOps[A, P]], k: int = 0) -> A:
        """Return the `k`-th diagonal, dense. Those above the main one are positive.

        Examples
        --------
        >>> sc.CsrTensor.from_dense([[1, 2], [3, 0]]).diagonal()
        array([1., 0.])
        """
        result: A = masks.logically(partial(selection.diagonal, "diagonal"), *self._stored, k)
        return result

    def trace(self: CsrTensor[SparseOps[A, P]], k: int = 0) -> A:
        """Return the sum of the `k`-th diagonal.

        Examples
        --------
        >>> float(sc.eye(3).trace())
        3.0
        """
        xp = self._pattern.context.xp
        result: A = xp.count_nonzero(self.diagonal(k), axis=-1) if self._is_mask else selection.trace(*self._parts, k)
        return result

    # Functions of each cell. Duplicates are summed first.

    def map(self: CsrTensor[SparseOps[A, P]], f: Callable[[A], A]) -> CsrTensor[B_co]:
        """Apply a function of the values array that works element by element, and maps 0 to 0.

        `f` is first called on a zero, and refused if it returns anything else. If it returns booleans, the result is
        a mask. A mask's own values reach it as ones and zeros.

        Examples
        --------
        >>> sc.diag([0.5, 2.5]).map(np.floor).values
        array([0., 2.])
        """
        return assemble(maps.mapped("map", *self._parts, f))

    def power(self, p: float) -> CsrTensor[B_co]:
        """Raise each cell to a positive power, as `A ** p` does. It is not the matrix power.

        Examples
        --------
        >>> sc.diag([2.0, -3.0]).power(2).values
        array([4., 9.])
        """
        return assemble(maps.power(*self._parts, p))

    def sqrt(self) -> CsrTensor[B_co]:
        """Return the square root of each cell.

        Examples
        --------
        >>> sc.diag([4.0]).sqrt().values
        array([2.])
        """
        return assemble(maps.named("sqrt", *self._parts))

    def log1p(self) -> CsrTensor[B_co]:
        """Return `log(1 + x)` of each cell.

        Examples
        --------
        >>> sc.diag([np.e - 1]).log1p().values
        array([1.])
        """
        return assemble(maps.named("log1p", *self._parts))

    def sign(self) -> CsrTensor[B_co]:
        """Return each cell over its magnitude, or 0.

        Examples
        --------
        >>> sc.diag([-2.0, 0.0]).sign().values
        array([-1.,  0.])
        """
        return assemble(maps.sign(*self._parts))

    @property
    def real(self) -> CsrTensor[B_co]:
        """The real parts, on the same pattern."""
        return self._moved(maps.real)

    @property
    def imag(self) -> CsrTensor[B_co]:
        """The imaginary parts, on the same pattern."""
        return self._moved(maps.imag)

    def maximum(self: CsrTensor[SparseOps[A, P]], other: float | CsrTensor[SparseOps[A, P]]) -> CsrTensor[B_co]:
        """Return the larger in each cell: with a tensor, on the union of the patterns; or with a number of at most 0.

        Examples
        --------
        >>> sc.diag([-2.0, 3.0]).maximum(0).values
        array([0., 3.])
        """
        if isinstance(other, CsrTensor):
            return self._combined(partial(maps.on_union, "maximum"), other._stored)
        return assemble(maps.clamped("maximum", *self._parts, other))

    def minimum(self: CsrTensor[SparseOps[A, P]], other: float | CsrTensor[SparseOps[A, P]]) -> CsrTensor[B_co]:
        """Return the smaller in each cell: with a tensor, on the union of the patterns; or with a number of at least 0.

        Examples
        --------
        >>> sc.diag([-2.0, 3.0]).minimum(0).values
        array([-2.,  0.])
        """
        if isinstance(other, CsrTensor):
            return self._combined(partial(maps.on_union, "minimum"), other._stored)
        return assemble(maps.clamped("minimum", *self._parts, other))

    # Elementwise

    def gather(self: CsrTensor[SparseOps[A, P]], dense: A) -> A:
        """Return the cell of `dense` under each entry, as an array of values.

        Examples
        --------
        >>> sc.CsrTensor.from_dense([[0.0, 1.0]]).gather(np.array([[7.0, 8.0]]))
        array([8.])
        """
        values: A = elementwise.gather(*masks.as_ones(*self._stored), dense)
        return values

    def mul_dense(self: CsrTensor[SparseOps[A, P]], dense: A) -> CsrTensor[B_co]:
        """Multiply each entry by the cell of `dense` under it. `dense` has this matrix's shape.

        Examples
        --------
        >>> sc.CsrTensor.from_dense([[0.0, 2.0]]).mul_dense(np.array([[7.0, 8.0]])).values
        array([16.])
        """
        return assemble(
            masks.with_dense(partial(elementwise.mul_dense, dense=dense), *self._stored, dense)
        )._without_false()

    def mul(
        self: CsrTensor[SparseOps[A, P]], other: complex | A | CsrTensor[SparseOps[A, P]], *, grow: bool = False
    ) -> CsrTensor[B_co]:
        """Multiply elementwise.

        A scalar, or a dense array that broadcasts to this shape, keeps the pattern and is never expanded.
        A sparse operand gives the sorted intersection, with duplicates summed first. With `grow=True` its
        shape may differ, and the result has the larger size on each axis.

        Examples
        --------
        >>> A = sc.CsrTensor.from_dense([[1, 2], [3, 0]])
        >>> A.mul(np.array([[10.0], [100.0]])).values
        array([ 10.,  20., 300.])
        >>> A.mul(sc.eye(2)).values
        array([1.])
        """
        if isinstance(other, CsrTensor):
            return assemble(multiply.mul_sparse(*self._stored, *other._stored, grow))
        return assemble(masks.with_dense(partial(elementwise.mul, other=other), *self._stored, other))._without_false()

    def mul_(self: CsrTensor[SparseOps[A, P]], dense: complex | A) -> CsrTensor[B_co]:
        """Give this object the values of `self.mul(dense)`, and return it. No array is written.

        Examples
        --------
        >>> A = sc.eye(1)
        >>> before = A.values
        >>> A.mul_(3).values, before
        (array([3.]), array([1.]))
        """
        if isinstance(dense, CsrTensor):
            raise DTypeError("mul_: a sparse factor would change the pattern, which is immutable. Use A = A * B.")
        return self._become("mul_", self.mul(dense))

    def mul_nnz(self: CsrTensor[SparseOps[A, P]], v: A, layout: str | None = None) -> CsrTensor[B_co]:
        """Multiply each entry by its own factor.

        `v` is in stored order if `layout` is None, "csr" or "coo", and in the order of `A.T` if it is "csc".

        Examples
        --------
        >>> sc.CsrTensor.from_dense(np.ones((2, 2))).mul_nnz(np.arange(4.0), layout="csc").values
        array([0., 2., 1., 3.])
        """
        a, values = self._stored
        if self._is_mask and not masks.is_boolean(a.context, v):
            a, values = masks.as_ones(a, values, masks.dtype_beside(a.context, v))
        return assemble(masks.logically(elementwise.mul_nnz, a, values, v, layout))

    def mul_nnz_(self: CsrTensor[SparseOps[A, P]], v: A, layout: str | None = None) -> CsrTensor[B_co]:
        """Give this object the values of `self.mul_nnz(v, layout)`, and return it. No array is written.

        Examples
        --------
        >>> sc.eye(2).mul_nnz_(np.array([2.0, 3.0])).values
        array([2., 3.])
        """
        return self._become("mul_nnz_", self.mul_nnz(v, layout))

    # SciPy's spellings

    @property
    def data(self) -> Any:
        """The same array as `values`. It may be written, but to replace it use `with_values`."""
        return self._values

    @data.setter
    def data(self, values: Any) -> None:
        if values is not self._values:
            raise hints.not_assignable("data")

    def toarray(self: CsrTensor[SparseOps[A, P]], order: str = "C") -> A:
        """Return the dense matrix, with duplicates summed.

        Examples
        --------
        >>> sc.CsrTensor.from_csr([0, 2], [1, 1], [1.0, 2.0], (1, 2)).toarray()
        array([[0., 3.]])
        """
        dense: A = masks.logically(export.to_dense, *self._stored, "toarray", order)
        return dense

    def copy(self) -> CsrTensor[B_co]:
        """Return a tensor with values of its own. The pattern is immutable, and is shared.

        Examples
        --------
        >>> A = sc.eye(2)
        >>> A.copy().values is A.values
        False
        """
        return assemble(addition.plus_zero(*self._stored, 0))

    def dot(self: CsrTensor[Any], other: Any) -> Any:
        """Return `A @ other`, or for a number `A * other`.

        Examples
        --------
        >>> sc.diag([2.0]).dot(np.ones(1))
        array([2.])
        """
        return self @ other if as_scalar(other) is None else self * other

    def multiply(self: CsrTensor[SparseOps[A, P]], other: complex | A | CsrTensor[SparseOps[A, P]]) -> CsrTensor[B_co]:
        """Return `A * other`, as `mul` does.

        Examples
        --------
        >>> sc.diag([2.0]).multiply(3).values
        array([6.])
        """
        return assemble(self.mul(other)._stored)

    def matmat(self: CsrTensor[SparseOps[A, P]], X: A) -> A:
        """Return `A @ X`.

        Examples
        --------
        >>> sc.diag([2.0]).matmat(np.ones((1, 2)))
        array([[2., 2.]])
        """
        return self.matmul(X)

    def rmatmat(self: CsrTensor[SparseOps[A, P]], X: A) -> A:
        """Return `A.mH @ X`: the conjugate transpose.

        Examples
        --------
        >>> sc.diag([1 + 2j]).rmatmat(np.ones((1, 1)))
        array([[1.-2.j]])
        """
        return self.rmatvec(X)

    # Operators

    @overload
    def __matmul__(self: CsrTensor[SparseOps[A, P]], other: CsrTensor[SparseOps[A, P]]) -> CsrTensor[B_co]: ...
    @overload
    def __matmul__(self: CsrTensor[SparseOps[A, P]], other: _Structured[SparseOps[A, P]]) -> CsrTensor[B_co]: ...
    @overload
    def __matmul__(self: CsrTensor[SparseOps[A, P]], other: A) -> A: ...
    def __matmul__(self: CsrTensor[Any], other: Any) -> Any:
        if isinstance(other, CsrTensor):
            return self.sparse_matmul(other)
        if hasattr(other, "axis_classes"):
            return other.__rmatmul__(self)
        return products.matmul("matmul", self._pattern, self._values, other, False)

    def __rmatmul__(self: CsrTensor[SparseOps[A, P]], other: A) -> A:
        product: A = masks.with_dense(partial(products.dense_matmul, other), *self._stored, other)
        return product

    def __add__(self: CsrTensor[SparseOps[A, P]], other: CsrTensor[SparseOps[A, P]] | Literal[0]) -> CsrTensor[B_co]:
        return self._plus("A + B", other, 1)

    def __sub__(self: CsrTensor[SparseOps[A, P]], other: CsrTensor[SparseOps[A, P]] | Literal[0]) -> CsrTensor[B_co]:
        return self._plus("A - B", other, -1)

    def __radd__(self, other: int) -> CsrTensor[B_co]:
        return self._plus("A + B", other, 1)

    def __rsub__(self, other: Literal[0]) -> CsrTensor[B_co]:
        return -self._plus("A - B", other, 1)

    def __mul__(self: CsrTensor[SparseOps[A, P]], other: complex | A | CsrTensor[SparseOps[A, P]]) -> CsrTensor[B_co]:
        return assemble(self.mul(other)._stored)

    __rmul__ = __mul__

    def __imul__(self, other: Any) -> Any:  # type: ignore[misc]
        """Like the library's own arrays, a tensor changes if they can be written, and else the name is rebound."""
        return self.mul_(other) if self._pattern.context.is_writable else self * other

    def __itruediv__(self, other: Any) -> Any:  # type: ignore[misc]
        return self._become("A /= x", self / other) if self._pattern.context.is_writable else self / other

    def __truediv__(self: CsrTensor[SparseOps[A, P]], other: complex | A) -> CsrTensor[B_co]:
        if isinstance(other, CsrTensor):
            raise DTypeError("A / B: dividing by a CsrTensor would divide by its absent entries, which are zero.")
        return assemble(elementwise.divide(*self._beside(other), other))

    def __neg__(self) -> CsrTensor[B_co]:
        if self._is_mask:
            raise masks.refusal_to_subtract("-M")
        return assemble((self._pattern, -self._values))

    def __pos__(self) -> CsrTensor[B_co]:
        return self.copy()

    def __abs__(self) -> CsrTensor[B_co]:
        return self._moved(partial(maps.named, "abs"))

    __pow__ = power

    def __and__(self, other: Any) -> CsrTensor[B_co]:
        """Return the mask of the cells where both masks hold. `|` and `^` work likewise.

        Examples
        --------
        >>> A = sc.diag([1.0, 2.0, 3.0])
        >>> ((A > 1) & (A != 0)).diagonal()
        array([False,  True,  True])
        """
        masks.require_mask("M & N", *self._stored)
        if isinstance(other, CsrTensor) or not masks.is_boolean(self._pattern.context, other):
            masks.require_mask("M & N", *stored_in("M & N", "N", other))
        return assemble((self * other)._stored)

    def __or__(self, other: CsrTensor[Any]) -> CsrTensor[B_co]:
        return self._combined(partial(addition.add_scaled, "M | N"), self._other_mask("M | N", other))

    def __xor__(self, other: CsrTensor[Any]) -> CsrTensor[B_co]:
        difference = partial(addition.add_scaled, "M ^ N", beta=-1)
        return self._combined(difference, self._other_mask("M ^ N", other))._without_false()

    __rand__ = __and__

    def __invert__(self) -> NoReturn:
        raise UnsupportedError(
            "~M would hold for every absent entry, so the result would be dense. For the cells of N that are not in M, "
            "use N > M; for A outside M, use A - A * M."
        )

    def __eq__(self, other: object) -> Any:
        """With a tensor: whether the two are the same matrix. With a number: the mask of where that holds.

        With a dense matrix, it is dense. Duplicates are summed first, and an absent entry is a zero.

        Examples
        --------
        >>> A = sc.diag([2.0, 0.0])
        >>> A == sc.CsrTensor.from_dense([[2, 0], [0, 0]]), (A == 2).nnz
        (True, 1)
        """
        if isinstance(other, CsrTensor):
            left, right = masks.in_numbers([self._stored, other._stored])
            return other is self or comparison.same_matrix(*left, *right)
        return self._compared("==", other)

    def __ne__(self, other: object) -> Any:
        return not self == other if isinstance(other, CsrTensor) else self._compared("!=", other)

    def __lt__(self, other: Any) -> Any:
        return self._compared("<", other)

    def __le__(self, other: Any) -> Any:
        return self._compared("<=", other)

    def __gt__(self, other: Any) -> Any:
        return self._compared(">", other)

    def __ge__(self, other: Any) -> Any:
        return self._compared(">=", other)

    __hash__ = object.__hash__

    def __array__(self, *args: object, **kwargs: object) -> NoReturn:
        raise DTypeError(
            "A CsrTensor never becomes dense implicitly, so other libraries cannot take it as an operand. "
            "For SciPy, scikit-learn and the like, pass A.to_scipy(), "
            "or sparsecore.scipy.accelerate(A.to_scipy()) to keep the fast products."
        )

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        return array_function(self, function, args, options)

    if not TYPE_CHECKING:
        # A type checker would take every misspelt name for an attribute.
        def __getattr__(self, name: str) -> Any:
            if hasattr(type(self), name):
                # A property has raised an AttributeError of its own, which Python has dropped.
                return object.__getattribute__(self, name)
            raise hints.missing(name)

    def __bool__(self) -> NoReturn:
        raise DTypeError("The truth value of a CsrTensor is ambiguous. Use A.any(), A.all() or A.nnz.")

    def __getstate__(self) -> dict[str, Any]:
        return transfer.state_of(*self._stored)

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._pattern, self._values = transfer.from_state(state)

    def __copy__(self) -> CsrTensor[B_co]:
        return assemble(self._stored)

    def __deepcopy__(self, memo: dict[int, Any]) -> CsrTensor[B_co]:
        # The pattern is immutable, so copies share it.
        return assemble((self._pattern, copy.deepcopy(self._values, memo)))

    def __repr__(self) -> str:
        return export.describe(self._pattern, self._values)

    def _repr_html_(self) -> str:
        return picture.as_html(self._pattern, self._values)

    @property
    def _is_mask(self) -> bool:
        return masks.is_mask(self._pattern, self._values)

    @property
    def _stored(self) -> Parts:
        """The parts as they are. Only what knows about masks may be given these."""
        self._pattern.check_still_fit(self._values)
        return self._pattern, self._values

    @property
    def _parts(self) -> Parts:
        """The parts in numbers: a mask is a matrix of ones."""
        return masks.as_numbers(*self._stored)

    def _beside(self, operand: object) -> Parts:
        """Likewise, with a mask in the precision of a dense operand."""
        a, values = self._stored
        return masks.as_numbers(a, values, masks.dtype_beside(a.context, operand)) if self._is_mask else (a, values)

    def _moved(self, function: Callable[..., Parts], *args: Any) -> CsrTensor[Any]:
        """Apply a function of the parts that keeps a mask a mask."""
        return assemble(masks.logically(function, *self._stored, *args))

    def _combined(self, function: Callable[..., Parts], other: Parts) -> CsrTensor[Any]:
        return assemble(masks.combined(function, self._stored, other))

    def _without_false(self) -> CsrTensor[Any]:
        """Drop from a mask the cells where it no longer holds, or they would count as edges."""
        return assemble(comparison.mask_of(self._pattern, self._values)) if self._is_mask else self

    def _become(self, op: str, result: CsrTensor[Any]) -> CsrTensor[Any]:
        """Take the parts of a result."""
        device_of = self._pattern.context.device_of
        if device_of(result._values) is None and device_of(self._values) is not None:
            raise UnsupportedError(
                f"{op} would leave traced values in a tensor that may outlive the trace. Assign the result of "
                f"{op.removesuffix('_')} instead."
            )
        self._pattern, self._values = result._pattern, result._values
        return self

    def _other_mask(self, op: str, other: object) -> Parts:
        theirs = stored_in(op, "N", other)
        for parts in self._stored, theirs:
            masks.require_mask(op, *parts)
        return theirs

    def _compared(self, symbol: str, other: object) -> Any:
        if isinstance(other, CsrTensor):
            left, right = masks.in_numbers([self._stored, other._stored])
            return assemble(comparison.with_matrix(*left, *right, symbol))
        if (number := comparison.as_number(other)) is not None:
            return assemble(comparison.with_number(*self._parts, symbol, number))
        if symbol in ("==", "!=") and not comparison.is_matrix_like(other):
            return NotImplemented
        return comparison.with_dense(*self._beside(other), symbol, other)

    def _plus(self, op: str, other: object, sign: int) -> CsrTensor[Any]:
        if not isinstance(other, CsrTensor):
            return assemble(addition.plus_zero(*self._stored, other))
        if sign < 0 and self._is_mask and other._is_mask:
            raise masks.refusal_to_subtract("M - N")
        return self._combined(partial(addition.add_scaled, op, beta=sign), other._stored)

    def _one_matrix(self, op: str, fix: str = "Select one first, with A.with_values(A.values[i]).") -> Parts:
        """Return the parts as they are stored."""
        parts = self._stored
        if self._values.ndim != 1:
            raise UnsupportedError(f"{op}: expected one matrix; got a batch of shape {self.shape}. {fix}")
        return parts
