"""`checked`: a backend that compares another with `reference`, call by call."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from .._contract.aliases import Array, Device, Namespace, Shape
from .._contract.data import CsrData
from .._contract.errors import BackendError
from .._contract.pickling import by_public_name
from .._contract.protocol import CsrAddition
from .._pattern.index_ops import merge_coordinates
from .._validate.agreement import first_difference, precision, rounding_bound, widened
from .._validate.operands import dims
from .context import context_of, type_name
from .registry import AnyBackend, get_backend

# Optional methods that compute nothing, and so pass straight through.
_UNCHECKED = (
    "total_memory",
    "synchronize",
    "beside",
    "memory_space",
    "start_copy",
    "native_arrays",
    "native_matrix",
    "differentiate",
    "eagerly",
    "vjp",
    "autocast",
    "make_token",
)
_AGGREGATIONS = ("csr_extreme_matmul", "csr_extreme_entries", "csr_softmax", "csr_softmax_derivative")


@dataclass(frozen=True, eq=False)
class Pair:
    """A handle of the wrapped backend, and the reference's handle for the same pattern."""

    own: Any
    reference: Any


def _pair(handle: object) -> Pair:
    if not isinstance(handle, Pair):
        raise BackendError(f"A checked backend was given a handle that it did not make: {type_name(handle)}.")
    return handle


def _stored(array: NDArray[Any]) -> NDArray[Any]:
    """Return a broadcast array's own elements, which may be far fewer."""
    return array[(*(slice(None if stride else 1) for stride in array.strides), ...)]


def _mapped(function: Callable[[NDArray[Any]], NDArray[Any]], array: NDArray[Any]) -> NDArray[Any]:
    return np.broadcast_to(function(_stored(array)), array.shape)


