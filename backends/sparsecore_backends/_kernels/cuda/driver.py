"""`Driver`: the launch shapes and parameters of our CUDA kernels, for any array library and runner.

Arguments are trusted. Values and dense operands may have one leading axis, of one length in all of them.
"""

from __future__ import annotations

import math
import struct
from collections.abc import Sequence
from typing import NamedTuple

from sparsecore.toolkit import HALF_DTYPES, Array, dtype_names

from ..pattern import CsrPattern, Matrix, Summand
from . import programs
from .library import Library, contiguous, fresh_copy
from .programs import Program
from .segments import Segments

_BLOCK, _WARP = 256, 32
GRID_LIMIT = 65535
"""The most blocks along y, which counts a batch, and along z."""


class Parameter(NamedTuple):
    """The bytes of a kernel parameter, and the arrays that must outlive its launch."""

    data: bytes
    arrays: tuple[Array, ...] = ()


def _size(number: int) -> Parameter:
    return Parameter(struct.pack("q", number))


def _struct(*fields: Parameter) -> Parameter:
    """Every field is made of 8-byte words, so there is no padding."""
    return Parameter(b"".join(field.data for field in fields), sum((field.arrays for field in fields), ()))


def _lanes(items: float) -> int:
    """Return the size of a group that has about one thread for each of `items`."""
    return min(_WARP, 1 << max(0, math.ceil(items) - 1).bit_length())


def _mean_length(pattern: CsrPattern) -> float:
    return pattern.nnz / max(1, pattern.shape[0])


