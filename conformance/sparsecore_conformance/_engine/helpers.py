"""What probed functions use to look into handles, and to copy or write arrays."""

from __future__ import annotations

import operator
import pickle
from collections.abc import Callable
from typing import Any

import numpy as np

import sparsecore as sc
from sparsecore.extensions import capabilities_of
from sparsecore.toolkit import Array

from .calling import Namespace, Pattern
from .results import Declined
from .target import Ops


def pattern_parts(ops: Ops, handle: Pattern) -> dict[str, Any]:
    """Return all that a handle reports of its pattern. A handle itself is opaque, and cannot be compared."""
    indptr, indices = ops.csr_indices(handle)
    return {"shape": ops.csr_shape(handle), "nnz": ops.csr_nnz(handle), "indptr": indptr, "indices": indices}


def plan_parts(ops: Ops, plan: sc.CsrAddition[Any, Any]) -> dict[str, Any]:
    return {
        "output": pattern_parts(ops, plan.output),
        "left": pattern_parts(ops, plan.left),
        "right": pattern_parts(ops, plan.right),
        "left_entries": plan.left_entries,
        "right_entries": plan.right_entries,
    }


def inner(xp: Namespace, first: Array, second: Array) -> Array:
    """Return the inner product, with nothing conjugated."""
    return xp.sum(xp.multiply(first, second))


def clone(xp: Namespace, array: Any) -> Any:
    """Return a copy of an array, or of each array in nested tuples and dicts."""
    if isinstance(array, tuple):
        return tuple(clone(xp, part) for part in array)
    if isinstance(array, dict):
        return {name: clone(xp, part) for name, part in array.items()}
    if isinstance(array, int | np.integer):
        return array
    return xp.asarray(array, copy=True)


def overwrite(ops: Ops, array: Array, source: Array) -> Array:
    """Return the numbers of `source`, written into `array` if it can be written."""
    try:
        capabilities_of(ops).devices.beside(operator.setitem, array, ..., source)
    except (TypeError, ValueError, RuntimeError):
        return source
    return array


def scribble(ops: Ops, *arrays: Array) -> None:
    """Write zeros into each array that can be written."""
    for array in arrays:
        overwrite(ops, array, ops.xp.zeros_like(array))


def restored(ops: Ops, tensor: Any) -> Any:
    """Return the tensor after a trip through pickle. The backend stays behind, as its class may be local to a test."""
    pickled = pickle.dumps({**tensor.__getstate__(), "backend": None})
    twin = object.__new__(type(tensor))
    twin.__setstate__({**pickle.loads(pickled), "backend": ops})
    return twin


def offered(result: Any) -> Any:
    """Return the result of an optional kernel, or skip the probe if the kernel declined."""
    if result is NotImplemented:
        raise Declined
    return result


def served(hook: Callable[..., Any], *args: Any) -> Any:
    """Return `hook(*args)`, or skip the probe if it declines twice: a hook may serve only what it has seen before."""
    result = hook(*args)
    return offered(hook(*args)) if result is NotImplemented else result
