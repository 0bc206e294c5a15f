"""This checkout's speed over another's, side by side: `python -m benchmarks.compare PATH`. Above 1, this is faster."""

from __future__ import annotations

import argparse
import math
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import scipy.sparse

from . import matrices
from .problem import DENSE_OPERATIONS, MOST_DENSE_CELLS, OPERATIONS
from .turns import Worker, checkout_environment, warm

_HERE = Path(__file__).parents[1]
_SMALL_PRODUCTS = """
import timeit, numpy as np, scipy.sparse, torch, sparsecore as sc
matrix = scipy.sparse.random_array((100, 100), density=0.05, format="csr", rng=0)
for backend, x in (("numpy", np.ones(100)), ("torch", torch.ones(100, 16, dtype=torch.float64))):
    a = sc.CsrTensor.from_scipy(matrix, backend=backend)
    print(min(timeit.repeat(lambda: a @ x, number=100, repeat=300)) / 100)
"""


def small_products(checkout: Path) -> list[float]:
    command = [sys.executable, "-c", _SMALL_PRODUCTS]
    output = subprocess.check_output(command, cwd=checkout, env=os.environ | checkout_environment(checkout))
    return [float(word) for word in output.split()]


def speedup(workers: list[Worker], path: Path, operation: str, rounds: int) -> float:
    records = {id(worker): worker.measure(path, operation) for worker in workers * rounds}
    ours, theirs = records.values()
    if not math.isclose(ours["fingerprints"][0], theirs["fingerprints"][0], rel_tol=1e-4):
        raise SystemExit(f"The checkouts disagree on {operation} of {path.stem}.")
    return float(theirs["seconds"] / ours["seconds"])


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.compare", description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--matrices", nargs="+", default=matrices.default_names())
    parser.add_argument("--operations", nargs="*", choices=OPERATIONS, default=list(OPERATIONS))
    parser.add_argument("--dtype", choices=("float32", "float64"), default="float32")
    parser.add_argument("--rounds", type=int, default=4)
    args = parser.parse_args()
    checkouts = [_HERE, args.checkout.resolve()]
    warm(args.dtype)

    ratios: dict[str, list[float]] = {operation: [] for operation in args.operations}
    workers = [Worker("ours", args.dtype, os.cpu_count() or 1, checkout) for checkout in checkouts]
    try:
        with tempfile.TemporaryDirectory() as folder:
            for number, name in enumerate(args.matrices):
                matrix, path = matrices.read(name), Path(folder, f"{number}.npz")
                scipy.sparse.save_npz(path, matrix, compressed=False)
                for operation, found in ratios.items():
                    if operation not in DENSE_OPERATIONS or math.prod(matrix.shape) <= MOST_DENSE_CELLS:
                        found.append(speedup(workers, path, operation, args.rounds))
    finally:
        for worker in workers:
            worker.process.kill()

    print("| operation | geometric mean | each matrix |\n|---|--:|---|")
    for operation, found in ratios.items():
        if found:
            each = " ".join(f"{ratio:.2f}" for ratio in found)
            print(f"| {OPERATIONS[operation]} | **{statistics.geometric_mean(found):.2f}** | {each} |")
    turns = [small_products(checkout) for checkout in checkouts * 2]
    for at, name in enumerate(("A @ x at 100x100", "A @ X at 100x100 on torch, K=16")):
        ours, theirs = (min(turn[at] for turn in turns[side::2]) for side in (0, 1))
        print(f"| {name} | **{theirs / ours:.2f}** | {ours * 1e6:.1f} µs against {theirs * 1e6:.1f} |")


if __name__ == "__main__":
    main()