class Driver:
    def __init__(self, library: Library) -> None:
        self._library = library
        self._xp = library.xp
        self._names = dtype_names(library.xp)

    # Parameters

    def _is_wide(self, *patterns: CsrPattern) -> bool:
        return any(pattern.indices.dtype == self._xp.int64 for pattern in patterns)

    def _indices(self, array: Array | None, wide: bool) -> Parameter:
        if array is None:
            return _size(0)
        array = self._xp.astype(array, self._xp.int64 if wide else self._xp.int32, copy=False)
        array = contiguous(self._library, array, array.itemsize)
        return Parameter(struct.pack("Q", self._library.address(array)), (array,))

    def _strided(self, array: Array, rank: int, vector: int = 1) -> Parameter:
        """Describe vectors (`rank` 1) or matrices (2), copying them if they cannot be read `vector` at a time."""
        library, item = self._library, array.itemsize
        if 0 in array.shape:
            return Parameter(struct.pack("Qqq", 0, 0, 0))
        strides = [stride if size > 1 else 0 for size, stride in zip(array.shape, library.strides(array), strict=True)]
        scattered = rank == 2 and array.shape[-1] > 1 and strides[-1] != item
        outer = [0, *(strides[:-1] if rank == 2 else strides)][-2:]
        if scattered or any(offset % (vector * item) for offset in (library.address(array), *outer)):
            # An operand that the batch shares is copied once.
            copy = fresh_copy(self._xp, array[:1, ...] if array.ndim > rank and outer[0] == 0 else array)
            return self._strided(copy, rank, vector)
        return Parameter(struct.pack("Qqq", library.address(array), outer[0] // item, outer[1] // item), (array,))

    def _segments(self, segments: Segments, wide: bool) -> Parameter:
        arrays = segments.bounds, segments.targets
        return _struct(_size(len(segments.targets)), *(self._indices(array, wide) for array in arrays))

    def _long_rows(self, segments: Segments, wide: bool) -> Parameter:
        arrays = segments.long_rows, segments.first_pieces
        return _struct(_size(len(segments.long_rows)), *(self._indices(array, wide) for array in arrays))

    def _empty(self, like: Array, shape: Sequence[int], for_sums: bool = False) -> Array:
        dtype = self._xp.float32 if for_sums and self._names[like.dtype] in HALF_DTYPES else like.dtype
        return self._xp.empty(tuple(shape), dtype=dtype, device=like.device)

    def _launch(
        self, program: Program, name: str, threads: int, batch: Sequence[int], *parameters: Parameter, tiles: int = 1
    ) -> None:
        grid = -(-threads // _BLOCK), math.prod(batch), min(tiles, GRID_LIMIT)
        if all(grid):
            data = [parameter.data for parameter in parameters]
            self._library.runner().launch(program, name, grid, _BLOCK, self._library.stream(), data)

    # Kernels

    def matmul(self, matrix: Matrix, order: Array | None, segments: Segments, rhs: Array, op: str) -> Array:
        """If there is an `order`, entry `e` has the value `matrix.values[order[e]]`."""
        pattern, values = matrix
        batch, width = rhs.shape[:-2], rhs.shape[-1]
        dtype, wide = self._names[rhs.dtype], self._is_wide(pattern)
        vector = programs.vector_length(dtype, width)
        program = programs.matmul(dtype, wide, vector, op)
        out = self._empty(rhs, (*batch, pattern.shape[0], width))
        partial = self._strided(self._empty(rhs, (*batch, len(segments.places), width), for_sums=True), 2)
        entries = self._segments(segments, wide), self._indices(pattern.indices, wide), self._indices(order, wide)
        operands = *entries, self._strided(values, 1), self._strided(rhs, 2, vector), partial, self._strided(out, 2)
        count = len(segments.targets)
        if width == 1 and op == "sum":
            lanes = _lanes(_mean_length(pattern) / 2)
            self._launch(program, "spmv", count * lanes, batch, _size(lanes), *operands)
        else:
            lanes = _lanes(width // vector)
            tiles = -(-width // (lanes * vector))
            self._launch(program, "spmm", count * lanes, batch, _size(lanes), _size(width), *operands, tiles=tiles)
        long_rows, threads = self._long_rows(segments, wide), len(segments.long_rows) * width
        self._launch(program, "join_pieces", threads, batch, _size(width), long_rows, partial, operands[-1])
        return out

    def sampled_matmul(self, pattern: CsrPattern, rows: Array, lhs: Array, rhs_t: Array) -> Array:
        batch, width = lhs.shape[:-2], lhs.shape[-1]
        dtype, wide = self._names[lhs.dtype], self._is_wide(pattern)
        vector, out = programs.vector_length(dtype, width), self._empty(lhs, (*batch, pattern.nnz))
        # Two vectors for each lane halve the shuffles, and a group still reads whole cache lines.
        lanes = _lanes(width / vector / 2)
        self._launch(
            programs.sddmm(dtype, wide, vector),
            "sddmm",
            -(-pattern.nnz // programs.SDDMM_ENTRIES) * lanes,
            batch,
            *map(_size, (lanes, width, pattern.nnz)),
            *(self._indices(array, wide) for array in (rows, pattern.indices)),
            *(self._strided(dense, 2, vector) for dense in (lhs, rhs_t)),
            self._strided(out, 1),
        )
        return out

    def sampled_sparse_matmul(self, mask: CsrPattern, rows: Array, left: Matrix, right_t: Matrix) -> Array:
        """The factors are canonical."""
        batch, wide = left.values.shape[:-1], self._is_wide(mask, left.pattern, right_t.pattern)
        out = self._empty(left.values, (*batch, mask.nnz))
        lanes = _lanes(min(_mean_length(left.pattern), _mean_length(right_t.pattern)) / 2)
        factors = [
            _struct(self._indices(pattern.indptr, wide), self._indices(pattern.indices, wide), self._strided(values, 1))
            for pattern, values in (left, right_t)
        ]
        self._launch(
            programs.sampled_sparse_matmul(self._names[out.dtype], wide),
            "sampled_sparse_matmul",
            mask.nnz * lanes,
            batch,
            *map(_size, (lanes, mask.nnz)),
            *(self._indices(array, wide) for array in (rows, mask.indices)),
            *factors,
            self._strided(out, 1),
        )
        return out

    def add(self, output: CsrPattern, rows: Array, sides: Sequence[tuple[Summand, Array | None]]) -> Array:
        """Each summand comes with the order that sorts its rows, unless they are sorted."""
        like, wide = sides[0][0].values, self._is_wide(output, *(side.pattern for side, _ in sides))
        out = self._empty(like, (*like.shape[:-1], output.nnz))
        summands = [
            _struct(
                *(self._indices(array, wide) for array in (side.pattern.indptr, order, side.slots)),
                self._strided(side.values, 1),
                Parameter(struct.pack("dd", side.factor.real, side.factor.imag)),
            )
            for side, order in sides
        ]
        parameters = _size(output.nnz), self._indices(rows, wide), *summands, self._strided(out, 1)
        self._launch(
            programs.add(self._names[out.dtype], wide), "planned_add", output.nnz, like.shape[:-1], *parameters
        )
        return out

    def softmax(self, pattern: CsrPattern, segments: Segments, *arrays: Array) -> Array:
        """Return the softmax of one array, or its derivative from two: the weights and a direction."""
        like, wide = arrays[0], self._is_wide(pattern)
        pieces = len(segments.places)
        program = programs.softmax(self._names[like.dtype], wide, derivative=len(arrays) == 2)
        batch, out = like.shape[:-1], self._empty(like, like.shape)
        lanes = _lanes(_mean_length(pattern) / 2)
        partial = self._strided(self._empty(like, (*batch, pieces, 2), for_sums=True), 2)
        operands = _struct(*(self._strided(array, 1) for array in (like, arrays[-1], out)))
        split, threads = self._segments(segments, wide), len(segments.targets) * lanes
        self._launch(program, "whole_rows", threads, batch, _size(lanes), split, operands, partial)
        places = [self._indices(array, wide) for array in (segments.places, segments.owners)]
        rest = *places, split, self._long_rows(segments, wide), operands, partial
        self._launch(program, "pieces", pieces * _WARP, batch, _size(_WARP), _size(pieces), *rest)
        return out
