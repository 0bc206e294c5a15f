"""`CheckedSubsets`: the selections of a checked backend. Plain loops say which entries each must return."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from ..._contract.aliases import Array, Shape
from .judge import Pair
from .patterns import CheckedPatterns, own_handle

Picks: TypeAlias = list[tuple[int, int, int]]
"""The row, the column and the source of each entry of a result, in order."""


class CheckedSubsets(CheckedPatterns):
    def _csr_take_rows(self, call: Callable[..., Any], handle: Pair, rows: Array, values: Array | None) -> Any:
        indptr, indices = self._reference.csr_indices(handle.reference)
        picks = [
            (place, indices[entry], entry)
            for place, row in enumerate(self._judge.host(rows))
            for entry in range(indptr[row], indptr[row + 1])
        ]
        shape = rows.shape[0], self.csr_shape(handle)[1]
        return self._subset("csr_take_rows", call(own_handle(handle), rows, values), values, picks, shape)

    def _csr_take_columns(self, call: Callable[..., Any], handle: Pair, columns: Array, values: Array | None) -> Any:
        places = defaultdict(list)
        for place, column in enumerate(self._judge.host(columns)):
            places[column].append(place)
        picks = [(row, place, entry) for row, column, entry in self._entries(handle) for place in places[column]]
        shape = self.csr_shape(handle)[0], columns.shape[0]
        return self._subset("csr_take_columns", call(own_handle(handle), columns, values), values, picks, shape)

    def _csr_filter(self, call: Callable[..., Any], handle: Pair, keep: Array, values: Array | None) -> Any:
        picks = [pick for pick, mark in zip(self._entries(handle), self._judge.host(keep), strict=True) if mark]
        found = call(own_handle(handle), keep, values)
        return self._subset("csr_filter", found, values, picks, self.csr_shape(handle))

    def _csr_intersect(self, call: Callable[..., Any], left: Pair, right: Pair) -> Any:
        label, found = "csr_intersect", call(own_handle(left), own_handle(right))
        if found is NotImplemented:
            return found
        partners = {(row, column): entry for row, column, entry in self._entries(right)}
        picks = [pick for pick in self._entries(left) if pick[:2] in partners]
        self._judge.equal(label, "the right entries", self._judge.host(found[2]), [partners[p[:2]] for p in picks])
        return *self._subset(label, found[:2], None, picks, self.csr_shape(left)), found[2]

    def _entries(self, handle: Pair) -> Picks:
        rows, columns = self._coordinates(handle)
        return list(zip(rows, columns, range(len(rows)), strict=True))

    def _subset(self, label: str, found: Any, values: Array | None, picks: Picks, shape: Shape) -> Any:
        if found is NotImplemented:
            return found
        rows, columns, sources = np.array(picks, np.int64).reshape(-1, 3).T
        reference = self._reference.csr_from_indices(np.searchsorted(rows, np.arange(shape[0] + 1)), columns, shape)
        pair = self._judge.paired(label, found[0], reference)
        expected = sources if values is None else self._judge.host(values)[sources]
        self._judge.equal(label, "entries" if values is None else "values", self._judge.host(found[1]), expected)
        return pair, found[1]
