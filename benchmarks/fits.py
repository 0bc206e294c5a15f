"""Whole fits on a SciPy matrix, as it is and accelerated, in fresh processes: `python -m benchmarks.fits`."""

from __future__ import annotations

import argparse
import json
import statistics
import subprocess
import sys

import numpy as np

# 20,000 documents of 20 topics, with about two million entries. A job runs once untimed, which imports and compiles.
_SCRIPT = """
import json, sys, time, warnings, numpy as np, scipy.sparse as sp, scipy.sparse.linalg as sla
from sklearn.decomposition import NMF, PCA, TruncatedSVD
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LogisticRegression, Ridge
warnings.simplefilter("ignore")
rng, documents, words, length = np.random.default_rng(0), 20_000, 20_000, 115
topics, shares = rng.integers(0, 20, documents), 1 / np.arange(10, words + 10)
rows, drawn = np.repeat(np.arange(documents), length), rng.choice(words, documents * length, p=shares / shares.sum())
columns = np.where(rng.random(len(rows)) < 0.15, drawn + 97 * topics[rows], drawn) % words
X = TfidfTransformer().fit_transform(sp.csr_matrix((np.ones(len(rows)), (rows, rng.permutation(words)[columns]))))
line = sp.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(66, 66))
P = sp.csr_array(sp.kronsum(sp.kronsum(line, line), line))
if sys.argv[1] == "accelerated":
    from sparsecore.scipy import accelerate
    X, P = accelerate(X), accelerate(P)
times = []
while len(times) < 2 or sum(times[1:]) < 1:
    started = time.perf_counter()
    result = {job}
    times.append(time.perf_counter() - started)
print(json.dumps([min(times[1:]), np.linalg.norm(result)]))
"""
_JOBS = {
    "`TruncatedSVD(30)`": "TruncatedSVD(30, random_state=0).fit(X).singular_values_",
    "`NMF(20)`": "NMF(20, random_state=0).fit(X).components_",
    "`LogisticRegression`, 20 classes": "LogisticRegression().fit(X, topics).coef_",
    "`Ridge`": "Ridge().fit(X, topics).coef_",
    "`PCA(30)`": "PCA(30, random_state=0).fit(X).singular_values_",
    "`cg`, Poisson 66³": "sla.cg(P, np.ones(P.shape[0]))[0]",
}


def race(job: str) -> tuple[float, float]:
    """Return SciPy's time and ours."""
    command = [sys.executable, "-c", _SCRIPT.format(job=job)]
    times, norms = zip(
        *(json.loads(subprocess.check_output([*command, side])) for side in ("plain", "accelerated")), strict=True
    )
    if not np.isclose(*norms, rtol=1e-3):
        raise SystemExit(f"The contenders disagree on {job}: {norms}")
    return times


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.fits", description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    rounds = parser.parse_args().rounds
    print("| job | SciPy | accelerated | SciPy's time over ours | range |\n|---|--:|--:|--:|--:|")
    for name, job in _JOBS.items():
        times = [race(job) for _ in range(rounds)]
        ratios = [theirs / ours for theirs, ours in times]
        medians = " | ".join(f"{statistics.median(side):.3g} s" for side in zip(*times, strict=True))
        print(
            f"| {name} | {medians} | **{statistics.median(ratios):.2f}** | {min(ratios):.2f} to {max(ratios):.2f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
