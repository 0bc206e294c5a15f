"""`CheckedPatterns`: the methods of a checked backend that make handles, or read them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ..._contract.aliases import Array, Device, Shape
from ..._contract.data import CsrData
from ..._contract.errors import BackendError
from ..._contract.protocol import AnyBackend, CsrAddition
from ..._dispatch.context import context_of
from ..._validate.arrays import type_name
from .judge import Judge, Pair, widened


def own_handle(handle: object) -> Any:
    if not isinstance(handle, Pair):
        raise BackendError(f"A checked backend was given a handle that it did not make: {type_name(handle)}.")
    return handle.own


class CheckedPatterns:
    """A method `_csr_*` takes first the wrapped backend's function to call, which may be optional or bound."""

    def __init__(self, inner: AnyBackend) -> None:
        self.inner = inner
        self._context = context_of(inner)
        self._judge = Judge(self._context)
        self._reference = self._judge.reference

    def csr_from_indices(self, indptr: Array, indices: Array, shape: Shape, /) -> Pair:
        reference = self._reference.csr_from_indices(self._judge.host(indptr), self._judge.host(indices), shape)
        return self._judge.paired("csr_from_indices", self.inner.csr_from_indices(indptr, indices, shape), reference)

    def csr_from_data(self, data: CsrData, device: Device, /) -> Pair:
        own = self.inner.csr_from_data(data, device)
        values = widened(data.values) if data.values.dtype.kind in "fc" else data.values.astype(np.float64)
        wide = CsrData(data.indptr, data.indices, values, data.shape, data.index_base)
        return self._judge.paired("csr_from_data", own, self._reference.csr_from_data(wide, None))

    def csr_to_data(self, handle: Pair, values: Array, /) -> CsrData:
        data = self.inner.csr_to_data(own_handle(handle), values)
        expected = self._reference.csr_to_data(handle.reference, widened(self._judge.host(values)))
        for field in ("shape", "index_base", "indptr", "indices", "values"):
            self._judge.equal("csr_to_data", field, getattr(data, field), getattr(expected, field))
        return data

    def csr_to_device(self, handle: Pair, device: Device, /) -> Pair:
        moved = self.inner.csr_to_device(own_handle(handle), device)
        return self._judge.paired("csr_to_device", moved, handle.reference)

    def csr_shape(self, handle: Pair, /) -> Shape:
        shape = self.inner.csr_shape(own_handle(handle))
        self._judge.equal("csr_shape", "the shape", shape, self._reference.csr_shape(handle.reference))
        return shape

    def csr_nnz(self, handle: Pair, /) -> int:
        nnz = self.inner.csr_nnz(own_handle(handle))
        self._judge.equal("csr_nnz", "the count", nnz, self._reference.csr_nnz(handle.reference))
        return nnz

    def csr_values(self, handle: Pair, /) -> Array:
        values = self.inner.csr_values(own_handle(handle))
        expected = self._reference.csr_values(handle.reference)
        self._judge.equal("csr_values", "values", self._judge.host(values), expected)
        return values

    def csr_validate_values(self, handle: Pair, values: Array, /) -> None:
        self.inner.csr_validate_values(own_handle(handle), values)
        self._accepted("csr_validate_values", values, (self.csr_nnz(handle),))

    def csr_validate_operand(self, handle: Pair, operand: Array, device: Device, shape: tuple[int, ...], /) -> None:
        self.inner.csr_validate_operand(own_handle(handle), operand, device, shape)
        self._accepted("csr_validate_operand", operand, shape)

    def _accepted(self, label: str, array: Array, shape: tuple[int, ...]) -> None:
        if tuple(array.shape) != tuple(shape) or not self._context.supports(array):
            raise self._judge.disagreement(label, f"it accepted a {array.dtype} array of shape {tuple(array.shape)}")

    def csr_add_prepare(self, left: Pair, right: Pair, /) -> CsrAddition[Array, Pair]:
        label = "csr_add_prepare"
        own = self.inner.csr_add_prepare(own_handle(left), own_handle(right))
        expected = self._reference.csr_add_prepare(left.reference, right.reference)
        output = self._judge.paired(label, own.output, expected.output)
        self._judge.equal(label, "left_entries", self._judge.host(own.left_entries), expected.left_entries)
        self._judge.equal(label, "right_entries", self._judge.host(own.right_entries), expected.right_entries)
        return CsrAddition(left, right, output, own.left_entries, own.right_entries)

    def csr_product_pattern(self, left: Pair, right: Pair, /) -> Pair:
        own = self.inner.csr_product_pattern(own_handle(left), own_handle(right))
        expected = self._reference.csr_product_pattern(left.reference, right.reference)
        return self._judge.paired("csr_product_pattern", own, expected)

    def _csr_indices(self, call: Callable[..., Any], handle: Pair) -> tuple[Array, Array]:
        arrays: tuple[Array, Array] = call(own_handle(handle))
        self._judge.same_indices("csr_indices", arrays, handle.reference)
        return arrays

    def _csr_transpose_with_permutation(self, call: Callable[..., Any], handle: Pair) -> tuple[Pair, Array]:
        label = "csr_transpose_with_permutation"
        own, permutation = call(own_handle(handle))
        reference, expected = self._reference.csr_transpose_with_permutation(handle.reference)
        self._judge.equal(label, "perm", self._judge.host(permutation), expected)
        return self._judge.paired(label, own, reference), permutation

    def _csr_sort_coordinates(
        self, call: Callable[..., Any], rows: Array, columns: Array, shape: Shape
    ) -> tuple[Pair, Array, Array | None]:
        label, host = "csr_sort_coordinates", self._judge.host
        own, order, slots = call(rows, columns, shape)
        rows, columns = host(rows), host(columns)
        expected_order = np.lexsort((columns, rows))
        reference, expected_slots = self._merged(rows[expected_order], columns[expected_order], shape)
        self._judge.equal(label, "the permutation", host(order), expected_order)
        self._judge.equal(label, "the slots", np.arange(len(rows)) if slots is None else host(slots), expected_slots)
        return self._judge.paired(label, own, reference), order, slots

    def _coordinates(self, handle: Pair) -> tuple[Array, Array]:
        indptr, indices = self._reference.csr_indices(handle.reference)
        return np.repeat(np.arange(len(indptr) - 1), np.diff(indptr)), indices

    def _merged(self, rows: Array, columns: Array, shape: Shape) -> tuple[Any, Array]:
        """Return the reference's handle for the distinct cells, sorted, and the place of each coordinate in it."""
        cells, slots = np.unique(np.stack([rows, columns], axis=1), axis=0, return_inverse=True)
        indptr = np.searchsorted(cells[:, 0], np.arange(shape[0] + 1))
        return self._reference.csr_from_indices(indptr, cells[:, 1], shape), slots.reshape(-1)
