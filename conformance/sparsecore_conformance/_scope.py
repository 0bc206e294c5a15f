"""The names that a probe's expression can use, beside its inputs."""

from __future__ import annotations

import contextlib
import copy
from typing import Any

import numpy as np

import sparsecore as sc
from sparsecore._typing import Array

from ._inputs import Target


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
        "pattern": pattern,
        "plan_parts": plan_parts,
        "overwrite": overwrite,
        "scribble": scribble,
        "clone": lambda array: xp.asarray(array, copy=True),
        "deepcopy": copy.deepcopy,
        "bits": lambda array: xp.iinfo(array.dtype).bits,
        "inner": lambda first, second: xp.sum(first * second),
        "tensor": lambda handle, values: sc.CsrTensor.from_parts(handle, values, ops),
    }
