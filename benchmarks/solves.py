"""Solves beside SciPy's, each in a fresh process with default settings: `python -m benchmarks.solves`."""

from __future__ import annotations

import argparse
import statistics
import subprocess
import sys
from typing import NamedTuple

# A job defines `x`. It runs once untimed, which imports and compiles, and then its best time is printed.
_SCRIPT = """
import time, numpy as np, scipy.sparse as sp, scipy.sparse.linalg as sla
line = matrix = sp.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=({side}, {side}))
for _ in range({axes} - 1):
    matrix = sp.kronsum(matrix, line)
matrix = sp.csr_array(matrix)
b = rhs = np.random.default_rng(0).standard_normal((matrix.shape[0], *{columns}))
{setup}
times = []
while len(times) < 4 or sum(times[1:]) < 0.3:
    started = time.perf_counter()
    {job}
    times.append(time.perf_counter() - started)
assert np.all(np.linalg.norm(rhs - matrix @ np.asarray(x), axis=0) <= 1.1e-8 * np.linalg.norm(rhs, axis=0))
print(min(times[1:]))
"""
_ON_NUMPY = "import sparsecore as sc; from sparsecore.linalg import *; A = sc.CsrTensor.from_scipy(matrix)"
_ON_TORCH = f"{_ON_NUMPY}.to_backend('torch'); import torch; A.values.requires_grad_(); b = torch.tensor(b)"


class Job(NamedTuple):
    name: str
    side: int
    axes: int
    theirs: str
    ours: str
    setup: str = _ON_NUMPY
    columns: tuple[int, ...] = ()
    their_setup: str = ""


_CG = "x = sla.cg(matrix, b, rtol=1e-8)[0]", "x = solve(A, b, CG(preconditioner=None))"
_SPSOLVE = "x = sla.spsolve(matrix, b)"
_KEPT = "x = factors.solve(b)", "x = factors.solve(b)", f"{_ON_NUMPY}; factors = factorize(A)"
_SPLU = "factors = sla.splu(matrix.tocsc())"
_JOBS = [
    Job("CG, unpreconditioned", 300, 2, *_CG),
    Job("CG, unpreconditioned", 50, 3, *_CG),
    Job("CG, unpreconditioned", 30, 2, *_CG),
    Job(
        "CG, unpreconditioned, 8 columns",
        150,
        2,
        "x = np.stack([sla.cg(matrix, column, rtol=1e-8)[0] for column in b.T], 1)",
        _CG[1],
        columns=(8,),
    ),
    Job(
        "BiCGStab, unpreconditioned",
        300,
        2,
        "x = sla.bicgstab(matrix, b, rtol=1e-8)[0]",
        "x = solve(A, b, BiCGStab(preconditioner=None))",
    ),
    Job("`LU()`", 200, 2, _SPSOLVE, "x = solve(A, b)"),
    Job("`LU()`", 20, 3, _SPSOLVE, "x = solve(A, b)"),
    Job("kept factors", 200, 2, *_KEPT, their_setup=_SPLU),
    Job("kept factors", 20, 3, *_KEPT, their_setup=_SPLU),
    Job("kept factors", 30, 2, *_KEPT, their_setup=_SPLU),
    Job(
        "`LU(symmetric=True)` and the gradient of A; SciPy only solves",
        200,
        2,
        _SPSOLVE,
        "x = solve(A, b, LU(symmetric=True)); x.square().sum().backward(); x = x.detach()",
        _ON_TORCH,
    ),
]


def seconds(job: Job, setup: str, code: str) -> float:
    script = _SCRIPT.format(side=job.side, axes=job.axes, columns=job.columns, setup=setup, job=code)
    return float(subprocess.check_output([sys.executable, "-c", script]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    rounds = parser.parse_args().rounds
    print("| solver | Poisson | SciPy | ours | SciPy's time over ours | range |\n|---|---|--:|--:|--:|--:|")
    for job in _JOBS:
        times = [(seconds(job, job.their_setup, job.theirs), seconds(job, job.setup, job.ours)) for _ in range(rounds)]
        ratios = [theirs / ours for theirs, ours in times]
        medians = " | ".join(f"{1000 * statistics.median(side):.3g} ms" for side in zip(*times, strict=True))
        grid, spread = f"{job.side}{'²³'[job.axes - 2]}", f"{min(ratios):.2f} to {max(ratios):.2f}"
        print(f"| {job.name} | {grid} | {medians} | {statistics.median(ratios):.2f} | {spread} |", flush=True)


if __name__ == "__main__":
    main()
