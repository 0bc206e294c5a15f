"""The kernels that a backend may have beside `SparseOps`. `sparsecore.extensions` exports them."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, Generic, Literal, NamedTuple, Protocol, TypeVar

A = TypeVar("A")
A_co = TypeVar("A_co", covariant=True)
H = TypeVar("H")
H_contra = TypeVar("H_contra", contravariant=True)


class Transfer(Protocol[A_co]):
    """A copy that has been started."""

    def is_ready(self) -> bool:
        """Tell, without waiting, whether it has finished."""

    def wait(self) -> None:
        """Wait until it has."""

    def result(self) -> A_co:
        """Return the copy, always the same array, after waiting as far as is needed to use it now."""


class Routes(Protocol):
    """Quicker ways to the backend's own methods."""

    def bind(self, method: str, /, *args: Any) -> Callable[..., Any] | None:
        """Return a function to call in place of the named method, or None to have the method itself called.

        It gets valid arguments, and so needs no checks: this first handle, and arrays of these dtypes, shapes and
        devices, with the same integers and flags. NumPy's values and dense operands also have these strides. It must
        keep none of `args`, as it is cached beside them.

        `method` is that of a primitive, which may be an optional one that the backend has no method for. Or it is
        `csr_indices` or `csr_transpose_with_permutation`, whose arrays then need not be copies. Return None for any
        name that you do not know.
        """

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


class Plans(Protocol[H_contra]):
    """For a backend that caches work on its handles, so that users can see and free that memory."""

    def csr_held_arrays(self, handle: H_contra, /) -> Iterable[Any]:
        """Yield, without copying, the handle's two index arrays and then every array of its plans."""

    def csr_release_plans(self, handle: H_contra, /) -> None:
        """Drop the plans. Other threads may be using them."""


class Sort(Protocol[A, H]):
    """Work that sorts and merges entries: that of `from_coo`, `coalesce` and `A + B`."""

    def csr_sort_coordinates(self, rows: A, columns: A, shape: tuple[int, int], /) -> tuple[H, A, A | None]:
        """Sort valid coordinates by row and column, and merge duplicates.

        Returns the merged pattern, the stable sorting permutation, and the entry that each sorted
        coordinate falls in, or None for that if there are no duplicates.
        """

    def csr_from_coo(self, rows: A, columns: A, values: A, shape: tuple[int, int], /) -> Any:
        """Return the handle and the values of `from_coo`, with no plan, or `NotImplemented`.

        The arrays are 1-D, of one length, and have a form. Nothing else has been checked: decline coordinates that
        are not integers within the shape, and values that need a gradient.
        """

    def csr_plain_add(
        self, left: H, left_values: A, right: H, right_values: A, alpha: complex, beta: complex, /
    ) -> Any:
        """Return the handle and the values of a sum, with no plan, or `NotImplemented`.

        The values have one dtype, and may be batches. A backend that differentiates is not asked.
        """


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

    def take_entries(self, values: A, index: A, /) -> A:
        """Return `values[index]`, which gives structural operations their values. The index may also be int32."""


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


KERNEL_PROTOCOLS = Routes, Plans, Sort, Subsets, Lines, Softmax, Extremes, Krylov
