"""PCA, eigenpairs and log-determinants beside ARPACK and SuperLU: `python -m benchmarks.spectra`.

Each side runs in a fresh process with default settings, and their values must agree to rounding.
"""

from __future__ import annotations

import argparse
import json
import statistics
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

# A job gives `values`. It runs once untimed, which imports and compiles, and then its best time is printed.
_SCRIPT = """
import json, time, numpy as np, scipy.sparse as sp, scipy.sparse.linalg as sla
from benchmarks import matrices
from examples.single_cell import generate_counts

def cells(count, genes, dtype):
    indptr, indices, counts, shape, _ = generate_counts(count, genes, count * genes // 20)
    return sp.csr_array((np.log1p(counts).astype(dtype), indices, indptr), shape)

def poisson(side, axes):
    line = grid = sp.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(side, side))
    for _ in range(axes - 1):
        grid = sp.kronsum(grid, line)
    return sp.csr_array(grid)

X = {matrix}
{setup}
times = []
while len(times) < 2 or sum(times[1:]) < 1:
    started = time.perf_counter()
    {code}
    times.append(time.perf_counter() - started)
print(json.dumps([min(times[1:]), sorted(np.ravel({values}).tolist())]))
"""
_OURS = "import sparsecore as sc; from sparsecore.linalg import *"
_GRAPHS = ("wiki-Vote", "email-Enron", "ego-Facebook", "ego-Twitter", "pubmed", "tolokers")


class Side(NamedTuple):
    setup: str
    code: str
    values: str = "values"


class Job(NamedTuple):
    """Our side makes its tensor on the clock, and so starts with no plans."""

    name: str
    matrix: str
    theirs: Side
    ours: Side
    tolerance: float = 1e-11


def pca() -> Iterator[Job]:
    theirs = Side(
        "from sklearn.decomposition import PCA",
        "(fit := PCA(50, svd_solver='arpack', random_state=0)).fit_transform(X)",
        "fit.singular_values_",
    )
    ours = Side(_OURS, "U, values, _ = truncated_svd(sc.CsrTensor.from_scipy(X), 50, center=True); U * values")
    for genes in (2000, 10_000):
        for dtype, tolerance in (("float32", 2e-5), ("float64", 1e-11)):
            name = f"50 components of 20,000 cells by {genes:,} genes, {dtype}"
            yield Job(name, f"cells(20_000, {genes}, {dtype!r})", theirs, ours, tolerance)


def graphs() -> Iterator[Job]:
    theirs = Side("", "values = sla.svds(X, 30, rng=0)[1]")
    ours = Side(_OURS, "values = truncated_svd(sc.CsrTensor.from_scipy(X), 30)[1]")
    for name in _GRAPHS:
        yield Job(f"30 singular values of {name}", f"matrices.read({name!r})", theirs, ours)


def modes() -> Iterator[Job]:
    theirs = Side("", "values = sla.eigsh(X, 10, sigma=0, v0=np.random.default_rng(0).random(X.shape[0]))[0]")
    ours = Side(_OURS, "values = eigsh(sc.CsrTensor.from_scipy(X), 10, sigma=0)[0]")
    for side, axes in ((200, 2), (20, 3)):
        yield Job(f"the 10 lowest modes of Poisson {side}{'²³'[axes - 2]}", f"poisson({side}, {axes})", theirs, ours)


def logdet() -> Iterator[Job]:
    theirs = Side("X = X.tocsc()", "factors = sla.splu(X)", "np.log(abs(factors.U.diagonal())).sum()")
    tensor = "A = sc.CsrTensor.from_scipy(X, backend='torch'); A.values.requires_grad_()"
    ours = Side(_OURS, f"{tensor}; (values := logdet(A)).backward()", "values.item()")
    for side, axes in ((200, 2), (20, 3)):
        name = f"`logdet` and its gradient, Poisson {side}{'²³'[axes - 2]}"
        yield Job(name, f"poisson({side}, {axes})", theirs, ours)


JOBS = {"pca": pca, "graphs": graphs, "modes": modes, "logdet": logdet}


def race(job: Job) -> tuple[float, float]:
    """Return their time and ours."""
    results = []
    for side in (job.theirs, job.ours):
        script = _SCRIPT.format(matrix=job.matrix, **side._asdict())
        results.append(
            json.loads(subprocess.check_output([sys.executable, "-c", script], cwd=Path(__file__).parents[1]))
        )
    (theirs, expected), (ours, found) = results
    if not np.allclose(found, expected, rtol=job.tolerance, atol=0):
        raise SystemExit(f"The contenders disagree on {job.name}:\n{expected}\n{found}")
    return theirs, ours


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.spectra", description=__doc__)
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=list(JOBS), help="graphs needs SPARSECORE_DATA")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    print("| job | theirs | ours | their time over ours | range |\n|---|--:|--:|--:|--:|")
    for job in (job for name in args.jobs for job in JOBS[name]()):
        times = [race(job) for _ in range(args.rounds)]
        ratios = [theirs / ours for theirs, ours in times]
        medians = " | ".join(f"{statistics.median(side):.3g} s" for side in zip(*times, strict=True))
        spread = f"{min(ratios):.2f} to {max(ratios):.2f}"
        print(f"| {job.name} | {medians} | **{statistics.median(ratios):.2f}** | {spread} |", flush=True)


if __name__ == "__main__":
    main()
