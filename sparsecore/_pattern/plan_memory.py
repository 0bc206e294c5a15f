"""The memory that a pattern's cached plans take."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from .._contract.aliases import Array, Namespace
from .._validate.arrays import is_array
from .structure import Structure


def _held_by_backend(structure: Structure) -> list[Array]:
    held = structure.context.capabilities.kernels.csr_held_arrays
    return [] if held is None else list(held(structure.handle))


def _arrays_in(item: Any) -> Iterator[Array]:
    if isinstance(item, Structure):
        yield from _held_by_backend(item)
        borrowed = {id(array) for array in item.borrowed}
        yield from (array for array in _arrays_in(tuple(item.cache.values())) if id(array) not in borrowed)
    elif isinstance(item, tuple):
        for part in item:
            yield from _arrays_in(part)
    elif is_array(item):
        yield item


def _owner(array: Array) -> Any:
    """Return what owns a NumPy view's memory, so that views of one array count once."""
    while isinstance(array, np.ndarray) and array.base is not None:
        array = getattr(array.base, "obj", array.base)
    return array


def _size(xp: Namespace, array: Array) -> int:
    if hasattr(array, "nbytes"):
        return int(array.nbytes)
    item_size = 1 if array.dtype == xp.bool else int(xp.iinfo(array.dtype).bits) // 8
    return math.prod(array.shape) * item_size


def plan_bytes(structure: Structure) -> int:
    held = _held_by_backend(structure)
    owners = {id(owner): owner for owner in map(_owner, [*held, *_arrays_in(structure)])}
    # The pattern's own index arrays come first, and are no plan.
    for array in held[:2]:
        owners.pop(id(_owner(array)), None)
    return sum(_size(structure.context.xp, owner) for owner in owners.values())


def release(structure: Structure) -> None:
    structure.cache.clear()
    structure.borrowed.clear()
    if (forget := structure.context.capabilities.kernels.csr_release_plans) is not None:
        forget(structure.handle)
