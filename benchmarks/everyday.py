"""Everyday operations beside SciPy's, in float64: `python -m benchmarks.everyday`. Above 1, ours are faster."""

from __future__ import annotations

import argparse
import statistics
import time
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np
import scipy.sparse
import scipy.sparse.linalg

import sparsecore as sc

from . import matrices
from .turns import warm

# Each gets a contender's names: its matrices `A` and `B`, its functions, and the operands that both share.
OPERATIONS: dict[str, Callable[[Any], Any]] = {
    "`A[row_mask]`": lambda n: n.A[n.row_mask],
    "`A[:, column_mask]`": lambda n: n.A[:, n.column_mask],
    "a tenth of the columns, shuffled": lambda n: n.A[:, n.tenth],
    "`A[p][:, q]`, permutations": lambda n: n.A[n.p][:, n.q],
    "`A[i, j]`, 100,000 points": lambda n: n.A[n.i, n.j],
    "`A[i, j]`, one element": lambda n: n.A[n.cell],
    "`A.sum(axis=1)`": lambda n: n.A.sum(axis=1),
    "`A.sum(axis=0)`": lambda n: n.A.sum(axis=0),
    "`A * B`": lambda n: n.A * n.B,
    "`A.rmatvec(y)`": lambda n: n.rmatvec(n.y),
    "`A * v[:, None]`": lambda n: n.A * n.y[:, None],
    "`A.mean(axis=1)`": lambda n: n.A.mean(axis=1),
    "`A.mean(axis=0)`": lambda n: n.A.mean(axis=0),
    "`A.max()`": lambda n: n.A.max(),
    "`A.max(axis=1)`": lambda n: n.A.max(axis=1),
    "`A.max(axis=0)`": lambda n: n.A.max(axis=0),
    "`A.argmax()`": lambda n: n.A.argmax(),
    "`A.argmax(axis=1)`": lambda n: n.A.argmax(axis=1),
    "`A.count_nonzero()`": lambda n: n.A.count_nonzero(),
    "`A.count_nonzero(axis=1)`": lambda n: n.A.count_nonzero(axis=1),
    "`A.count_nonzero(axis=0)`": lambda n: n.A.count_nonzero(axis=0),
    "`norm()`": lambda n: n.norm(n.A),
    "`norm(axis=1)`": lambda n: n.norm(n.A, axis=1),
    "`A > 0.5`": lambda n: n.A > 0.5,
    "`A != 0`": lambda n: n.A != 0,
    "`kron` with a 3×3 tridiagonal": lambda n: n.kron(n.A, n.small, format="csr"),  # noqa: RUF001
    "`bmat([[A, B], [None, A]])`": lambda n: n.bmat([[n.A, n.B], [None, n.A]], format="csr"),
    "`bmat([[A, B], [B, A]])`": lambda n: n.bmat([[n.A, n.B], [n.B, n.A]], format="csr"),
}
_TURNS = 5
_TURN_SECONDS = 0.02


def contenders(pattern: Any) -> tuple[SimpleNamespace, SimpleNamespace]:
    """Return SciPy's names and ours. B shares about half of A's cells; half of the points are entries."""
    rng, (rows, columns) = np.random.default_rng(0), pattern.shape
    a = scipy.sparse.csr_array((rng.normal(size=pattern.nnz), pattern.indices, pattern.indptr), pattern.shape)
    i, j = a.tocoo().coords
    b = scipy.sparse.csr_array((a.data, (i, (j + rng.integers(0, 2, a.nnz, j.dtype)) % columns)), a.shape)
    picked, is_entry = rng.integers(0, a.nnz, 100_000), rng.random(100_000) < 0.5
    shared = {
        "row_mask": rng.random(rows) < 0.5,
        "column_mask": rng.random(columns) < 0.5,
        "tenth": rng.permutation(columns)[: columns // 10],
        "p": rng.permutation(rows),
        "q": rng.permutation(columns),
        "i": i[picked].astype(np.int64),
        "j": np.where(is_entry, j[picked], rng.integers(0, columns, 100_000)),
        "cell": (int(i[picked[0]]), int(j[picked[0]])),
        "y": rng.random(rows),
    }
    theirs = {"A": a, "B": b, "small": scipy.sparse.csr_array([[2.0, -1, 0], [-1, 2, -1], [0, -1, 2]])}
    ours = {name: sc.CsrTensor.from_scipy(matrix) for name, matrix in theirs.items()}
    theirs |= {
        "rmatvec": a.T.dot,
        "norm": scipy.sparse.linalg.norm,
        "kron": scipy.sparse.kron,
        "bmat": scipy.sparse.bmat,
    }
    ours |= {"rmatvec": ours["A"].rmatvec, "norm": sc.CsrTensor.norm, "kron": sc.kron, "bmat": sc.bmat}
    return SimpleNamespace(**theirs, **shared), SimpleNamespace(**ours, **shared)


def require_agreement(theirs: Any, ours: Any) -> None:
    if isinstance(ours, sc.CsrTensor):
        difference = ours.to_scipy() - theirs
        np.testing.assert_allclose(difference.data, 0, atol=1e-12)
    else:
        np.testing.assert_allclose(ours, theirs.toarray() if scipy.sparse.issparse(theirs) else theirs, atol=1e-9)


def best_seconds(operation: Callable[[Any], Any], names: SimpleNamespace) -> float:
    times, until = [], time.perf_counter() + _TURN_SECONDS
    while (started := time.perf_counter()) < until or not times:
        operation(names)
        times.append(time.perf_counter() - started)
    return min(times)


def speedup(operation: Callable[[Any], Any], pair: tuple[SimpleNamespace, SimpleNamespace]) -> float:
    require_agreement(*map(operation, pair))
    turns = [[best_seconds(operation, names) for names in pair] for _ in range(_TURNS)]
    theirs, ours = map(min, zip(*turns, strict=True))
    return theirs / ours


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.everyday", description=__doc__)
    parser.add_argument("--matrices", nargs="+", default=matrices.default_names())
    parser.add_argument("--only", default="", help="time the operations that have this text in their names")
    options = parser.parse_args()
    warm("float64")
    pairs = [contenders(matrices.read(name)) for name in options.matrices]
    print("| operation | geometric mean | worst matrix |\n|---|--:|--:|")
    for name, operation in OPERATIONS.items():
        if options.only in name:
            ratios = [speedup(operation, pair) for pair in pairs]
            print(f"| {name} | **{statistics.geometric_mean(ratios):.2f}** | {min(ratios):.2f} |", flush=True)


if __name__ == "__main__":
    main()
