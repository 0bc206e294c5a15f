"""The Protocols that a backend may implement beside `SparseOps`. `sparsecore.extensions` exports them."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, Generic, Literal, NamedTuple, Protocol, TypeVar

from .aliases import Device
from .memory_space import MemorySpace
from .primitive import Primitive

A = TypeVar("A")
A_co = TypeVar("A_co", covariant=True)
T = TypeVar("T")
H = TypeVar("H")
H_contra = TypeVar("H_contra", contravariant=True)
H_co = TypeVar("H_co", covariant=True)


class Autodiff(Protocol[A]):
    """Differentiation. The rules are sparsecore's; the backend only wires them into its library."""

    def differentiate(self, context: Any, primitive: Primitive, /, *args: Any) -> A:
        """Return `primitive.run(context, *args)`, recorded for differentiation.

        The first `len(primitive.ranks)` arguments are the operands. `adjoint` and `tangent` give the
        derivatives, and `reads` says which operands `adjoint` needs; pass the others as `Unsaved`. `adjoints` gives
        several gradients at once, and shares work between them.
        The result of an `integer` primitive has no derivative.
        """

    def eagerly(self, work: Callable[..., T], /, *args: Any) -> T:
        """Return `work(*args)`, run outside any transform, trace or inference mode. Its results get cached.

        If an argument's numbers are not known, raise `UnsupportedError`. A backend that `takes_numpy` may
        compute on NumPy's arrays here, and return them.
        """

    def stop_gradient(self, array: A, /) -> A:
        """Return the same numbers as a constant. Without this method, their gradient is worked out, and is zero."""

    def vjp(self, function: Callable[..., A], primals: tuple[A, ...], cotangent: A, /) -> tuple[A, ...]:
        """Return the gradients of `function` at `primals`. The conformance suite checks through this.

        `function` may itself call `vjp`, which gives second derivatives. If that does not work even on plain
        array arithmetic, the suite checks first derivatives only.
        """


class Traits(Protocol):
    """What a backend may declare about its library, in attributes. Each is optional on its own."""

    array_type: type[Any]
    """The base class of its arrays. By default, the type of what `from_host` gives."""
    takes_numpy: bool
    """Whether a NumPy array may stand for one of its own, on any device. By default it is refused."""
    complex_gradients: Literal["conjugate transpose", "transpose"]
    """Whether `vjp` applies the derivative's "conjugate transpose", the default as in torch, or its "transpose"."""
    compiles_each_shape: bool
    """Whether it compiles each operation for each shape. The conformance suite then tries fewer shapes."""


class Autocast(Protocol[A]):
    """Mixed precision for products with a dense operand."""

    def autocast(self, operand: A, /) -> A:
        """Return the operand in the dtype that the library's own matmul would use now."""


class Tracing(Protocol):
    """For a library whose compiler passes only arrays into an opaque operation."""

    def make_token(self, target: object, /) -> Any:
        """Return an array that stands for `target` and keeps it alive. Patterns hold it as `token`."""


class ArrayDevices(Protocol):
    """For a library in which some arrays, such as tracers, have no `device`."""

    def array_device(self, array: Any, /) -> Device | None:
        """Return the array's device, or None if the library will bring it to wherever it is needed."""


class DeviceMemory(Protocol):
    """The limit behind `SizeError`. Without it, the host's memory is the limit."""

    def total_memory(self, device: Device, /) -> int:
        """Return the device's whole memory, in bytes."""


class Streams(Protocol):
    """For a device that works through queues. Cached work is waited for once, so that any stream may use it."""

    def synchronize(self, device: Device, /) -> None:
        """Wait for the work on the device's current stream."""


class CurrentDevice(Protocol):
    """For a library whose operators run on a current device, and not on that of their operands.

    Every operation runs through `beside`. Arrays go to another device through `xp.asarray(array, device=...)`.
    """

    def beside(self, work: Callable[..., T], /, *args: Any) -> T:
        """Return `work(*args)`, run on the first device among the arguments and their `device` attributes."""


class Transfer(Protocol[A_co]):
    """A copy that has been started."""

    def is_ready(self) -> bool:
        """Tell, without waiting, whether it has finished."""

    def wait(self) -> None:
        """Wait until it has."""

    def result(self) -> A_co:
        """Return the copy, always the same array, after waiting as far as is needed to use it now."""