class CheckedBackend:
    """See `checked`. The optional kernels of the wrapped backend are offered, and checked, only if it has them."""

    def __init__(self, inner: AnyBackend) -> None:
        self.inner = inner
        self._context, self._reference = context_of(inner), get_backend("reference")
        self.name = f"checked({inner.name})"
        self.xp: Namespace = inner.xp
        self.dtypes: Collection[str] = inner.dtypes
        optional: dict[str, Callable[..., Any]] = {
            "take_entries": self._take_entries,
            "csr_sort_coordinates": self._sort_coordinates,
        }
        optional |= {name: partial(self._aggregation, name) for name in _AGGREGATIONS}
        vars(self).update({name: method for name, method in optional.items() if hasattr(inner, name)})
        vars(self).update({name: getattr(inner, name) for name in _UNCHECKED if hasattr(inner, name)})

    def __eq__(self, other: object) -> bool:
        return isinstance(other, CheckedBackend) and other.inner == self.inner

    def __hash__(self) -> int:
        return hash(self.name)

    def __repr__(self) -> str:
        return f"checked({self.inner!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return by_public_name("sparsecore:checked", self.inner)

    # Comparing

    def _disagreement(self, method: str, problem: str) -> BackendError:
        return BackendError(f"{method}: backend {self.inner.name!r} disagrees with the reference: {problem}.")

    def _host(self, array: Array) -> NDArray[Any]:
        return _mapped(np.array, self.inner.to_host(array))

    def _compare(self, method: str, what: str, got: Any, expected: Any, bound: NDArray[Any] | float = 0.0) -> None:
        got, expected = np.asarray(got), np.asarray(expected)
        if got.shape != expected.shape:
            raise self._disagreement(method, f"{what} has shape {got.shape}, not {expected.shape}")
        if (at := first_difference(got, expected, bound)) is not None:
            raise self._disagreement(method, f"{what}{list(at)} is {got[at]}, not {expected[at]}")

    def _paired(self, method: str, own: Any, reference: Any) -> Pair:
        pair = Pair(own, reference)
        self._compare(method, "the shape", self.inner.csr_shape(own), self._reference.csr_shape(reference))
        arrays = zip(self.inner.csr_indices(own), self._reference.csr_indices(reference), strict=True)
        for what, (got, expected) in zip(("indptr", "indices"), arrays, strict=True):
            self._compare(method, what, self._host(got), expected)
        return pair

    def _longest(self, *handles: Pair) -> int:
        """Return the most entries in any row or column: no sum over one pattern has more terms."""
        longest = 0
        for handle in handles:
            indptr, indices = self._reference.csr_indices(handle.reference)
            counts = np.diff(indptr), np.unique(indices, return_counts=True)[1]
            longest = max(longest, *(int(count.max(initial=0)) for count in counts))
        return longest

    def _kernel(
        self, method: str, own: Callable[[], Array], reference: Callable[..., Any], arrays: list[Array], terms: int
    ) -> Array:
        """Run `own()`, then `reference` on the arrays and, for the error bound, on their absolute values."""
        # The wrapped backend refuses foreign arrays itself, with a better message than `to_host` would give.
        before = [self._host(array) for array in arrays if isinstance(array, self._context.array_type)]
        result = own()
        for array, copy in zip(arrays, before, strict=True):
            if first_difference(_stored(self._host(array)), _stored(copy), 0.0) is not None:
                raise self._disagreement(method, "it changed an input")
        if result.dtype != arrays[0].dtype:
            raise self._disagreement(method, f"the result has dtype {result.dtype}, not {arrays[0].dtype}")
        dtype = self._context.names.get(result.dtype)
        if dtype is None:
            self._compare(method, "result", self._host(result), reference(*before))
            return result
        expected, got = reference(*(_mapped(widened, array) for array in before)), self._host(result)
        bound: Any = 0.0
        if terms and got.shape == expected.shape:
            absolute = (_mapped(lambda x: np.abs(widened(x)).astype(expected.dtype), array) for array in before)
            magnitude = np.abs(reference(*absolute, absolute=True))
            bound = rounding_bound(dtype, expected, terms, magnitude)
            # Where a partial sum may not be finite, the order of summation decides which non-finite result comes.
            unsettled = ~(magnitude < 2 / precision(dtype)[1]) & ~np.isfinite(got)
            expected = np.where(unsettled, got, expected)
        self._compare(method, "result", got, expected, bound)
        return result

    def _simple(self, method: str, handle: Pair, arrays: list[Array], terms: int, *flags: bool) -> Array:
        own, reference = getattr(self.inner, method), getattr(self._reference, method)
        return self._kernel(
            f"{method} on a {dims(self.csr_shape(handle))} pattern",
            lambda: own(handle.own, *arrays, *flags),
            lambda *host, absolute=False: reference(handle.reference, *host, *flags),
            arrays,
            terms,
        )

    # Backend

    def from_host(self, array: NDArray[Any], device: Device, /) -> Array:
        return self.inner.from_host(array, device)

    def to_host(self, array: Array, /) -> NDArray[Any]:
        return self.inner.to_host(array)

    def scatter_reduce(self, values: Array, index: Array, size: int, op: Literal["sum", "max"], /) -> Array:
        slots = self._host(index)
        counts = np.bincount(slots, minlength=size)
        result = None

        def own() -> Array:
            nonlocal result
            result = self.inner.scatter_reduce(values, index, size, op)
            return (
                result
                if op == "sum"
                else self.xp.take(result, self.from_host(np.flatnonzero(counts), index.device), axis=0)
            )

        def reference(host: NDArray[Any], absolute: bool = False) -> Any:
            # An empty slot's maximum is unspecified.
            return self._reference.scatter_reduce(host, slots, size, op)[slice(None) if op == "sum" else counts > 0]

        self._kernel("scatter_reduce", own, reference, [values], int(counts.max(initial=0)) * (op == "sum"))
        return result

    def csr_from_indices(self, indptr: Array, indices: Array, shape: Shape, /) -> Pair:
        reference = self._reference.csr_from_indices(self._host(indptr), self._host(indices), shape)
        return self._paired("csr_from_indices", self.inner.csr_from_indices(indptr, indices, shape), reference)

    def csr_indices(self, handle: Pair, /) -> tuple[Array, Array]:
        self._paired("csr_indices", _pair(handle).own, handle.reference)
        return self.inner.csr_indices(handle.own)

    # SparseOps

    def csr_from_data(self, data: CsrData, device: Device, /) -> Pair:
        own = self.inner.csr_from_data(data, device)
        wide = CsrData(data.indptr, data.indices, widened(data.values), data.shape, data.index_base)
        return self._paired("csr_from_data", own, self._reference.csr_from_data(wide, None))

    def csr_to_data(self, handle: Pair, values: Array, /) -> CsrData:
        data = self.inner.csr_to_data(_pair(handle).own, values)
        expected = self._reference.csr_to_data(handle.reference, widened(self._host(values)))
        for field in ("shape", "index_base", "indptr", "indices", "values"):
            self._compare("csr_to_data", field, getattr(data, field), getattr(expected, field))
        return data

    def csr_to_device(self, handle: Pair, device: Device, /) -> Pair:
        return self._paired("csr_to_device", self.inner.csr_to_device(_pair(handle).own, device), handle.reference)

    def csr_shape(self, handle: Pair, /) -> Shape:
        shape = self.inner.csr_shape(_pair(handle).own)
        self._compare("csr_shape", "the shape", shape, self._reference.csr_shape(handle.reference))
        return shape

    def csr_nnz(self, handle: Pair, /) -> int:
        nnz = self.inner.csr_nnz(_pair(handle).own)
        self._compare("csr_nnz", "the count", nnz, self._reference.csr_nnz(handle.reference))
        return nnz

    def csr_values(self, handle: Pair, /) -> Array:
        values = self.inner.csr_values(_pair(handle).own)
        self._compare("csr_values", "values", self._host(values), self._reference.csr_values(handle.reference))
        return values

    def csr_validate_values(self, handle: Pair, values: Array, /) -> None:
        self.inner.csr_validate_values(_pair(handle).own, values)
        self._accepted("csr_validate_values", values, (self.csr_nnz(handle),))

    def csr_validate_operand(self, handle: Pair, operand: Array, device: Device, shape: tuple[int, ...], /) -> None:
        self.inner.csr_validate_operand(_pair(handle).own, operand, device, shape)
        self._accepted("csr_validate_operand", operand, shape)

    def _accepted(self, method: str, array: Array, shape: tuple[int, ...]) -> None:
        if tuple(array.shape) != tuple(shape) or self._context.names.get(array.dtype) not in self.dtypes:
            raise self._disagreement(method, f"it accepted a {array.dtype} array of shape {tuple(array.shape)}")

    def csr_transpose_with_permutation(self, handle: Pair, /) -> tuple[Pair, Array]:
        method = "csr_transpose_with_permutation"
        own, permutation = self.inner.csr_transpose_with_permutation(_pair(handle).own)
        reference, expected = self._reference.csr_transpose_with_permutation(handle.reference)
        self._compare(method, "perm", self._host(permutation), expected)
        return self._paired(method, own, reference), permutation

    def csr_add_prepare(self, left: Pair, right: Pair, /) -> CsrAddition[Array, Pair]:
        method, own = "csr_add_prepare", self.inner.csr_add_prepare(_pair(left).own, _pair(right).own)
        reference = self._reference.csr_add_prepare(left.reference, right.reference)
        output = self._paired(method, own.output, reference.output)
        for field in ("left_entries", "right_entries"):
            self._compare(method, field, self._host(getattr(own, field)), getattr(reference, field))
        return CsrAddition(left, right, output, own.left_entries, own.right_entries)

    def csr_add(
        self, plan: CsrAddition[Array, Pair], left_values: Array, right_values: Array, alpha: complex, beta: complex, /
    ) -> Array:
        pairs, entries = (
            [_pair(plan.left), _pair(plan.right), _pair(plan.output)],
            (plan.left_entries, plan.right_entries),
        )
        own_plan = CsrAddition(pairs[0].own, pairs[1].own, pairs[2].own, *entries)

        def reference(left: NDArray[Any], right: NDArray[Any], absolute: bool = False) -> Any:
            host_plan = self._reference.csr_add_prepare(pairs[0].reference, pairs[1].reference)
            return self._reference.csr_add(
                host_plan, left, right, *((abs(alpha), abs(beta)) if absolute else (alpha, beta))
            )

        own = partial(self.inner.csr_add, own_plan, left_values, right_values, alpha, beta)
        return self._kernel("csr_add", own, reference, [left_values, right_values], 2 * self._longest(*pairs[:2]))

    def csr_product_pattern(self, left: Pair, right: Pair, /) -> Pair:
        own = self.inner.csr_product_pattern(_pair(left).own, _pair(right).own)
        return self._paired(
            "csr_product_pattern", own, self._reference.csr_product_pattern(left.reference, right.reference)
        )

    def csr_sampled_sparse_matmul(
        self,
        pattern: Pair,
        left: Pair,
        left_values: Array,
        right: Pair,
        right_values: Array,
        transpose_left: bool,
        transpose_right: bool,
        /,
    ) -> Array:
        flags, own = (transpose_left, transpose_right), self.inner.csr_sampled_sparse_matmul
        return self._kernel(
            "csr_sampled_sparse_matmul",
            partial(own, _pair(pattern).own, _pair(left).own, left_values, _pair(right).own, right_values, *flags),
            lambda a, b, absolute=False: self._reference.csr_sampled_sparse_matmul(
                pattern.reference, left.reference, a, right.reference, b, *flags
            ),
            [left_values, right_values],
            self._longest(left) + self._longest(right),
        )

    def csr_matmul(self, handle: Pair, values: Array, rhs: Array, transpose: bool, /) -> Array:
        return self._simple("csr_matmul", handle, [values, rhs], self._longest(_pair(handle)), transpose)

    def csr_sampled_matmul(self, handle: Pair, lhs: Array, rhs: Array, /) -> Array:
        return self._simple("csr_sampled_matmul", handle, [lhs, rhs], max(getattr(lhs, "shape", ())[1:], default=0))

    def csr_gather(self, handle: Pair, dense: Array, /) -> Array:
        return self._simple("csr_gather", handle, [dense], 0)

    def csr_scatter_add(self, handle: Pair, values: Array, /) -> Array:
        return self._simple("csr_scatter_add", handle, [values], self._longest(_pair(handle)))

    def csr_to_dense(self, handle: Pair, values: Array, /) -> Array:
        return self._simple("csr_to_dense", handle, [values], 0)

    def csr_to_dense_backward(self, handle: Pair, grad: Array, /) -> Array:
        return self._simple("csr_to_dense_backward", handle, [grad], 0)

    # Optional kernels

    def _take_entries(self, values: Array, index: Array) -> Array:
        inner: Any = self.inner
        own = partial(inner.take_entries, values, index)
        return self._kernel("take_entries", own, lambda host: host[self._host(index)], [values], 0)

    def _aggregation(self, method: str, handle: Pair, *args: Any) -> Array:
        result = getattr(self.inner, method)(_pair(handle).own, *args)
        if result is NotImplemented:
            return result
        host: list[Any] = [arg if isinstance(arg, str) else _mapped(widened, self._host(arg)) for arg in args]
        got, expected = self._host(result), getattr(self._reference, method)(handle.reference, *host)
        if method == "csr_extreme_entries" and got.shape == expected.shape and self.csr_nnz(handle):
            # Products that differ in double precision may tie in the backend's, so compare what was picked.
            columns, k = self._reference.csr_indices(handle.reference)[1], np.arange(got.shape[1])
            self._compare(method, "emptiness", got < 0, expected < 0)
            got, expected = (host[0][won] * host[1][columns[won], k] for won in (got, expected))
        magnitude = expected if "extreme" in method else np.abs(host[-1]).max(initial=0) if len(host) == 2 else 1.0
        dtype = self._context.names[args[0].dtype]
        self._compare(
            method,
            "result",
            got,
            expected,
            rounding_bound(dtype, expected, self._longest(handle), np.asarray(magnitude)),
        )
        return result

    def _sort_coordinates(self, rows: Array, columns: Array, shape: Shape) -> tuple[Pair, Array, Array | None]:
        inner: Any = self.inner
        method, (own, order, slots) = "csr_sort_coordinates", inner.csr_sort_coordinates(rows, columns, shape)
        expected = merge_coordinates(np, self._host(rows), self._host(columns), shape)
        self._compare(method, "the permutation", self._host(order), expected.order)
        unmerged = np.arange(len(expected.order))
        got = unmerged if slots is None else self._host(slots)
        self._compare(method, "the slots", got, unmerged if expected.slots is None else expected.slots)
        return self._paired(method, own, self._reference.csr_from_indices(*expected[:2], shape)), order, slots


def checked(backend: AnyBackend | str, /) -> AnyBackend:
    """Wrap a backend so that each call is repeated on `reference` and compared.

    Use it to check a backend on your own workload. It runs at the reference's speed, that of Python
    loops. The first disagreement raises a `BackendError` that names the method and the element.

    Examples
    --------
    >>> A = sc.CsrTensor.from_dense([[1.0, 2.0]], backend=sc.checked("numpy"))
    >>> A @ np.ones(2)
    array([3.])
    """
    return CheckedBackend(context_of(backend).backend)
