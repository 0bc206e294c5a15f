"""`balanced_rows`."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from .._contract.errors import FormatError, OptionError
from .._contract.indices import host_array, signed_indices
from .._dispatch.context import context_for
from .._validate.arrays import is_array


def balanced_rows(indptr: Any, parts: int) -> list[int]:
    """Return the `parts + 1` row bounds that even out the entries. A part may have no rows.

    Examples
    --------
    >>> balanced_rows([0, 4, 5, 6, 7, 8], 2)
    [0, 1, 5]
    """
    op = "balanced_rows"
    if not hasattr(parts, "__index__") or operator.index(parts) < 1:
        raise OptionError(f"{op}: parts must be an integer of at least 1; got {parts!r}.")
    if is_array(indptr) and not isinstance(indptr, np.ndarray):
        indptr = context_for(op, None, indptr).backend.to_host(indptr)
    offsets = signed_indices(op, "indptr", np, host_array(op, "indptr", indptr))
    if len(offsets) == 0 or (offsets[1:] < offsets[:-1]).any():
        raise FormatError(f"{op}: indptr must have an offset for each row and one more, and must not decrease.")
    rows = len(offsets) - 1
    # With no entries to go by, the rows themselves are evened out.
    offsets = offsets - offsets[0] if offsets[-1] > offsets[0] else np.arange(rows + 1)
    targets = np.linspace(0, offsets[-1], operator.index(parts) + 1)[1:-1]
    after = np.searchsorted(offsets, targets)
    before = np.maximum(after - 1, 0)
    nearest = np.where(targets - offsets[before] < offsets[after] - targets, before, after)
    return [0, *nearest.tolist(), rows]
