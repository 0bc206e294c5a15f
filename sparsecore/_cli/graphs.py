"""A generated test matrix."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._csr.tensor import CsrTensor


def power_law_graph(nodes: int, edges: int, seed: int = 0) -> CsrTensor[Any]:
    """Return an undirected Chung-Lu graph with degree exponent 2.7, its nodes in random order."""
    rng = np.random.default_rng(seed)
    weights = rng.permutation(np.arange(10, nodes + 10) ** -0.6)
    ends = rng.choice(nodes, size=(2, edges), p=weights / weights.sum())
    return CsrTensor.from_coo(ends.ravel(), ends[::-1].ravel(), None, (nodes, nodes))
