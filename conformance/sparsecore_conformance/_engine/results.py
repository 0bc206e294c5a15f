"""A probe's result as labelled host values, and how two of them are compared."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import sparsecore as sc
from sparsecore.toolkit import Device, first_difference

from .target import Target


class Inapplicable(Exception):
    """The check cannot be made on this backend, for the reason given."""


class Declined(Inapplicable):
    """An optional method returned `NotImplemented`. That excuses it from one probe, and not from the rest."""

    def __init__(self) -> None:
        super().__init__("the backend leaves this to the generic version")


class Leaf(NamedTuple):
    """One array or scalar of a result, copied to the host."""

    label: str
    value: NDArray[Any]
    dtype: str | None = None
    """The floating dtype's name, for one of the backend's arrays."""
    device: Device = None
    """None for anything that is not one of the backend's arrays."""
    source: Any = None
    """The backend's array, of which `value` is a copy."""


def leaves(result: Any, target: Target, label: str = "result") -> Iterator[Leaf]:
    """Take a result apart. It may nest tuples, lists and dicts of arrays, scalars, tensors and `CsrData`."""
    if isinstance(result, sc.CsrTensor):
        for name in ("shape", "indptr", "indices", "values"):
            yield from leaves(getattr(result, name), target, f"{label}.{name}")
    elif isinstance(result, sc.StructuredTensor):
        for name in ("logical_dims", "axis_classes", "payload"):
            yield from leaves(getattr(result, name), target, f"{label}.{name}")
    elif isinstance(result, sc.CsrData):
        for name in ("shape", "index_base", "indptr", "indices", "values"):
            yield Leaf(f"{label}.{name}", np.array(getattr(result, name)))
    elif isinstance(result, dict):
        for name, part in result.items():
            yield from leaves(part, target, f"{label}.{name}")
    elif isinstance(result, tuple | list):
        for at, part in enumerate(result):
            yield from leaves(part, target, f"{label}[{at}]")
    elif result is None:
        yield Leaf(label, np.array("None"))
    elif type(result) in (bool, int, float, complex, str) or isinstance(result, np.integer):
        yield Leaf(label, np.array(result))
    else:
        yield _array_leaf(result, target, label)


def _array_leaf(array: Any, target: Target, label: str) -> Leaf:
    # NumPy gives a scalar where other libraries give an array of rank 0.
    if isinstance(array, np.generic) and target.array_type is np.ndarray:
        array = np.asarray(array)
    if not isinstance(array, target.array_type):
        raise TypeError(f"{label} is a {type(array).__name__}, not one of the backend's arrays")
    if isinstance(array, np.matrix | np.ma.MaskedArray):
        raise TypeError(f"{label} is a {type(array).__name__}, not a plain array")
    host = np.array(target.ops.to_host(array))
    return Leaf(label, host, target.dtype_names.get(array.dtype), array.device, array)


def difference(got: Leaf, expected: Leaf, dtype: str, device: Device, bound: NDArray[Any] | float) -> str | None:
    """Say how a leaf is wrong: its kind, device, dtype, shape and values are judged apart, in that order."""
    if problem := _wrong_type(got, expected, dtype, device):
        return problem
    if problem := _wrong_contents(got, expected, bound):
        return f"{problem}\n  expected: {_show(expected.value)}\n  got:      {_show(got.value)}"
    return None


def _wrong_type(got: Leaf, expected: Leaf, dtype: str, device: Device) -> str | None:
    label = expected.label
    if got.device is None and expected.device is not None:
        return f"{label} should be one of the backend's arrays"
    if got.device is not None and expected.device is None:
        return f"{label} should not be one of the backend's arrays"
    if got.device is not None and got.device != device:
        return f"{label} should be on {device}; it is on {got.device}"
    if expected.dtype is not None and got.dtype != dtype:
        return f"{label} should have dtype {dtype}; it has {got.dtype or got.value.dtype}"
    # Integers may have any width, and may be unsigned.
    expected_kind = expected.value.dtype.kind
    got_kind = got.value.dtype.kind.replace("u", "i")
    if expected.dtype is None and expected_kind in "iubU" and got_kind != expected_kind:
        return f"{label} should have a dtype like {expected.value.dtype}; it has {got.value.dtype}"
    return None


def _wrong_contents(got: Leaf, expected: Leaf, bound: NDArray[Any] | float) -> str | None:
    label = expected.label
    if got.value.shape != expected.value.shape:
        return f"{label} should have shape {expected.value.shape}; it has {got.value.shape}"
    at = first_difference(got.value, expected.value, bound)
    if at is None:
        return None
    element = f"{label}{list(at)}" if at else label
    allowed = np.broadcast_to(bound, got.value.shape)[at]
    within = f" to within {allowed:.2g}" if allowed else ""
    return f"{element} should be {expected.value[at]}{within}; it is {got.value[at]}"


def _show(value: NDArray[Any]) -> str:
    return np.array2string(value, threshold=40, separator=", ", max_line_width=100, prefix=" " * 12)
