"""`Judge`: whether what a backend returned is what the reference gives."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._contract.aliases import Array
from ..._contract.dtypes import DTYPES
from ..._contract.errors import BackendError
from ..._contract.primitive import Primitive, Rounding
from ..._dispatch.context import Context, context_of
from ..._pattern.pattern import around
from ..._validate.agreement import first_difference, rounding_bound


@dataclass(frozen=True, eq=False)
class Pair:
    """A handle of the wrapped backend, and the reference's handle for the same pattern."""

    own: Any
    reference: Any


def _stored(array: NDArray[Any]) -> NDArray[Any]:
    """Return a broadcast array's own elements, which may be far fewer."""
    return array[(*(slice(None if stride else 1) for stride in array.strides), ...)]


def _mapped(function: Callable[[NDArray[Any]], NDArray[Any]], array: NDArray[Any]) -> NDArray[Any]:
    return np.broadcast_to(function(_stored(array)), array.shape)


def widened(array: NDArray[Any]) -> NDArray[Any]:
    """Return floating numbers in double precision, and integers as they are."""
    if array.dtype.kind not in "fc":
        return array
    return _mapped(lambda stored: stored.astype(np.promote_types(stored.dtype, np.float64)), array)


def _absolute(argument: Any) -> Any:
    if isinstance(argument, np.ndarray) and argument.dtype.kind in "fc":
        return _mapped(lambda stored: np.abs(stored).astype(stored.dtype), argument)
    return abs(argument) if isinstance(argument, float | complex) else argument


class Judge:
    """Each method raises a `BackendError` that names `label` and the first element that differs."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._reference_context = context_of("reference")
        self.reference = self._reference_context.backend

    def disagreement(self, label: str, problem: str) -> BackendError:
        return BackendError(f"{label}: backend {self._context.backend.name!r} disagrees with the reference: {problem}.")

    def host(self, array: Array) -> NDArray[Any]:
        """Return a copy on the host."""
        return _mapped(np.array, self._context.backend.to_host(array))

    def equal(self, label: str, what: str, got: Any, expected: Any, bound: NDArray[Any] | float = 0.0) -> None:
        got, expected = np.asarray(got), np.asarray(expected)
        if got.shape != expected.shape:
            raise self.disagreement(label, f"{what} has shape {got.shape}, not {expected.shape}")
        if (at := first_difference(got, expected, bound)) is not None:
            raise self.disagreement(label, f"{what}{list(at)} is {got[at]}, not {expected[at]}")

    def paired(self, label: str, own: Any, reference: Any) -> Pair:
        """Join two handles that must have one pattern."""
        backend = self._context.backend
        self.equal(label, "the shape", backend.csr_shape(own), self.reference.csr_shape(reference))
        self.same_indices(label, backend.csr_indices(own), reference)
        return Pair(own, reference)

    def same_indices(self, label: str, arrays: tuple[Array, Array], reference: Any) -> None:
        for what, got, expected in zip(
            ("indptr", "indices"), arrays, self.reference.csr_indices(reference), strict=True
        ):
            self.equal(label, what, self.host(got), expected)

    def unchanged(self, label: str, array: Array, before: NDArray[Any]) -> None:
        if first_difference(_stored(self.host(array)), _stored(before), 0.0) is not None:
            raise self.disagreement(label, "it changed an input")

    def oracle(self, primitive: Primitive, *args: Any) -> Any:
        """Return the right result of a primitive's method, from the reference's handles and host arrays."""
        context, method, count = self._reference_context, primitive.method, len(primitive.ranks)
        assert method is not None
        if (known := getattr(self.reference, method.name, method.oracle)) is not None:
            return known(*args)
        return primitive.run(context, *args[1 : 1 + count], around(context, args[0]), *args[1 + count :])

    def within_rounding(
        self, label: str, got: NDArray[Any], dtype: str, oracle: Callable[..., Any], args: list[Any], rounding: Rounding
    ) -> None:
        """Compare a result that was computed in `dtype` with `oracle(*args)`."""
        expected = oracle(*args)
        terms = rounding.terms(self._longest_line, *args)
        if not terms or got.shape != expected.shape:
            self.equal(label, "result", got, expected)
            return
        if rounding.measure is not None:
            got = rounding.measure(self.reference, got, *args)
            expected = rounding.measure(self.reference, expected, *args)
        if rounding.magnitude is not None:
            magnitude = np.asarray(rounding.magnitude(expected, *args))
            overflows = False
        else:
            magnitude = np.abs(oracle(*map(_absolute, args)))
            overflows = ~(magnitude < 2 / DTYPES[dtype].tiny)
        bound = rounding_bound(dtype, expected, terms, magnitude)
        # Where a partial sum may not be finite, the order of summation decides which non-finite result comes.
        expected = np.where(overflows & ~np.isfinite(got), got, expected)
        self.equal(label, "result", got, expected, bound)

    def _longest_line(self, handle: Any) -> int:
        """Return the most entries in any row or column: no sum over one pattern has more terms."""
        indptr, indices = self.reference.csr_indices(handle)
        in_rows = np.diff(indptr)
        in_columns = np.unique(indices, return_counts=True)[1]
        return int(max(in_rows.max(initial=0), in_columns.max(initial=0)))
