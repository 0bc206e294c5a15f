"""Whole jobs beside SciPy, each in fresh processes with default settings: `python -m benchmarks.jobs`."""

from __future__ import annotations

import argparse
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from .turns import warm

# Each script gets the name of a contender, and makes `A` its matrix.
_POISSON = """
import sys, time, numpy as np, scipy.sparse as sp, scipy.sparse.linalg as sla
line = sp.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(200, 200))
A = sp.csr_array(sp.kronsum(line, line))
if sys.argv[1] == "sparsecore":
    import sparsecore as sc
    A = sc.CsrTensor.from_scipy(A)
rng = np.random.default_rng(0)
x, X, W = rng.random(40_000), rng.random((40_000, 64)), rng.random((64, 64))
A @ x, A @ X
print(flush=True)
input()
started = time.perf_counter()
{}
print(time.perf_counter() - started)
"""
_CORES = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
_JOBS = {
    "`scipy.sparse.linalg.cg(A, b)`": ("for _ in range(4): assert sla.cg(A, x)[1] == 0", 1),
    "`eigsh(A, 4)`": ("sla.eigsh(A, 4, v0=x)", 1),
    "`A @ (X @ W)` in a loop, K=64": ("for _ in range(40): A @ (X @ W)", 1),
    "`A @ x` in a loop, one process on every core": ("for _ in range(5000): A @ x", _CORES),
}
_FIRST_SCRIPT = """
import sys, numpy as np
entries = {}
size, rng = entries // 10, np.random.default_rng(0)
(rows, columns), values = rng.integers(0, size, (2, entries)), rng.random(entries)
if sys.argv[1] == "sparsecore":
    import sparsecore as sc
    A = sc.CsrTensor.from_coo(rows, columns, values, (size, size))
else:
    import scipy.sparse
    A = scipy.sparse.csr_array((values, (rows, columns)), (size, size))
x, keep = rng.random(size), rng.random(size) < 0.5
B = A.T
A + B, A * B, 2 * A, A * x[:, None], A @ x, A @ np.ones((size, 8)), A @ np.ones((size, 64)), A @ B
A.sum(0), A.sum(1), A[keep], A[:, keep], A.diagonal()
"""
_SINGLE_CELL = """
import sys, time, numpy as np, scipy.sparse as sp, scipy.sparse.linalg
from examples import single_cell
indptr, indices, counts, shape, types = single_cell.generate_counts()
for _ in range(2):
    started = time.perf_counter()
    if sys.argv[1] == "sparsecore":
        good, embedding = single_cell.analyse(single_cell.sc.CsrTensor.from_csr(indptr, indices, counts, shape))
    else:
        X = sp.csr_array((counts, indices, indptr), shape)
        good, embedding = single_cell.analyse(X, as_csr=sp.csr_array, pca=single_cell.pca_by_scipy)
    print(time.perf_counter() - started)
print(np.linalg.norm(embedding))
"""
_CONTENDERS = ("scipy", "sparsecore")


def job_seconds(contender: str, job: str, copies: int) -> float:
    """Start the copies, let them all begin the job at once, and return the slowest one's time."""
    command = [sys.executable, "-c", _POISSON.format(job), contender]
    processes = [
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) for _ in range(copies)
    ]
    for process in processes:
        assert process.stdout is not None
        process.stdout.readline()
    for process in processes:
        print(file=process.stdin, flush=True)
    return max(float(process.communicate()[0]) for process in processes)


def script_seconds(contender: str, entries: int, cache: str) -> float:
    started = time.perf_counter()
    command = [sys.executable, "-c", _FIRST_SCRIPT.format(entries), contender]
    subprocess.run(command, check=True, env=os.environ | {"NUMBA_CACHE_DIR": cache})
    return time.perf_counter() - started


def print_jobs(rounds: int) -> None:
    print("| job | SciPy's time over ours | range |\n|---|--:|--:|")
    for name, (job, copies) in _JOBS.items():
        times = [[job_seconds(contender, job, copies) for contender in _CONTENDERS] for _ in range(rounds)]
        ratios = [theirs / ours for theirs, ours in times]
        print(f"| {name} | {statistics.median(ratios):.2f} | {min(ratios):.2f} to {max(ratios):.2f} |", flush=True)


def print_first_script(rounds: int) -> None:
    print("| entries | SciPy | empty cache | warm cache |\n|--:|--:|--:|--:|")
    for entries in (5_000, 200_000):
        runs = []
        for _ in range(rounds):
            with tempfile.TemporaryDirectory() as cache:
                runs.append([script_seconds(contender, entries, cache) for contender in (*_CONTENDERS, "sparsecore")])
        theirs, *ours = map(statistics.median, zip(*runs, strict=True))
        cells = " | ".join(f"{seconds:.2f} s ({seconds / theirs:.1f}x)" for seconds in ours)
        print(f"| {entries:,} | {theirs:.2f} s | {cells} |", flush=True)


def print_single_cell(rounds: int) -> None:
    """Our time includes validating the matrix and, the first time, importing Numba and loading cached kernels."""
    warm("float64")
    runs = []
    for contender in _CONTENDERS * rounds:
        output = subprocess.check_output([sys.executable, "-c", _SINGLE_CELL, contender], cwd=Path(__file__).parents[1])
        runs.append([float(word) for word in output.split()])
    if not all(math.isclose(run[-1], runs[0][-1], rel_tol=1e-9) for run in runs):
        raise SystemExit("The contenders disagree on the single-cell analysis.")
    print("| single-cell analysis | SciPy | ours | SciPy's time over ours | range |\n|---|--:|--:|--:|--:|")
    for at, name in enumerate(("first in its process", "second")):
        theirs, ours = ([run[at] for run in runs[side::2]] for side in (0, 1))
        ratios = [first / second for first, second in zip(theirs, ours, strict=True)]
        times = " | ".join(f"{statistics.median(seconds):.1f} s" for seconds in (theirs, ours))
        print(f"| {name} | {times} | {statistics.median(ratios):.2f} | {min(ratios):.2f} to {max(ratios):.2f} |")


def main() -> None:
    tables = {"threads": print_jobs, "first-script": print_first_script, "single-cell": print_single_cell}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=tables, help="print one of the tables")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    for name, table in tables.items():
        if options.only in (None, name):
            table(options.rounds)
            print()


if __name__ == "__main__":
    main()
