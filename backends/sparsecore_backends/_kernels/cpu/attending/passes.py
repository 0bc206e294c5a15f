"""Attention in one pass over the rows, and its gradients in one over the rows and one over the columns.

The backward passes find the weights again. Between them, each row and head keeps three numbers: its largest score, one
over its total, and the mean of its weights' gradients. Both passes round a score alike, as they use one layout.
"""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from ...pattern import CsrPattern
from ..base import CACHE_LINE, CpuBase, aligned_empty, computed_dtype, optional_kernel
from ..runtime import simd
from ..runtime.launch import Kernel, kernel
from ..runtime.lowering import named_helper
from ..runtime.parts import Buffer, row_share, row_span, unsigned
from . import by_heads, by_tiles
from .layout import Layout, Lines


def _softmax(layout: Layout) -> Any:
    slots, lanes = layout.heads * layout.rows, layout.lanes

    def softmax(scores: Buffer, size: Any) -> tuple[Any, Any]:
        """Make weights of the scores, in place. Return each slot's shift and factor."""
        top, total = simd.full(scores, np.finfo(scores.dtype).min, lanes), simd.zeros(scores, lanes)
        for at in range(unsigned(0), size, unsigned(lanes)):
            top = simd.maximum(simd.load_flat(scores, at, lanes), top)
        top = simd.maximum_of_every(slots, top)
        for at in range(unsigned(0), size, unsigned(lanes)):
            powers = simd.exp(simd.subtract(simd.load_flat(scores, at, lanes), top))
            simd.store_flat(scores, at, powers)
            total = simd.add(total, powers)
        # A total is NaN, at least 1, or 0 if there is nothing to weigh.
        ones = simd.full(scores, 1.0, lanes)
        factor = simd.divide(ones, simd.maximum(ones, simd.total_of_every(slots, total)))
        for at in range(unsigned(0), size, unsigned(lanes)):
            simd.store_flat(scores, at, simd.multiply(simd.load_flat(scores, at, lanes), factor))
        return top, factor

    return named_helper(f"{layout.name}_softmax", softmax)


@functools.cache
def forward(layout: Layout) -> Kernel:
    name, heads, rows, lanes, dots, mix = layout
    softmax = _softmax(layout)

    @kernel(outputs=1, variant=name)
    def attend(
        part: int,
        parts: int,
        indptr: Buffer,
        indices: Buffer,
        masks: Buffer,
        longest: int,
        scale: Any,
        q: Buffer,
        k: Buffer,
        v: Buffer,
        out: Buffer,
    ) -> None:
        first, last = row_share(indptr, part, parts)
        weights, spare = np.empty(longest * heads * rows + lanes, type(scale)), np.zeros(rows * q.shape[2], type(scale))
        for head in range(unsigned(0), unsigned(len(q)), unsigned(heads)):
            for line in range(first, last):
                start, stop = row_span(indptr, line)
                unit = head, line, start, stop, indices, masks
                dots(unit, q, k, scale, -np.inf, spare, weights)
                softmax(weights, (stop - start) * unsigned(heads * rows))
                mix(unit, weights, v, out)

    return attend