class Placement(Protocol[A]):
    """Memory spaces, for `StructuredTensor`. Without it, there is only main memory.

    A library whose arrays cannot live on the host gives and takes NumPy arrays there.
    """

    def memory_space(self, array: A, /) -> MemorySpace:
        """Return where the array is."""

    def start_copy(self, array: A, space: MemorySpace, /) -> Transfer[A]:
        """Start a copy to another space, or raise `DeviceError` if there is no such space."""


class Batches(Protocol):
    """A batch in one call, where a call for each matrix is slow."""

    def csr_batched(self, method: str, /, *args: Any) -> Any:
        """Return the stacked results of the named method, or `NotImplemented` to be called for each matrix.

        `method` is `csr_matmul`, `csr_sampled_matmul`, `csr_sampled_sparse_matmul`, `csr_add`,
        `csr_extreme_matmul`, `csr_softmax` or `csr_softmax_derivative`. Its values and dense operands each
        have one leading axis. That axis has the same length in all of them, never 0, and its stride may be 0.
        """


class Extremes(Protocol[A, H_contra]):
    """Min and max aggregation, for real dtypes. A method may return `NotImplemented` to get the generic version."""

    def csr_extreme_matmul(self, handle: H_contra, values: A, rhs: A, op: Literal["min", "max"], /) -> A:
        """Return, at `(i, k)`, the extreme of `values[e] * rhs[column(e), k]` over row `i`, or 0 if it is empty."""

    def csr_extreme_entries(self, handle: H_contra, values: A, rhs: A, op: Literal["min", "max"], /) -> A:
        """Return, as int64, the first `e` whose product is NaN, else the first that attains the extreme, else -1."""


class Softmax(Protocol[A, H_contra]):
    """Softmax by rows, for real dtypes. A method may return `NotImplemented` to get the generic version."""

    def csr_softmax(self, handle: H_contra, scores: A, /) -> A:
        """Return the softmax of each row's entries; zeros for a row of only `-inf`."""

    def csr_softmax_derivative(self, handle: H_contra, weights: A, direction: A, /) -> A:
        """Return `weights * (direction - s)`, where `s` is the sum of `weights * direction` over the entry's row."""


class NativeArrays(NamedTuple, Generic[A]):
    """A sparse matrix as the arguments of the constructor that `format` names: "csr", "csc", "bsr" or "coo"."""

    format: str
    first: A
    second: A
    values: A
    shape: tuple[int, ...]


class NativeSparse(Protocol[A]):
    """The library's own sparse type, for `from_native` and `to_native`. For NumPy arrays, it is SciPy's."""

    def native_arrays(self, matrix: Any, /) -> NativeArrays[A]:
        """Return the arrays of a native matrix, which need not be valid, or raise `DTypeError`."""

    def native_matrix(self, indptr: A, indices: A, values: A, shape: tuple[int, int], /) -> Any:
        """Return a native matrix that holds a copy of these canonical CSR arrays. It may leave autograd."""

    def native_coo(self, matrix: Any, /) -> Any:
        """Return a result of `native_matrix` in the library's coordinate format."""


class WeakTypes(Protocol):
    """For a library that turns Python numbers into arrays, as when it traces them."""

    def is_weak(self, array: Any, /) -> bool:
        """Tell whether the array takes the precision of what it is combined with, as a Python number does."""


class CopyOnWrite(Protocol[A]):
    """For a library whose arrays cannot be read-only. Without it, each read of `A.indices` copies them."""

    def lazy_copy(self, array: A, /) -> A:
        """Return a copy that shares the array's memory until either is written."""


class Shortcuts(Protocol[H_contra]):
    """Whole operations in one call, for a backend without `Autodiff`. Either may return `NotImplemented`."""

    def csr_plain_add(
        self, left: H_contra, left_values: Any, right: H_contra, right_values: Any, alpha: complex, beta: complex, /
    ) -> Any:
        """Return the handle and the values of a sum, with no plan. The values have one dtype, and may be batches."""

    def csr_plain_matmul(self, handle: H_contra, values: Any, rhs: Any, /) -> Any:
        """Return `A @ rhs` for a vector or a matrix. Neither array has been checked."""


class Plans(Protocol[H_contra]):
    """For a backend that caches work on its handles, so that users can see and free that memory."""

    def csr_held_arrays(self, handle: H_contra, /) -> Iterable[Any]:
        """Yield, without copying, the handle's two index arrays and then every array of its plans."""

    def csr_release_plans(self, handle: H_contra, /) -> None:
        """Drop the plans. Other threads may be using them."""


