"""The matrix that a Matrix Market file describes."""

from __future__ import annotations

from typing import Any, NamedTuple, TextIO

import numpy as np
from numpy.typing import NDArray

from .._contract.dtypes import index_dtype
from .._contract.errors import FormatError
from .._csr.converting.inputs import Inputs
from .._pattern.index_ops import IndexOps
from .._validate.sizes import host_memory, require_memory
from .footprint import require_entries
from .mtx_text import Block, Header, read_blocks, read_header


class Coordinates(NamedTuple):
    rows: NDArray[np.signedinteger]
    columns: NDArray[np.signedinteger]
    values: NDArray[Any]
    shape: tuple[int, int]


def _values(table: NDArray[np.void], header: Header) -> NDArray[Any]:
    if header.field == "pattern":
        return np.ones(len(table), np.int8)
    if header.field != "complex":
        return table["value"]
    # Not `real + 1j * imag`, which turns an infinite part into NaN.
    return np.stack([table["real part"], table["imaginary part"]], axis=1).view(np.complex128)[:, 0]


def _with_mirrors(listed: int, header: Header) -> int:
    """Return the entries that the listed ones make, if the diagonal, which has no mirror images, is full."""
    return listed if header.symmetry == "general" else max(listed, 2 * listed - header.shape[0])


def _check_entries(block: Block, header: Header) -> None:
    rows, columns = block.table["row"], block.table["column"]
    block.reject(
        (rows < 1) | (columns < 1),
        lambda entry: f"indices count from 1; got row {entry['row']}, column {entry['column']}.",
    )
    block.reject(
        (rows > header.shape[0]) | (columns > header.shape[1]),
        lambda entry: (
            f"row {entry['row']}, column {entry['column']} is outside the {header.shape[0]}x{header.shape[1]} matrix."
        ),
    )
    if header.symmetry == "skew-symmetric":
        block.reject(
            (rows == columns) & (_values(block.table, header) != 0),
            lambda entry: f"a skew-symmetric matrix has a zero diagonal; got a value in row {entry['row']}.",
        )


def _read_coordinates(stream: TextIO, header: Header) -> Coordinates:
    # The memory that a false claim sets aside is never touched.
    dtype: np.dtype[np.signedinteger] = index_dtype(np, header.shape, header.entries)
    rows, columns = np.empty(header.entries, dtype), np.empty(header.entries, dtype)
    values, done = np.empty(header.entries, _values(np.empty(0, header.columns), header).dtype), 0
    for block in read_blocks(stream, header):
        _check_entries(block, header)
        table, places = block.table, slice(done, done + len(block.table))
        done = places.stop
        rows[places], columns[places], values[places] = table["row"] - 1, table["column"] - 1, _values(table, header)
    return Coordinates(rows, columns, values, header.shape)


def _read_nonzeros(op: str, stream: TextIO, header: Header) -> tuple[NDArray[np.intp], NDArray[Any]]:
    """Return the places of the nonzeros in a dense listing, and their values. Zeros are dropped as they are read."""
    places, values = [np.empty(0, np.intp)], [_values(np.empty(0, header.columns), header)]
    seen = kept = 0
    for block in read_blocks(stream, header):
        listed = _values(block.table, header)
        nonzero = np.flatnonzero(listed)
        places.append(seen + nonzero)
        values.append(listed[nonzero])
        seen, kept = seen + len(listed), kept + len(nonzero)
        require_entries(op, f"a matrix of at least {kept} entries", _with_mirrors(kept, header), listed.itemsize)
    return np.concatenate(places), np.concatenate(values)


def _array_entries(stored: NDArray[np.intp], values: NDArray[Any], header: Header) -> Coordinates:
    """Locate the places of a dense listing: by columns, and only the lower triangle under a symmetry."""
    size = header.shape[0]
    if header.symmetry == "general":
        columns, rows = np.divmod(stored, max(size, 1))
    else:
        ends = np.cumsum(np.arange(size - (header.symmetry == "skew-symmetric"), 0, -1))
        columns = np.searchsorted(ends, stored, side="right")
        rows = size - (ends[columns] - stored)
    return Coordinates(rows, columns, values, header.shape)


def _check_one_triangle(entries: Coordinates, symmetry: str) -> None:
    """Refuse a cell that is listed on both sides of the diagonal: mirroring would count it twice."""
    rows, columns, _, shape = entries
    upper = rows < columns
    if not upper.any() or not (rows > columns).any():
        return
    order = IndexOps(np).sort_order(np.maximum(rows, columns), np.minimum(rows, columns), shape)
    rows, columns = rows[order], columns[order]
    twice = np.flatnonzero((rows[1:] == columns[:-1]) & (columns[1:] == rows[:-1]) & (rows[1:] != columns[1:]))
    if len(twice):
        row, column = rows[twice[0]] + 1, columns[twice[0]] + 1
        raise FormatError(
            f"a {symmetry} file lists one triangle, but both ({row}, {column}) and ({column}, {row}) are "
            "there. If it lists the whole matrix, its banner should say general."
        )


def _mirrored(entries: Coordinates, symmetry: str) -> Coordinates:
    _check_one_triangle(entries, symmetry)
    rows, columns, values, shape = entries
    off = rows != columns
    mirror = values[off]
    if symmetry == "skew-symmetric":
        if mirror.dtype == np.int64 and (mirror == np.iinfo(np.int64).min).any():
            raise FormatError("the mirror image of -2**63 is too large to hold exactly.")
        mirror = -mirror
    elif symmetry == "hermitian":
        mirror = mirror.conj()
    return Coordinates(
        np.concatenate([rows, columns[off]]),
        np.concatenate([columns, rows[off]]),
        np.concatenate([values, mirror]),
        shape,
    )


def read_mtx(inputs: Inputs, stream: TextIO) -> Coordinates:
    op, header = inputs.op, read_header(stream)
    inputs.require_rows(header.shape[0])
    claim = f"the header's claim of {header.entries} entries"
    value_size = _values(np.empty(0, header.columns), header).itemsize
    if header.coordinate:
        require_entries(op, claim, _with_mirrors(header.entries, header), value_size)
        entries = _read_coordinates(stream, header)
    else:
        require_memory(op, claim, header.entries * value_size, host_memory())
        entries = _array_entries(*_read_nonzeros(op, stream, header), header)
    if header.symmetry != "general":
        entries = _mirrored(entries, header.symmetry)
    # Whoever has since written other numbers into the file means them.
    if header.is_boolean and np.isin(entries.values, (0, 1)).all():
        entries = entries._replace(values=entries.values.astype(bool))
    return entries