@functools.cache
def backward_by_rows(layout: Layout) -> Kernel:
    name, heads, rows, lanes, dots, mix = layout
    softmax, slots = _softmax(layout), heads * rows

    @kernel(outputs=2, variant=name)
    def attend_back_by_rows(
        part: int,
        parts: int,
        indptr: Buffer,
        indices: Buffer,
        masks: Buffer,
        longest: int,
        scale: Any,
        q: Buffer,
        k: Buffer,
        v: Buffer,
        grad: Buffer,
        kept: Buffer,
        of_q: Buffer,
    ) -> None:
        first, last = row_share(indptr, part, parts)
        weights, slopes = np.empty(longest * slots + lanes, kept.dtype), np.empty(longest * slots + lanes, kept.dtype)
        spare, three = np.zeros(rows * max(q.shape[2], v.shape[2]), kept.dtype), np.empty(3 * lanes, kept.dtype)
        for head in range(unsigned(0), unsigned(len(q)), unsigned(heads)):
            for line in range(first, last):
                start, stop = row_span(indptr, line)
                unit, size = (head, line, start, stop, indices, masks), (stop - start) * unsigned(slots)
                dots(unit, q, k, scale, -np.inf, spare, weights)
                dots(unit, grad, v, 1.0, 0.0, spare, slopes)
                top, factor = softmax(weights, size)
                mean = simd.zeros(kept, lanes)
                for at in range(unsigned(0), size, unsigned(lanes)):
                    mean = simd.multiply_add(
                        simd.load_flat(weights, at, lanes), simd.load_flat(slopes, at, lanes), mean
                    )
                mean = simd.total_of_every(slots, mean)
                for at in range(unsigned(0), size, unsigned(lanes)):
                    scaled = simd.multiply(simd.load_flat(weights, at, lanes), simd.splat(scale, lanes))
                    simd.store_flat(
                        slopes, at, simd.multiply(scaled, simd.subtract(simd.load_flat(slopes, at, lanes), mean))
                    )
                mix(unit, slopes, k, of_q)
                for which, numbers in enumerate((top, factor, mean)):
                    simd.store_flat(three, which * lanes, numbers)
                    for row in range(rows):
                        place = unsigned(3) * head + unsigned(which * heads)
                        mine = simd.load_flat(three, which * lanes + row, heads)
                        simd.store(kept, line * unsigned(rows) + unsigned(row), place, mine)

    return attend_back_by_rows


@functools.cache
def backward_by_columns(layout: Layout) -> Kernel:
    """Its lines are those of the transpose."""
    name, heads, rows, lanes, dots, mix = layout
    slots = heads * rows

    def recall(kept: Buffer, row: Any, head: Any, which: int) -> Any:
        return simd.repeated(simd.load(kept, row, unsigned(3) * head + unsigned(which * heads), heads), slots)

    recall = named_helper(f"{name}_recall", recall)

    @kernel(outputs=2, variant=name)
    def attend_back_by_columns(
        part: int,
        parts: int,
        indptr: Buffer,
        indices: Buffer,
        masks: Buffer,
        longest: int,
        scale: Any,
        q: Buffer,
        k: Buffer,
        v: Buffer,
        grad: Buffer,
        kept: Buffer,
        of_k: Buffer,
        of_v: Buffer,
    ) -> None:
        first, last = row_share(indptr, part, parts)
        weights, slopes = np.empty(longest * slots + lanes, kept.dtype), np.empty(longest * slots + lanes, kept.dtype)
        factors = np.zeros(longest * slots + lanes, kept.dtype)
        spare = np.zeros(rows * max(q.shape[2], v.shape[2]), kept.dtype)
        for head in range(unsigned(0), unsigned(len(q)), unsigned(heads)):
            for line in range(first, last):
                start, stop = row_span(indptr, line)
                unit = head, line, start, stop, indices, masks
                dots(unit, k, q, scale, -np.inf, spare, weights)
                dots(unit, v, grad, 1.0, 0.0, spare, slopes)
                for entry in range(start, stop):
                    at, row = (entry - start) * unsigned(slots), indices[entry]
                    simd.store_flat(
                        weights, at, simd.subtract(simd.load_flat(weights, at, slots), recall(kept, row, head, 0))
                    )
                    simd.store_flat(factors, at, recall(kept, row, head, 1))
                    simd.store_flat(
                        slopes, at, simd.subtract(simd.load_flat(slopes, at, slots), recall(kept, row, head, 2))
                    )
                for at in range(unsigned(0), (stop - start) * unsigned(slots), unsigned(lanes)):
                    mine = simd.multiply(
                        simd.exp(simd.load_flat(weights, at, lanes)), simd.load_flat(factors, at, lanes)
                    )
                    simd.store_flat(weights, at, mine)
                    scaled = simd.multiply(mine, simd.splat(scale, lanes))
                    simd.store_flat(slopes, at, simd.multiply(scaled, simd.load_flat(slopes, at, lanes)))
                mix(unit, slopes, q, of_k)
                mix(unit, weights, grad, of_v)

    return attend_back_by_columns


