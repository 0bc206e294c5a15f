"""The `reference` backend: the contract as plain loops, in double precision.

It is the oracle for the other backends, so it shares argument checks with them and nothing else.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from sparsecore import CsrAddition, CsrData
from sparsecore.toolkit import Device, Namespace, Shape, host_memory, require_memory, resolve_device

from ._base.identity import BackendBase

Values: TypeAlias = NDArray[Any]
Cell: TypeAlias = tuple[int, int]


@dataclass(frozen=True, eq=False, repr=False)
class ReferenceHandle:
    shape: Shape
    cells: tuple[Cell, ...]
    """The row and column of each entry, in stored order."""
    values: Values | None = None


def _cells(indptr: Values, indices: Values) -> tuple[Cell, ...]:
    offsets, columns = indptr.tolist(), indices.tolist()
    return tuple(
        (row, columns[entry]) for row in range(len(offsets) - 1) for entry in range(offsets[row], offsets[row + 1])
    )


def _flipped(cells: Iterable[Cell], flip: bool) -> list[Cell]:
    return [(j, i) if flip else (i, j) for i, j in cells]


def _index_array(numbers: Iterable[int], handle: ReferenceHandle) -> Values:
    return np.array(list(numbers), np.int32 if max(*handle.shape, len(handle.cells)) < 2**31 else np.int64)


def _double(array: Values) -> Values:
    return np.asarray(array, np.complex128 if array.dtype.kind == "c" else np.float64)


def _scaled(value: complex, factor: complex) -> complex:
    """As `1 + 0j`, a unit factor would turn a complex infinity into NaN."""
    return value if factor == 1 else -value if factor == -1 else factor * value


def _lines(cells: Iterable[Cell], values: Values) -> defaultdict[int, defaultdict[int, complex]]:
    """Map a first index to a second index to the sum of the values stored at that cell."""
    lines: defaultdict[int, defaultdict[int, complex]] = defaultdict(lambda: defaultdict(int))
    for (first, second), value in zip(cells, values.tolist(), strict=True):
        lines[first][second] += value
    return lines


def _rows(handle: ReferenceHandle) -> dict[int, list[int]]:
    """Map each row that has entries to them."""
    rows: dict[int, list[int]] = {}
    for entry, (i, _) in enumerate(handle.cells):
        rows.setdefault(i, []).append(entry)
    return rows


def _row_products(handle: ReferenceHandle, entries: list[int], values: Values, rhs: Values) -> Values:
    return np.array([_double(rhs[handle.cells[entry][1]]) * values[entry] for entry in entries])


class ReferenceBackend(BackendBase[Values, ReferenceHandle]):
    """Slow NumPy loops that can be checked by eye.

    Examples
    --------
    >>> sc.CsrTensor.from_dense([[1.0, 2.0]], backend=ReferenceBackend()) @ np.ones(2)
    array([3.])
    """

    name: str = "reference"
    xp: Namespace = np

    def from_host(self, array: Values, device: Device, /) -> Values:
        return np.asarray(array, device=device)

    def to_host(self, array: Values, /) -> Values:
        return array

    @np.errstate(all="ignore")
    def scatter_reduce(self, values: Values, index: Values, size: int, op: Literal["sum", "max"], /) -> Values:
        wide = values if values.dtype.kind == "i" else _double(values)
        out, reached = np.zeros((size, *values.shape[1:]), wide.dtype), set()
        for value, slot in zip(wide, index.tolist(), strict=True):
            if op == "sum":
                out[slot] += value
            else:
                out[slot] = np.maximum(out[slot], value) if slot in reached else value
            reached.add(slot)
        return out.astype(values.dtype)

    def _own(self, handle: ReferenceHandle) -> ReferenceHandle:
        if not isinstance(handle, ReferenceHandle):
            raise self._foreign_handle(handle)
        return handle

    def _device_of(self, handle: ReferenceHandle) -> Device:
        return "cpu"

    def csr_shape(self, handle: ReferenceHandle, /) -> Shape:
        return self._own(handle).shape

    def csr_nnz(self, handle: ReferenceHandle, /) -> int:
        return len(self._own(handle).cells)

    def csr_values(self, handle: ReferenceHandle, /) -> Values:
        values = self._own(handle).values
        return np.zeros(len(handle.cells)) if values is None else values

    def csr_from_indices(self, indptr: Values, indices: Values, shape: Shape, /) -> ReferenceHandle:
        return ReferenceHandle((int(shape[0]), int(shape[1])), _cells(indptr, indices))

    def csr_indices(self, handle: ReferenceHandle, /) -> tuple[Values, Values]:
        counts = [0] * (self.csr_shape(handle)[0] + 1)
        for i, _ in handle.cells:
            counts[i + 1] += 1
        return _index_array(accumulate(counts), handle), _index_array((j for _, j in handle.cells), handle)

    def csr_from_data(self, data: CsrData, device: Device, /) -> ReferenceHandle:
        values = self._validator.csr_from_data(data, device)
        return ReferenceHandle(
            data.shape, _cells(data.indptr - data.index_base, data.indices - data.index_base), values
        )

    def csr_to_data(self, handle: ReferenceHandle, values: Values, /) -> CsrData:
        self._validator.csr_to_data(handle, values)
        return CsrData(*self.csr_indices(handle), values.copy(), handle.shape)

    def csr_to_device(self, handle: ReferenceHandle, device: Device, /) -> ReferenceHandle:
        resolve_device("csr_to_device", self, device)
        return self._own(handle)

    def csr_transpose_with_permutation(self, handle: ReferenceHandle, /) -> tuple[ReferenceHandle, Values]:
        self._validator.csr_transpose_with_permutation(handle)
        cells = _flipped(handle.cells, True)
        order = sorted(range(len(cells)), key=lambda entry: cells[entry][0])
        values = None if handle.values is None else handle.values[order]
        transposed = ReferenceHandle((handle.shape[1], handle.shape[0]), tuple(cells[entry] for entry in order), values)
        return transposed, _index_array(order, handle)

    def csr_add_prepare(self, left: ReferenceHandle, right: ReferenceHandle, /) -> CsrAddition[Values, ReferenceHandle]:
        self._validator.csr_add_prepare(left, right)
        union = ReferenceHandle(left.shape, tuple(sorted({*left.cells, *right.cells})))
        slots = {cell: slot for slot, cell in enumerate(union.cells)}
        left_entries, right_entries = (
            _index_array((slots[cell] for cell in side.cells), union) for side in (left, right)
        )
        return CsrAddition(left, right, union, left_entries, right_entries)

    @np.errstate(all="ignore")
    def csr_add(
        self,
        plan: CsrAddition[Values, ReferenceHandle],
        left_values: Values,
        right_values: Values,
        alpha: complex,
        beta: complex,
        /,
    ) -> Values:
        alpha, beta = self._validator.csr_add(plan, left_values, right_values, alpha, beta)
        totals: dict[Cell, complex] = dict.fromkeys(plan.output.cells, 0)
        for cell, value in zip(plan.left.cells, left_values.tolist(), strict=True):
            totals[cell] += _scaled(value, alpha)
        for cell, value in zip(plan.right.cells, right_values.tolist(), strict=True):
            totals[cell] += _scaled(value, beta)
        return np.array(list(totals.values()), left_values.dtype)

    def csr_product_pattern(self, left: ReferenceHandle, right: ReferenceHandle, /) -> ReferenceHandle:
        self._validator.csr_product_pattern(left, right)
        right_rows: defaultdict[int, set[int]] = defaultdict(set)
        for k, j in right.cells:
            right_rows[k].add(j)
        feeding: defaultdict[int, list[set[int]]] = defaultdict(list)
        for i, k in left.cells:
            feeding[i].append(right_rows[k])
        at_least = sum(max(map(len, rows)) for rows in feeding.values())
        require_memory("csr_product_pattern", f"a product of {at_least} entries", 8 * at_least, host_memory())
        cells = [(i, j) for i, rows in feeding.items() for j in set.union(*rows)]
        return ReferenceHandle((left.shape[0], right.shape[1]), tuple(sorted(cells)))

    @np.errstate(all="ignore")
    def csr_sampled_sparse_matmul(
        self,
        pattern: ReferenceHandle,
        left: ReferenceHandle,
        left_values: Values,
        right: ReferenceHandle,
        right_values: Values,
        transpose_left: bool,
        transpose_right: bool,
        /,
    ) -> Values:
        self._validator.csr_sampled_sparse_matmul(
            pattern, left, left_values, right, right_values, transpose_left, transpose_right
        )
        left_rows = _lines(_flipped(left.cells, transpose_left), left_values)
        right_columns = _lines(_flipped(right.cells, not transpose_right), right_values)
        totals = []
        for i, j in pattern.cells:
            row, column = left_rows[i], right_columns[j]
            shared = sorted(row.keys() & column.keys())
            totals.append(sum(row[k] * column[k] for k in shared))
        return np.array(totals, left_values.dtype)

    @np.errstate(all="ignore")
    def csr_matmul(self, handle: ReferenceHandle, values: Values, rhs: Values, transpose: bool, /) -> Values:
        self._validator.csr_matmul(handle, values, rhs, transpose)
        wide = _double(values)
        out = np.zeros((handle.shape[1 if transpose else 0], rhs.shape[1]), wide.dtype)
        for (i, j), value in zip(_flipped(handle.cells, transpose), wide, strict=True):
            out[i] += value * _double(rhs[j])
        return out.astype(rhs.dtype)

    @np.errstate(all="ignore")
    def csr_sampled_matmul(self, handle: ReferenceHandle, lhs: Values, rhs: Values, /) -> Values:
        self._validator.csr_sampled_matmul(handle, lhs, rhs)
        lhs, rhs = np.asarray(lhs), np.asarray(rhs)
        return np.array([(_double(lhs[i]) * rhs[:, j]).sum() for i, j in handle.cells], lhs.dtype)

    def csr_gather(self, handle: ReferenceHandle, dense: Values, /) -> Values:
        self._validator.csr_gather(handle, dense)
        return np.array([dense[cell] for cell in handle.cells], dense.dtype)

    @np.errstate(all="ignore")
    def csr_scatter_add(self, handle: ReferenceHandle, values: Values, /) -> Values:
        self._validator.csr_scatter_add(handle, values)
        totals: defaultdict[Cell, complex] = defaultdict(int)
        for cell, value in zip(handle.cells, values.tolist(), strict=True):
            totals[cell] += value
        out = np.zeros(handle.shape, values.dtype)
        for cell, total in totals.items():
            out[cell] = total
        return out

    def csr_to_dense(self, handle: ReferenceHandle, values: Values, /) -> Values:
        self._validator.csr_to_dense(handle, values)
        out = np.zeros(handle.shape, values.dtype)
        for cell, value in zip(handle.cells, values, strict=True):
            out[cell] = value
        return out

    def csr_to_dense_backward(self, handle: ReferenceHandle, grad: Values, /) -> Values:
        self._validator.csr_to_dense_backward(handle, grad)
        last = {cell: entry for entry, cell in enumerate(handle.cells)}
        return np.array(
            [grad[cell] if last[cell] == entry else 0 for entry, cell in enumerate(handle.cells)], grad.dtype
        )

    # The optional kernels. NumPy's extremes propagate NaN, and its arg functions take the first.

    @np.errstate(all="ignore")
    def csr_extreme_matmul(self, handle: ReferenceHandle, values: Values, rhs: Values, op: str, /) -> Values:
        self._validator.csr_extreme_matmul(handle, values, rhs, op)
        out = np.zeros((handle.shape[0], rhs.shape[1]), rhs.dtype)
        for i, entries in _rows(handle).items():
            products = _row_products(handle, entries, values, rhs)
            out[i] = products.max(axis=0) if op == "max" else products.min(axis=0)
        return out

    @np.errstate(all="ignore")
    def csr_extreme_entries(self, handle: ReferenceHandle, values: Values, rhs: Values, op: str, /) -> Values:
        self._validator.csr_extreme_matmul(handle, values, rhs, op)
        out = np.full((handle.shape[0], rhs.shape[1]), -1, np.int64)
        for i, entries in _rows(handle).items():
            products = _row_products(handle, entries, values, rhs)
            out[i] = entries[0] + (products.argmax(axis=0) if op == "max" else products.argmin(axis=0))
        return out

    @np.errstate(all="ignore")
    def csr_softmax(self, handle: ReferenceHandle, scores: Values, /) -> Values:
        self._validator.csr_softmax(handle, scores)
        out = np.zeros(len(scores), scores.dtype)
        for entries in _rows(handle).values():
            row = _double(scores[entries])
            if row.max() != -np.inf:
                powers = np.exp(row - row.max())
                out[entries] = powers / powers.sum()
        return out

    @np.errstate(all="ignore")
    def csr_softmax_derivative(self, handle: ReferenceHandle, weights: Values, direction: Values, /) -> Values:
        self._validator.csr_softmax_derivative(handle, weights, direction)
        out = np.zeros(len(weights), weights.dtype)
        for entries in _rows(handle).values():
            y, g = _double(weights[entries]), _double(direction[entries])
            out[entries] = y * (g - (y * g).sum())
        return out
