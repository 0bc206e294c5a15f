"""This machine's limits, and the least time in which they allow each operation."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

import sparsecore as sc
from sparsecore._cli.timing import best_time
from sparsecore_backends._kernels.cpu.base import aligned_empty
from sparsecore_backends._kernels.cpu.runtime import simd
from sparsecore_backends._kernels.cpu.runtime.launch import Team, kernel
from sparsecore_backends._kernels.cpu.runtime.parts import Buffer, even_share

from .problem import WIDTHS, Problem

_SOURCE = Path(__file__).read_text(encoding="utf-8")
_LANES, _STEPS = 32, 1_000_000


@kernel(outputs=1, variant=_SOURCE)
def _read(part: int, parts: int, passes: int, data: Buffer, out: Buffer) -> None:
    first, last = even_share(len(data), part, parts)
    low = high = simd.zeros(data, _LANES)
    for _ in range(passes):
        for row in range(first, last):
            low, high = simd.add(low, simd.load(data, row, 0, low)), simd.add(high, simd.load(data, row, _LANES, low))
    out[part] = simd.total(simd.add(low, high))


@kernel(outputs=1, variant=_SOURCE)
def _multiply_add(part: int, parts: int, data: Buffer, out: Buffer) -> None:
    """Twelve registers of AVX2 hold sums, which is enough to hide the latency."""
    a, b, c = simd.load(data, 0, 0, _LANES), simd.load(data, 1, 0, _LANES), simd.load(data, 2, 0, _LANES)
    factor = simd.splat(data[3, 0], _LANES)
    for _ in range(_STEPS):
        a, b, c = (
            simd.multiply_add(a, factor, factor),
            simd.multiply_add(b, factor, factor),
            simd.multiply_add(c, factor, factor),
        )
    out[part] = simd.total(simd.add(simd.add(a, b), c))


class Machine(NamedTuple):
    multiply_adds: float
    """In float32, each second."""
    bandwidths: dict[int, float]
    """Bytes read each second, by the size of the data."""

    def least_time(self, size: float, multiply_adds: float) -> float:
        """Data is granted the speed of the next smaller size, so that this stays a lower bound."""
        bandwidth = self.bandwidths[max(known for known in self.bandwidths if known <= max(size, min(self.bandwidths)))]
        return max(size / bandwidth, multiply_adds / self.multiply_adds)

    def __str__(self) -> str:
        reads = ", ".join(f"{rate / 1e9:.0f} GB/s from {size >> 20} MiB" for size, rate in self.bandwidths.items())
        return f"{self.multiply_adds / 1e9:.0f} G multiply-adds/s in float32; reads {reads}"


def measure_machine(threads: int) -> Machine:
    run, out, bandwidths = partial(Team(lambda: threads).run, parts=threads), np.zeros(threads, np.float32), {}
    for size in (1 << 20, 1 << 22, 1 << 24, 1 << 26, 1 << 29):
        data, passes = aligned_empty(size // (8 * _LANES), 2 * _LANES, out.dtype), max(1, (1 << 26) // size)
        data[...] = 0.5
        run(_read, 10**9, passes, data, out)
        bandwidths[size] = passes * size / best_time(partial(run, _read, 10**9, passes, data, out), 0.5)
    run(_multiply_add, 10**9, data, out)
    seconds = best_time(partial(run, _multiply_add, 10**9, data, out), 0.5)
    return Machine(threads * 3 * _LANES * _STEPS / seconds, bandwidths)


def demands(p: Problem) -> dict[str, tuple[float, float]]:
    """Return the bytes that each operation must touch, once each, and its multiply-adds as if in float32."""
    a, b, item = p.a, p.right, p.dtype.itemsize
    left, right, summand = (sc.CsrTensor.from_scipy(matrix) for matrix in (a, b, p.summand))

    def sparse(*counts: int) -> int:
        return sum(count * (4 + item) + 4 * p.rows for count in counts)

    def dense(width: int, passes: int = 1) -> tuple[float, float]:
        return passes * (sparse(a.nnz) + (p.rows + p.columns) * width * item), passes * a.nnz * width * item / 4

    terms, union = float(np.diff(b.indptr)[a.indices].sum()) * item / 4, (left + summand).nnz
    product = sparse(a.nnz, b.nnz, left.backend.csr_nnz(left.backend.csr_product_pattern(left.handle, right.handle)))
    return {
        "spmv": dense(1),
        **{f"spmm{width}": dense(width) for width in WIDTHS},
        **dict.fromkeys(("spmm64_first", "transposed64", "transposed64_first", "sddmm64", "max64"), dense(64)),
        "training64": dense(64, passes=3),
        **dict.fromkeys(("product_first", "product_refill"), (product, terms)),
        "masked": (sparse(a.nnz, b.nnz, p.mask.nnz), 0),
        "add_first": (sparse(a.nnz, a.nnz, union), 0),
        "add_planned": (sparse(a.nnz, a.nnz) + union * item, 0),
        **dict.fromkeys(("transpose_first", "from_coo"), (sparse(a.nnz, a.nnz), 0)),
        **dict.fromkeys(("transpose_cached", "mul_dense"), (sparse(a.nnz) + a.nnz * item, 0)),
        "to_dense": (sparse(a.nnz) + p.rows * p.columns * item, 0),
    }