def _rows(pattern: CsrPattern) -> Lines:
    return Lines(pattern.indptr, pattern.indices, np.empty(0, np.uint16), int(np.diff(pattern.indptr).max(initial=0)))


class _Job:
    """The layout and the operands of one call. Widths that are no multiple of a vector are padded with zeros."""

    def __init__(self, kernels: CpuBase, patterns: list[CsrPattern], scale: float, *operands: Buffer) -> None:
        self._kernels = kernels
        operands = tuple(map(kernels.readable, operands))
        self.dtype, computed = operands[0].dtype, computed_dtype(operands[0].dtype)
        line = CACHE_LINE // computed.itemsize
        self._step = line // 2 if any(-operand.shape[2] % line >= line // 2 for operand in operands) else line
        self._operands = computed.type(scale), *map(self._padded, operands)
        tiles = [by_tiles.find(kernels, pattern, line) for pattern in patterns]
        if all(tiles):
            self.layout, self.lines = by_tiles.layout(line, self._step), [found for found in tiles if found]
        else:
            heads = math.gcd(len(operands[0]), 4)
            span = math.gcd(max(2, 4 // heads) * line, *(operand.shape[2] for operand in self._operands[1:]))
            self.layout = by_heads.layout(heads, line // 2, self._step, span)
            self.lines = [pattern.plan(_rows) for pattern in patterns]

    def _padded(self, operand: Buffer) -> Buffer:
        *leading, width = operand.shape
        if width and width % self._step == 0 and operand.strides[2] == operand.itemsize and operand.flags.aligned:
            return operand
        padded = np.zeros((*leading, max(self._step, width + -width % self._step)), operand.dtype)
        padded[..., :width] = operand
        return padded

    def run(self, pass_: Kernel, lines: Lines, given: tuple[Buffer, ...], *results: Buffer) -> None:
        rooms = [self._padded(result) for result in results]
        heads, _, width = self._operands[1].shape
        work = (len(lines.indices) + 4 * len(lines.indptr)) * self.layout.rows * heads * (4 + width // 4)
        self._kernels.team.run(pass_, work, *lines, *self._operands, *given, *rooms)
        for result, room in zip(results, rooms, strict=True):
            if room is not result:
                result[...] = room[..., : result.shape[2]]


@optional_kernel
def attention(kernels: CpuBase, pattern: CsrPattern, q: Buffer, k: Buffer, v: Buffer, scale: float) -> Buffer:
    job, shape = _Job(kernels, [pattern], scale, q, k, v), (*q.shape[:2], v.shape[2])
    out = aligned_empty(shape[0] * shape[1], shape[2], job.dtype).reshape(shape)
    job.run(forward(job.layout), job.lines[0], (), out)
    return out


@optional_kernel
def attention_gradients(
    kernels: CpuBase, pattern: CsrPattern, grad: Buffer, q: Buffer, k: Buffer, v: Buffer, scale: float
) -> Buffer:
    job = _Job(kernels, [pattern, pattern.plan(kernels.transposed)[0]], scale, q, k, v, grad)
    ends = np.cumsum([operand.shape[1] * operand.shape[2] for operand in (q, k, v)])
    out = aligned_empty(len(q), int(ends[-1]), job.dtype)
    of_q, of_k, of_v = (part.reshape(like.shape) for part, like in zip(np.hsplit(out, ends), (q, k, v), strict=False))
    kept = np.empty((pattern.shape[0] + job.layout.rows, 3 * len(q)), computed_dtype(job.dtype))
    job.run(backward_by_rows(job.layout), job.lines[0], (kept,), of_q)
    job.run(backward_by_columns(job.layout), job.lines[1], (kept,), of_k, of_v)
    return out
