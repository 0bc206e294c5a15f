"""The memory that a pattern's cached plans take."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from .._contract.aliases import Array, Namespace
from .._dispatch.context import is_array
from .structure import Structure


def _arrays_in(item: Any) -> Iterator[Array]:
    if isinstance(item, Structure):
        held = item.context.optional("csr_held_arrays")
        yield from () if held is None else held(item.handle)
        item = tuple(item.cache.values())
    if isinstance(item, tuple):
        for part in item:
            yield from _arrays_in(part)
    elif is_array(item):
        yield item


def _owner(array: Array) -> Any:
    """NumPy's index arrays leave a backend as read-only views, which cost nothing."""
    while isinstance(array, np.ndarray) and array.base is not None:
        array = getattr(array.base, "obj", array.base)
    return array


def _size(xp: Namespace, array: Array) -> int:
    if hasattr(array, "nbytes"):
        return int(array.nbytes)
    return math.prod(array.shape) * (1 if array.dtype == xp.bool else int(xp.iinfo(array.dtype).bits) // 8)


def plan_bytes(structure: Structure) -> int:
    context, owners = structure.context, [_owner(array) for array in _arrays_in(structure)]
    # The pattern's own index arrays come first, and are no plan.
    own = {id(array) for array in owners[:2]} if context.optional("csr_held_arrays") else set()
    return sum({id(array): _size(context.xp, array) for array in owners if id(array) not in own}.values())


def release(structure: Structure) -> None:
    structure.cache.clear()
    if forget := structure.context.optional("csr_release_plans"):
        forget(structure.handle)
