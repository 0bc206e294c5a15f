"""The patterns to measure on."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse

import sparsecore as sc
from sparsecore._cli.graphs import power_law_graph

BENCHMARK_SET = ("bcsstk16", "memplus", "wing", "wiki-Vote", "email-Enron", "tolokers", "pubmed", "dlmc_rn50_mag90")


def _stencil(side: int) -> Any:
    line = scipy.sparse.diags_array([1.0, 1.0, 1.0], offsets=[-1, 0, 1], shape=(side, side))
    return scipy.sparse.kron(scipy.sparse.kron(line, line), line, format="csr")


GENERATED = {
    "power-law": lambda: power_law_graph(40_000, 200_000).to_scipy(),
    "stencil": lambda: _stencil(28),
    "uniform": lambda: scipy.sparse.random_array((20_000, 20_000), density=8e-4, rng=np.random.default_rng(0)),
    "pruned": lambda: scipy.sparse.random_array((768, 3072), density=0.08, rng=np.random.default_rng(0)),
}


def default_names() -> list[str]:
    return list(BENCHMARK_SET if "SPARSECORE_DATA" in os.environ else GENERATED)


def read(name: str) -> Any:
    """Return a generated matrix, a file, or a matrix of the data folder, as a SciPy CSR array."""
    if name in GENERATED:
        return scipy.sparse.csr_array(GENERATED[name]())
    in_folder = Path(os.environ.get("SPARSECORE_DATA", ""), "matrices", f"{name}.mtx.gz")
    return sc.load(in_folder if in_folder.exists() else name).to_scipy()
