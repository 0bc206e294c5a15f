"""One rank's rows, split by who holds the rows of the dense operand that they touch. This needs no other rank."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import torch

from .._pattern.pattern import Pattern
from .._pattern.plans import index_arrays
from .._pattern.remap import Remap, kept


class Blocks(NamedTuple):
    inner: Remap
    """The entries whose columns are this rank's, numbered from its first."""
    outer: Remap
    """The others, numbered by their column's place in `wanted`."""
    wanted: torch.Tensor
    """The other ranks' columns that are in use, sorted, and so grouped by rank."""
    counts: list[int]
    """How many of those each rank holds."""


def split(local: Pattern, column_counts: Sequence[int], rank: int) -> Blocks:
    columns = local.cached(index_arrays)[1].long()
    bounds = [0, *accumulate(column_counts)]
    own = (columns >= bounds[rank]) & (columns < bounds[rank + 1])
    wanted, places = torch.unique(columns[~own], return_inverse=True)
    counts = torch.searchsorted(wanted, torch.tensor(bounds, device=wanted.device)).diff().tolist()
    inner = kept(local, own, columns[own] - bounds[rank], column_counts[rank])
    return Blocks(inner, kept(local, ~own, places, len(wanted)), wanted, counts)