class SharedPlans(Protocol[A_co, H]):
    """For a backend that caches these itself, so that the frontend keeps no second copy.

    The arrays need not be copies: the frontend neither writes them nor hands them out.
    """

    def csr_entry_rows(self, handle: H, /) -> A_co:
        """Return the row of each entry."""

    def csr_is_canonical(self, handle: H, /) -> bool:
        """Tell whether every row is sorted and free of duplicates."""

    def csr_merged(self, handle: H, /) -> tuple[H, A_co]:
        """Return the sorted, duplicate-free pattern, and the entry of it that each entry falls in."""


class TrustedKernels(Protocol):
    """Methods for the frontend alone, which has already validated its arguments."""

    def trusted_kernel(self, method: str, /) -> Callable[..., Any] | None:
        """Return the named method without its argument checks, or None to have the method itself called.

        `method` is that of a primitive, `csr_indices` or `csr_transpose_with_permutation`. The last two may
        return the handle's own arrays, as in `SharedPlans`. A backend may answer for an optional kernel
        that it has no method for. An addition plan comes from the user, and must still be checked.
        """


class Sort(Protocol[A, H_co]):
    """The pattern work of `from_coo` and `coalesce`. Without it, `xp.argsort`."""

    def csr_sort_coordinates(self, rows: A, columns: A, shape: tuple[int, int], /) -> tuple[H_co, A, A | None]:
        """Sort valid coordinates by row and column, and merge duplicates.

        Returns the merged pattern, the stable sorting permutation, and the entry that each sorted
        coordinate falls in, or None for that if there are no duplicates.
        """


class Take(Protocol[A]):
    """The gather that gives structural operations their values. Without it, `xp.take`."""

    def take_entries(self, values: A, index: A, /) -> A:
        """Return `values[index]` for 1-D values and indices that are known to be in range."""


class Subsets(Protocol[A, H]):
    """The work of `A[...]`, `filter` and `A * B`. A method may return `NotImplemented` to get the generic version.

    Indices are int64, 1-D and known to be in range. The first three methods return a handle, and an array with an
    element for each of its entries: the one of `values` that it came from, or with None that entry's number.
    """

    def csr_take_rows(self, handle: H, rows: A, values: A | None, /) -> tuple[H, A]:
        """Select these rows, in this order. They may repeat."""

    def csr_take_columns(self, handle: H, columns: A, values: A | None, /) -> tuple[H, A]:
        """Keep the entries in order. One in column `c` appears for each `j` with `columns[j] == c`, by rising `j`."""

    def csr_filter(self, handle: H, keep: A, values: A | None, /) -> tuple[H, A]:
        """Keep the entries that are marked in a boolean array."""

    def csr_intersect(self, left: H, right: H, /) -> tuple[H, A, A]:
        """Return the cells that two canonical patterns of one shape share, and the entry of each that lies in them."""

    def csr_cells(self, handle: H, values: A, rows: A, columns: A, /) -> A:
        """Return the sum of the values in each cell `(rows[i], columns[i])`."""


class Lines(Protocol[A, H_contra]):
    """One number for each line: a row for `axis` 0, and a column for 1. A method may return `NotImplemented`."""

    def csr_line_sum(self, handle: H_contra, values: A, axis: int, /) -> A:
        """Return the sum of each line, totalled in double precision on the CPU."""

    def csr_scale_lines(self, handle: H_contra, values: A, vector: A, axis: int, /) -> A:
        """Return each value times the element of `vector` for its line."""


class Krylov(Protocol[A, H_contra]):
    """A whole iteration in one call. The frontend checks the residual of what it returns."""

    def csr_conjugate_gradient(
        self, handle: H_contra, values: A, rhs: A, weights: A | None, bounds: A, limit: int, /
    ) -> tuple[A, int, bool]:
        """Run conjugate gradients from zero on each column of `rhs`, or return `NotImplemented`.

        The dtype is single or double precision. `weights` is a real diagonal preconditioner, by which residuals
        are multiplied. `bounds` is real, and has the shape of `rhs` or of one of its rows. A column stops once the
        norm of `residual / bounds` is at most 1, or after `limit` steps. Returns the solutions, the most steps that
        any took, and whether the matrix proved not to be positive definite.
        """
