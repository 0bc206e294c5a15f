"""A probe's result as labelled host values, and how two of them are compared."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import sparsecore as sc
from sparsecore._agreement import first_difference
from sparsecore._context import context_of

from ._inputs import Target


class Inapplicable(Exception):
    """The check cannot be made on this backend, for the reason given."""


class Leaf(NamedTuple):
    label: str
    value: NDArray[Any]
    dtype: str | None = None
    """The floating dtype's name, for one of the backend's arrays."""
    device: Any = None
    """None for anything that is not one of the backend's arrays."""


def leaves(result: Any, target: Target, label: str = "result") -> Iterator[Leaf]:
    context = context_of(target.ops)
    if isinstance(result, sc.CsrTensor):
        result = {name: getattr(result, name) for name in ("shape", "indptr", "indices", "values")}
    if isinstance(result, sc.StructuredTensor):
        result = {name: getattr(result, name) for name in ("logical_dims", "axis_classes", "payload")}
    if isinstance(result, sc.CsrData):
        for name in ("shape", "index_base", "indptr", "indices", "values"):
            yield Leaf(f"{label}.{name}", np.array(getattr(result, name)))
    elif isinstance(result, dict):
        for name, part in result.items():
            yield from leaves(part, target, f"{label}.{name}")
    elif isinstance(result, tuple | list):
        for at, part in enumerate(result):
            yield from leaves(part, target, f"{label}[{at}]")
    elif result is None or type(result) in (bool, int, float, complex, str) or isinstance(result, np.integer):
        yield Leaf(label, np.array("None" if result is None else result))
    elif isinstance(result, context.array_type) or (
        isinstance(result, np.generic) and context.array_type is np.ndarray
    ):
        if isinstance(result, np.matrix | np.ma.MaskedArray):
            raise TypeError(f"{label} is a {type(result).__name__}, not a plain array")
        array: Any = np.asarray(result) if isinstance(result, np.generic) else result
        yield Leaf(label, np.array(target.ops.to_host(array)), context.names.get(array.dtype), array.device)
    else:
        raise TypeError(f"{label} is a {type(result).__name__}, not one of the backend's arrays")


def show(value: NDArray[Any]) -> str:
    return np.array2string(value, threshold=40, separator=", ", max_line_width=100, prefix=" " * 12)


def difference(got: Leaf, expected: Leaf, dtype: str, device: Any, bound: NDArray[Any] | float) -> str | None:
    """Say how a leaf is wrong: its kind, device, dtype, shape and values are judged apart, in that order."""
    label, kind = expected.label, expected.value.dtype.kind
    if (got.device is None) != (expected.device is None):
        return f"{label} should {'not ' * (expected.device is None)}be one of the backend's arrays"
    if got.device is not None and got.device != device:
        return f"{label} should be on {device}; it is on {got.device}"
    if expected.dtype is not None and got.dtype != dtype:
        return f"{label} should have dtype {dtype}; it has {got.dtype or got.value.dtype}"
    if expected.dtype is None and kind in "iubU" and got.value.dtype.kind.replace("u", "i") != kind:
        return f"{label} should have a dtype like {expected.value.dtype}; it has {got.value.dtype}"
    if got.value.shape != expected.value.shape:
        problem = f"{label} should have shape {expected.value.shape}; it has {got.value.shape}"
    elif (at := first_difference(got.value, expected.value, bound)) is not None:
        allowed = np.broadcast_to(bound, got.value.shape)[at]
        within = f" to within {allowed:.2g}" if allowed else ""
        problem = f"{label}{list(at) if at else ''} should be {expected.value[at]}{within}; it is {got.value[at]}"
    else:
        return None
    return f"{problem}\n  expected: {show(expected.value)}\n  got:      {show(got.value)}"
