"""`IndexOps`: the arithmetic of index arrays, on any array-API namespace."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from .._contract.aliases import Array, Namespace, Shape
from .._contract.dtypes import INT64_MAX, index_dtype
from .._contract.errors import SizeError


class Merge(NamedTuple):
    """Coordinates sorted by row and column, with duplicates merged."""

    indptr: Array
    indices: Array
    order: Array
    """The stable sorting permutation."""
    slots: Array | None
    """The merged entry that each sorted coordinate falls in; None if there were no duplicates."""


_MANY_ROWS = 1 << 16


class IndexOps:
    """The steps that patterns are built from. They stay on their arguments' device, and write no array.

    Examples
    --------
    >>> index = IndexOps(np)
    >>> indptr = index.offsets(np.array([2, 0, 1]))
    >>> indptr, index.entry_rows(indptr)
    (array([0, 2, 2, 3]), array([0, 0, 2]))
    """

    def __init__(self, xp: Namespace) -> None:
        self.xp = xp

    @property
    def largest(self) -> int:
        """The largest integer that the library holds now. In some, such as JAX by default, int64 means 32 bits."""
        return int(self.xp.iinfo(self.xp.zeros(0, dtype=self.xp.int64).dtype).max)

    def require_countable(self, what: str, count: float) -> None:
        """Raise `SizeError` if the library's integers cannot count this far."""
        if count > 2**31 - 1 and count > self.largest:
            raise SizeError(
                f"{what} would need integers up to {int(count)}, but this array library's end at {self.largest}. "
                "Turn on its 64-bit integers."
            )

    def numbers_cells(self, shape: Shape) -> bool:
        """Tell whether `row * columns + column` fits the library's integers."""
        return shape[0] * shape[1] < 2**31 or shape[0] * shape[1] <= self.largest

    def total(self, lengths: Array) -> int:
        """Return the sum of some lengths, or raise `SizeError` if it would wrap."""
        if self.largest < INT64_MAX:
            # The sum is rounded, so leave it a margin.
            rounded = float(self.xp.sum(self.xp.astype(lengths, self.xp.float32)))
            self.require_countable("This operation", 1.001 * rounded)
        return int(self.xp.sum(self.wide(lengths)))

    def wide(self, array: Array) -> Array:
        """Return integers or booleans as int64."""
        return self.xp.astype(array, self.xp.int64, copy=False)

    def count_up(self, stop: int, like: Array) -> Array:
        """Return `0, ..., stop - 1` on the device of `like`, if it has one."""
        return self.xp.arange(stop, dtype=self.xp.int64, device=getattr(like, "device", None))

    def lengths(self, indptr: Array) -> Array:
        """Return the length of each row."""
        return self.wide(indptr[1:] - indptr[:-1])

    def offsets(self, lengths: Array) -> Array:
        """Return the indptr of rows of these lengths."""
        return self.xp.cumulative_sum(self.wide(lengths), include_initial=True)

    def entry_rows(self, indptr: Array) -> Array:
        """Return the row of each entry."""
        rows = indptr.shape[0] - 1
        if rows > _MANY_ROWS and rows > 4 * (nnz := int(indptr[-1])):
            # Mostly empty rows: allocate nothing as long as them.
            entries = self.xp.arange(nnz, dtype=indptr.dtype, device=indptr.device)
            return self.wide(self.xp.searchsorted(indptr, entries, side="right")) - 1
        return self.xp.repeat(self.count_up(rows, indptr), self.lengths(indptr))

    def row_offsets(self, sorted_rows: Array, count: int) -> Array:
        """Return the indptr of `count` rows, from the row of each entry."""
        xp, nnz, device = self.xp, sorted_rows.shape[0], sorted_rows.device
        if count <= nnz:
            return xp.searchsorted(self.wide(sorted_rows), self.count_up(count + 1, sorted_rows))
        # Mostly empty rows: allocate nothing as long as them but the result.
        ends = xp.asarray([-1, count], dtype=xp.int64, device=device)
        gaps = self.lengths(xp.concat([ends[:1], self.wide(sorted_rows), ends[1:]]))
        return xp.repeat(xp.arange(nnz + 1, dtype=index_dtype(xp, (count, 0), nnz), device=device), gaps)

    def expand_ranges(self, starts: Array, lengths: Array) -> tuple[Array, Array]:
        """Concatenate the ranges `starts[i] + arange(lengths[i])`; return each element's `i`, and the elements."""
        offsets = self.offsets(lengths)
        owners = self.entry_rows(offsets)
        shifts = self.wide(starts) - offsets[:-1]
        return owners, self.xp.take(shifts, owners) + self.count_up(owners.shape[0], starts)

    def run_starts(self, *keys: Array) -> Array:
        """Mark each position where any of the key arrays differs from the position before."""
        xp, count = self.xp, keys[0].shape[0]
        first = xp.ones(min(1, count), dtype=xp.bool, device=keys[0].device)
        if count < 2:
            return first
        changed = keys[0][1:] != keys[0][:-1]
        for key in keys[1:]:
            changed = changed | (key[1:] != key[:-1])
        return xp.concat([first, changed])

    def distinct(self, keys: Array) -> Array:
        """Return the distinct keys, sorted, which `unique_values` does not promise."""
        keys = self.xp.sort(keys, stable=False)
        return keys[self.run_starts(keys)]

    def compacted(self, *columns: Array) -> tuple[Array, list[Array]]:
        """Return the columns that some patterns use, and each one's indices into those."""
        used = self.distinct(self.xp.concat(columns))
        return used, [self.xp.searchsorted(used, self.xp.astype(part, used.dtype, copy=False)) for part in columns]

    @staticmethod
    def is_wide(columns: int, rows: int, nnz: int) -> bool:
        """Tell whether the empty columns are so many that a buffer as long as a row would set the cost."""
        return columns > 4 * (rows + nnz)

    def is_last_of_its_cell(self, cells: Array, count: int, scatter_reduce: Callable[..., Array]) -> Array:
        """Mark the entries that no later duplicate shadows, given which of `count` cells each one falls in."""
        entries = self.count_up(cells.shape[0], cells)
        return self.xp.take(scatter_reduce(entries, cells, count, "max"), cells) == entries

    def is_canonical(self, rows: Array, columns: Array) -> bool:
        """Tell whether entries that are grouped by row have strictly increasing columns in each."""
        if rows.shape[0] < 2:
            return True
        return bool(self.xp.all((columns[1:] > columns[:-1]) | (rows[1:] != rows[:-1])))

    def sort_order(self, rows: Array, columns: Array, shape: Shape) -> Array:
        """Return the permutation that sorts coordinates by row and column, stably."""
        xp, count = self.xp, max(1, rows.shape[0])
        if not self.numbers_cells(shape):
            by_column = xp.argsort(columns, stable=True)
            return xp.take(by_column, xp.argsort(xp.take(rows, by_column), stable=True))
        keys = self.wide(rows) * shape[1] + self.wide(columns)
        if not self.numbers_cells((shape[0] * count, shape[1])):
            return xp.argsort(keys, stable=True)
        # Keys that end in their own position need no stable sort, which is the slower.
        keys = keys * count + self.count_up(rows.shape[0], rows)
        return xp.sort(keys, stable=False) % count

    def distinct_cells(self, rows: Array, columns: Array, shape: Shape) -> tuple[Array, Array]:
        """Return the rows and columns of the distinct cells, sorted."""
        if self.numbers_cells(shape):
            width = max(1, shape[1])
            keys = self.distinct(self.wide(rows) * width + self.wide(columns))
            return keys // width, keys % width
        order = self.sort_order(rows, columns, shape)
        rows, columns = self.xp.take(rows, order), self.xp.take(columns, order)
        first = self.run_starts(rows, columns)
        return rows[first], columns[first]

    def finder(self, indptr: Array, indices: Array, shape: Shape) -> Callable[[Array, Array], Array]:
        """For a pattern with sorted rows, return a function of cells' rows and columns.

        It gives the first entry that is not before each cell: the cell's own, if it has one.
        """
        xp = self.xp
        if self.numbers_cells(shape):
            keys = self.entry_rows(indptr) * shape[1] + self.wide(indices)
            return lambda rows, columns: xp.searchsorted(keys, self.wide(rows) * shape[1] + self.wide(columns))
        halvings = int(xp.max(self.lengths(indptr))).bit_length()

        def bisect(rows: Array, columns: Array) -> Array:
            low, high = self.wide(xp.take(indptr, rows)), self.wide(xp.take(indptr, rows + 1))
            for _ in range(halvings):
                middle = low + (high - low) // 2
                before = (low < high) & (xp.take(indices, middle % indices.shape[0]) < columns)
                low, high = xp.where(before, middle + 1, low), xp.where(before, high, middle)
            return low

        return bisect

    def sort_coordinates(self, rows: Array, columns: Array, shape: Shape) -> Merge:
        """Sort coordinates and merge duplicates. Returns `indptr`, `indices`, and then what `Sort` describes."""
        xp, order = self.xp, self.sort_order(rows, columns, shape)
        rows, columns = xp.take(rows, order), xp.take(columns, order)
        first = self.run_starts(rows, columns)
        if bool(xp.all(first)):
            return Merge(self.row_offsets(rows, shape[0]), columns, order, None)
        slots = self.offsets(first)[1:] - 1
        return Merge(self.row_offsets(rows[first], shape[0]), columns[first], order, slots)
