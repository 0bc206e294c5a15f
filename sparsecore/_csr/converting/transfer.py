"""A matrix on another device or backend, and as the plain state that pickles hold."""

from __future__ import annotations

from typing import Any

from ..._contract.aliases import Array, Device
from ..._contract.dtypes import SINGLE_OF
from ..._contract.errors import FormatError
from ..._contract.protocol import AnyBackend
from ..._dispatch.context import context_of
from ..._dispatch.registry import try_backend
from ..._pattern.copies import fresh_index_arrays
from ..._pattern.pattern import Parts, Pattern
from ..._validate.arrays import is_array, resolve_device, type_name
from . import formats
from .inputs import Inputs

# Raise it when the state changes, and keep reading every earlier version.
_VERSION = 1


def _arrays(pattern: Pattern, values: Array, on_host: bool) -> list[Array]:
    backend = pattern.context.backend
    arrays = [*fresh_index_arrays(pattern), values]
    return [backend.to_host(array) for array in arrays] if on_host else arrays


def to_device(pattern: Pattern, values: Array, device: Device) -> Parts:
    moved = pattern.on_device(device)
    return moved, values if moved is pattern else moved.context.moved(values, moved.device)


def to_backend(pattern: Pattern, values: Array, backend: AnyBackend | str, device: Device) -> Parts:
    source, target = pattern.context, context_of(backend)
    name = source.dtype_name(values)
    # Half precision widens, exactly, on a backend that lacks it. Double narrows, as that library's own arrays do.
    dtype = name if name == "bool" or name in target.backend.dtypes else SINGLE_OF.get(name, "float32")
    indptr, indices, values = _arrays(pattern, values, on_host=target.array_type is not source.array_type)
    inputs = Inputs("to_backend", backend, device, dtype, "none", values)
    return inputs.finish(formats.from_csr(inputs, indptr, indices, values, pattern.shape))


def describe_backend(backend: AnyBackend, device: Device) -> dict[str, Any]:
    """Return the `backend` and `device` keywords that rebuild a tensor: a name, unless that means another backend."""
    named = try_backend(backend.name)
    default = device is None or device == resolve_device("pickle", backend, None)
    return {
        "backend": backend.name if named is backend or named == backend else backend,
        "device": None if default else device,
    }


def state_of(pattern: Pattern, values: Array) -> dict[str, Any]:
    context = pattern.context
    # A differentiable array pickles itself, and so stays a parameter and follows a loader's device map.
    own = context.differentiates
    arrays = dict(zip(("indptr", "indices", "values"), _arrays(pattern, values, on_host=not own), strict=True))
    about = {"version": _VERSION, "dtype": context.dtype_name(values), "shape": pattern.shape}
    return {**about, **describe_backend(context.backend, None if own else pattern.device), **arrays}


def check_state(op: str, state: object, version: int, arrays: tuple[str, ...], others: tuple[str, ...]) -> None:
    """Raise unless a pickled state is of this version and has all its keys. A constructor checks what they hold."""
    damaged = f"{op}: the pickle is damaged"
    if not isinstance(state, dict):
        raise FormatError(f"{damaged}: its state must be a dict; got {type_name(state)}.")
    found = state.get("version")
    if not isinstance(found, int) or found < 1:
        raise FormatError(f"{damaged}: its version must be a positive integer; got {found!r}.")
    if found != version:
        raise FormatError(f"{op}: it is in format {found}. Upgrade sparsecore to read it.")
    if missing := [key for key in (*arrays, *others, "dtype", "backend", "device") if key not in state]:
        raise FormatError(f"{damaged}: it lacks {', '.join(missing)}.")
    # A constructor would take None for either of these, and make up ones or choose a dtype.
    for key in arrays:
        if not is_array(state[key]):
            raise FormatError(f"{damaged}: its {key} must be an array; got {type_name(state[key])}.")
    if not isinstance(state["dtype"], str):
        raise FormatError(f"{damaged}: its dtype must be a name; got {type_name(state['dtype'])}.")


def from_state(state: dict[str, Any]) -> Parts:
    op = "unpickling a CsrTensor"
    check_state(op, state, _VERSION, ("indptr", "indices", "values"), ("shape",))
    arrays = state["indptr"], state["indices"], state["values"]
    inputs = Inputs(op, state["backend"], state["device"], state["dtype"], "none", *arrays)
    return inputs.finish(formats.from_csr(inputs, *arrays, state["shape"]))
