"""Time and peak memory for each entry as a matrix grows, beside SciPy."""

from __future__ import annotations

import argparse
import tracemalloc
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import scipy.sparse

import sparsecore as sc
from sparsecore._cli.timing import best_time

Run = Callable[[], Any]


def cases(count: int) -> Iterator[tuple[str, Run, Run | None, Run]]:
    """Entries fall anywhere, 16 to a row. Each case ends with what to do before a run, off the meters."""
    rng, n = np.random.default_rng(0), count // 16
    rows, columns = rng.integers(0, n, (2, count), np.int32)
    values, x = rng.random(count, np.float32), rng.random((n, 16), np.float32)

    def build() -> sc.CsrTensor[Any]:
        return sc.CsrTensor.from_coo(rows, columns, values, (n, n))

    def nothing() -> None:
        pass

    yield "from_coo", build, lambda: scipy.sparse.coo_array((values, (rows, columns)), (n, n)).tocsr(), nothing
    a, v = build(), x[:, 0].copy()
    b, band = a.T, sc.CsrTensor.from_scipy(scipy.sparse.diags_array([1, 1], offsets=[0, 1], shape=(n, n), dtype="f"))
    s, t, u = (scipy.sparse.csr_array((m.values, m.indices, m.indptr), m.shape) for m in (a, b, band))

    def forget() -> None:
        for matrix in (a, b, band):
            matrix.release_plans()

    yield "SpMV", lambda: a @ v, lambda: s @ v, nothing
    yield "SpMM K=16", lambda: a @ x, lambda: s @ x, nothing
    yield "SDDMM K=16", lambda: a.sampled_matmul(x, x.T), None, nothing
    yield "transpose, first use", a.transpose, lambda: s.T.tocsr(), forget
    yield "add, first use", lambda: a + b, lambda: s + t, forget
    yield "a bidiagonal matrix times A", lambda: band @ a, lambda: (u @ s).sort_indices(), forget


def peak_bytes(run: Run) -> int:
    """NumPy and Numba both allocate through Python, so this sees the kernels' workspaces too."""
    tracemalloc.start()
    run()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--powers", type=int, nargs="+", default=[6, 7, 8], help="of ten entries")
    powers = parser.parse_args().powers
    cells: dict[str, list[str]] = {}
    for _, compile_kernels, *_ in cases(10**5):
        compile_kernels()
    for count in (10**power for power in powers):
        for name, ours, theirs, before in cases(count):
            before()
            peak, own = peak_bytes(ours), best_time(lambda _, run=ours: run(), 1, lambda run=before: (run(),))
            ratio = "" if theirs is None else f" ({best_time(theirs, 1) / own:.1f}x)"
            cells.setdefault(name, []).append(f"{own / count * 1e9:.1f} ns{ratio} | {peak / count:.1f} B")
    print(
        f"| entries | {' | '.join(f'10^{power}: time | memory' for power in powers)} |\n|---|{'--:|--:|' * len(powers)}"
    )
    for name, row in cells.items():
        print(f"| {name} | {' | '.join(row)} |")


if __name__ == "__main__":
    main()
