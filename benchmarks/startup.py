"""Small work beside SciPy and torch, and what a new process pays before its first product."""

from __future__ import annotations

import os
import statistics
import subprocess
import sys
import tempfile
import timeit
import warnings
from typing import Any

import numpy as np
import scipy.sparse
import torch

import sparsecore as sc

_SCRIPT = """
import time
start = time.perf_counter()
import numpy as np, sparsecore as sc
imported = time.perf_counter()
sc.eye(100_000) @ np.ones(100_000)
print(imported - start, time.perf_counter() - imported)
"""


def small_product(ours: Any, theirs: Any, x: Any) -> str:
    """Describe our time and theirs: the best of many short, alternating turns."""
    np.testing.assert_allclose(ours @ x, theirs @ x, rtol=1e-5)
    turns = [[timeit.timeit(lambda a=a: a @ x, number=200) / 200 for a in (ours, theirs)] for _ in range(500)]
    our_time, their_time = map(min, zip(*turns, strict=True))
    return f"{our_time * 1e6:.1f} µs, {our_time / their_time:.2f} times"


def new_process(cache: str) -> list[float]:
    output = subprocess.check_output([sys.executable, "-c", _SCRIPT], env=os.environ | {"NUMBA_CACHE_DIR": cache})
    return [float(word) for word in output.split()]


def main() -> None:
    warnings.simplefilter("ignore", UserWarning)
    matrix = scipy.sparse.random_array((100, 100), density=0.05, format="csr", rng=0)
    on_numpy = small_product(sc.CsrTensor.from_scipy(matrix), matrix, np.ones(100))
    tensor = sc.CsrTensor.from_scipy(matrix, backend="torch", dtype="float32")
    on_torch = small_product(tensor, tensor.to_native(), torch.rand(100, 16))
    runs = []
    for _ in range(3):
        with tempfile.TemporaryDirectory() as cache:
            runs.append([*new_process(cache), new_process(cache)[1]])
    imported, cold, cached = map(statistics.median, zip(*runs, strict=True))
    print("| | time |\n|---|--:|")
    print(f"| `A @ x` at 100x100, 500 entries | {on_numpy} SciPy's |")
    print(f"| `A @ X` on torch, the same matrix, K=16 | {on_torch} that of torch's CSR |")
    print(f"| `import sparsecore`, with NumPy | {imported:.2f} s |")
    print(f"| the first large product after that, compiling | {cold:.1f} s; {imported + cold:.1f} s in all |")
    print(f"| the first large product after that, from the cache | {cached:.2f} s; {imported + cached:.2f} s in all |")


if __name__ == "__main__":
    main()
