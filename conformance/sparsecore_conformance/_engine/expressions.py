"""The names that a probe's expression can use, beside its inputs."""

from __future__ import annotations

import contextlib
import copy
import pickle
from functools import partial
from typing import Any

import numpy as np

import sparsecore as sc
from sparsecore._typing import Array

from ._differences import gradients
from ._inputs import Target
from ._results import Inapplicable


def scope(target: Target) -> dict[str, Any]:
    ops, xp = target.ops, target.ops.xp

    def pattern(handle: Any) -> dict[str, Any]:
        indptr, indices = ops.csr_indices(handle)
        return {"shape": ops.csr_shape(handle), "nnz": ops.csr_nnz(handle), "indptr": indptr, "indices": indices}

    def plan_parts(plan: sc.CsrAddition[Any, Any]) -> dict[str, Any]:
        handles = {side: pattern(getattr(plan, side)) for side in ("output", "left", "right")}
        return {**handles, "left_entries": plan.left_entries, "right_entries": plan.right_entries}

    def overwrite(array: Array, source: Array) -> Array:
        """Return the numbers of `source`, written into `array` if it can be written."""
        with contextlib.suppress(TypeError, ValueError, RuntimeError):
            array[...] = source
            return array
        return source

    def clone(array: Any) -> Any:
        return tuple(map(clone, array)) if isinstance(array, tuple) else xp.asarray(array, copy=True)

    def restored(tensor: Any) -> Any:
        """Pickle all but the backend, whose class may be local to a test."""
        state, twin = tensor.__getstate__(), object.__new__(type(tensor))
        twin.__setstate__({**pickle.loads(pickle.dumps({**state, "backend": None})), "backend": ops})
        return twin

    def offered(result: Any) -> Any:
        if result is NotImplemented:
            raise Inapplicable("the backend leaves this optional kernel to the generic version")
        return result

    def scribble(*arrays: Array) -> None:
        for array in arrays:
            overwrite(array, xp.zeros_like(array))

    return {
        "ops": ops,
        "xp": xp,
        "np": np,
        "sc": sc,
        "T": sc.CsrTensor,
        "device": target.device,
        "on": {"backend": ops, "device": target.device},
        "gradients": partial(gradients, target),
        "pattern": pattern,
        "plan_parts": plan_parts,
        "overwrite": overwrite,
        "scribble": scribble,
        "clone": clone,
        "offered": offered,
        "restored": restored,
        "deepcopy": copy.deepcopy,
        "bits": lambda array: xp.iinfo(array.dtype).bits,
        "inner": lambda first, second: xp.sum(first * second),
        "tensor": lambda handle, values: sc.CsrTensor.from_parts(handle, values, ops),
    }
