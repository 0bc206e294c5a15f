"""The contract between the frontend and a backend."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, Generic, Literal, Protocol, TypeAlias, TypeVar, runtime_checkable

from numpy.typing import NDArray

from .aliases import Device, Namespace
from .data import CsrData

A = TypeVar("A")
H = TypeVar("H")


@dataclass(frozen=True, eq=False)
class CsrAddition(Generic[A, H]):
    """A plan for adding values on two fixed patterns.

    Attributes
    ----------
    left, right
        The handles that the plan was made for.
    output
        The handle of their union: sorted and duplicate-free.
    left_entries, right_entries
        For each entry of the operand, its position in `output`.

    Examples
    --------
    >>> A = sc.CsrTensor.from_dense([[0.0, 1.0]])
    >>> plan = A.add_prepare(sc.CsrTensor.from_dense([[2.0, 0.0]]))
    >>> plan.left_entries.tolist(), plan.right_entries.tolist()
    ([1], [0])
    """

    left: H
    right: H
    output: H
    left_entries: A
    right_entries: A


@runtime_checkable
class Backend(Protocol[A, H]):
    """An array library with arrays of type `A`, and its sparsity patterns of type `H`."""

    @property
    def name(self) -> str:
        """The name used in messages, reports and pickles."""

    @property
    def xp(self) -> Namespace:
        """The array-API namespace of its arrays."""

    @property
    def dtypes(self) -> Collection[str]:
        """The names of the value dtypes that it computes in."""

    def from_host(self, array: NDArray[Any], device: Device, /) -> A:
        """Return a NumPy array as one of its own. `device=None` is the default device."""

    def to_host(self, array: A, /) -> NDArray[Any]:
        """Return one of its arrays as a NumPy array. bfloat16 becomes float32."""

    def scatter_reduce(self, values: A, index: A, size: int, op: Literal["sum", "max"], /) -> A:
        """Reduce `values[i]` into slot `index[i]` of `size` slots along axis 0.

        `values` has a value dtype or int64, and the result has the same. A slot that receives
        nothing is 0 for "sum" and unspecified for "max". NaN propagates.
        """

    def csr_from_indices(self, indptr: A, indices: A, shape: tuple[int, int], /) -> H:
        """Return a handle without values for validated, zero-based arrays, which nobody writes afterwards."""

    def csr_indices(self, handle: H, /) -> tuple[A, A]:
        """Return `(indptr, indices)` on the handle's device, as read-only views or copies."""


@runtime_checkable
class SparseOps(Backend[A, H], Protocol[A, H]):
    """The CSR operations. Values are 1-D and dense operands 2-D, all of one dtype.

    Below, `row(e)` and `column(e)` locate entry `e` of a handle. Entries may be unsorted and
    may share a cell.

    Examples
    --------
    >>> ops = sc.get_backend("reference")
    >>> handle = ops.csr_from_data(sc.CsrData([0, 2], [1, 1], [3.0, 4.0], (1, 2)), None)
    >>> ops.csr_scatter_add(handle, ops.csr_values(handle))
    array([[0., 7.]])
    """

    def csr_from_data(self, data: CsrData, device: Device, /) -> H:
        """Return a handle with the entries of `data` as given, and its values."""

    def csr_to_data(self, handle: H, values: A, /) -> CsrData:
        """Return the pattern with `values`, zero-based, on the host."""

    def csr_to_device(self, handle: H, device: Device, /) -> H:
        """Return the same pattern and stored values on `device`."""

    def csr_shape(self, handle: H, /) -> tuple[int, int]:
        """Return `(rows, columns)`."""

    def csr_nnz(self, handle: H, /) -> int:
        """Return the number of entries, counting duplicates and stored zeros."""

    def csr_values(self, handle: H, /) -> A:
        """Return the values given to `csr_from_data`, permuted if transposed; else zeros."""

    def csr_validate_values(self, handle: H, values: A, /) -> None:
        """Raise unless `values` has shape `(nnz,)`, a supported dtype and the handle's device."""

    def csr_validate_operand(self, handle: H, operand: A, device: Device, shape: tuple[int, ...], /) -> None:
        """Raise unless `operand` has `shape`, a supported dtype and the handle's device.

        `device`, unless it is None, must be the handle's device too.
        """

    def csr_transpose_with_permutation(self, handle: H, /) -> tuple[H, A]:
        """Return the transpose and `perm`: its entry `k` is entry `perm[k]`. Ties keep their order."""

    def csr_add_prepare(self, left: H, right: H, /) -> CsrAddition[A, H]:
        """Return the union of two patterns and each entry's place in it."""

    def csr_add(self, plan: CsrAddition[A, H], left_values: A, right_values: A, alpha: complex, beta: complex, /) -> A:
        """Return the values of `alpha * L + beta * R` on `plan.output`."""

    def csr_product_pattern(self, left: H, right: H, /) -> H:
        """Return the sorted, duplicate-free pattern of `L @ R`, whatever the values."""

    def csr_sampled_sparse_matmul(
        self,
        pattern: H,
        left: H,
        left_values: A,
        right: H,
        right_values: A,
        transpose_left: bool,
        transpose_right: bool,
        /,
    ) -> A:
        """Return `(op(L) @ op(R))[row(e), column(e)]` for each entry of `pattern`."""

    def csr_matmul(self, handle: H, values: A, rhs: A, transpose: bool, /) -> A:
        """Return the dense `op(A) @ rhs`."""

    def csr_sampled_matmul(self, handle: H, lhs: A, rhs: A, /) -> A:
        """Return `(lhs @ rhs)[row(e), column(e)]` for each entry."""

    def csr_gather(self, handle: H, dense: A, /) -> A:
        """Return `dense[row(e), column(e)]` for each entry."""

    def csr_scatter_add(self, handle: H, values: A, /) -> A:
        """Return the dense matrix in which duplicates add up: the adjoint of `csr_gather`."""

    def csr_to_dense(self, handle: H, values: A, /) -> A:
        """Return the dense matrix in which the last duplicate wins."""

    def csr_to_dense_backward(self, handle: H, grad: A, /) -> A:
        """Return the adjoint of `csr_to_dense`: `csr_gather`, with 0 for shadowed duplicates."""


AnyBackend: TypeAlias = SparseOps[Any, Any]
