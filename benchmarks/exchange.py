"""The rows of X that a sharded product exchanges, as a share of what an all-gather would. Nothing is timed."""

from __future__ import annotations

from itertools import pairwise
from typing import Any

import numpy as np

import sparsecore as sc
from sparsecore.distributed import balanced_rows
from sparsecore.distributed._blocks import split

from . import matrices

PARTS = (2, 8, 64)


def exchanged_rows(a: sc.CsrTensor[Any], parts: int) -> int:
    """Add up every rank's plan. X is split as the rows are or, if the matrix is not square, evenly."""
    bounds = balanced_rows(a.indptr, parts)
    counts = np.diff(bounds if a.shape[0] == a.shape[1] else np.linspace(0, a.shape[1], parts + 1, dtype=int)).tolist()
    shards = (a[first:last]._pattern for first, last in pairwise(bounds))
    return sum(len(split(shard, counts, rank).wanted) for rank, shard in enumerate(shards))


if __name__ == "__main__":
    print(f"| matrix | {' | '.join(f'{parts} parts' for parts in PARTS)} |\n|---|{'--:|' * len(PARTS)}")
    for name in matrices.default_names():
        a = sc.CsrTensor.from_scipy(matrices.read(name), backend="torch")
        rows = {parts: exchanged_rows(a, parts) for parts in PARTS}
        cells = [f"{count:,} ({count / ((parts - 1) * a.shape[1]):.0%})" for parts, count in rows.items()]
        print(f"| {name} | {' | '.join(cells)} |")
