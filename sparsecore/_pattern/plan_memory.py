"""The memory that a pattern's cached plans take."""

from __future__ import annotations

import math

import numpy as np

from .._contract.aliases import Array, Namespace
from .pattern import Pattern


def _size(xp: Namespace, array: Array) -> int:
    if hasattr(array, "nbytes"):
        return int(array.nbytes)
    item_size = 1 if array.dtype == xp.bool else int(xp.iinfo(array.dtype).bits) // 8
    return math.prod(array.shape) * item_size


def _blocks(a: Pattern, arrays: list[Array]) -> dict[int, int]:
    """Return the size of each array's memory, by its address, so that views of one array count once."""
    context = a.context
    if context.is_host(a.device):
        arrays[:] = [array if isinstance(array, np.ndarray) else context.backend.to_host(array) for array in arrays]
    return {
        array.ctypes.data if isinstance(array, np.ndarray) else id(array): _size(context.xp, array) for array in arrays
    }


def plan_bytes(a: Pattern) -> int:
    # The lists keep the arrays alive, and so their addresses apart.
    every, own = list(a.held_arrays()), list(a.own_arrays())[:2]
    sizes, no_plans = _blocks(a, every), _blocks(a, own)
    return sum(size for address, size in sizes.items() if address not in no_plans)


def release(a: Pattern) -> None:
    # A backend that owns the cache decides for itself, as a captured graph may still read it.
    if a.owner is None:
        a.cache.clear()
    a.calls.clear()
    a.context.capabilities.kernel("csr_release_plans")(a.handle)
