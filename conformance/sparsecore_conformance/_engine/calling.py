"""How a probed function gets its arguments: by the names of its parameters, as a pytest test gets fixtures.

A parameter takes the probe's input of that name. If there is none, these names are supplied:

| name | value |
|---|---|
| `ops`, `xp`, `device` | the backend, its namespace, and the device under test |
| `on` | `{"backend": ops, "device": device}`, to pass to a constructor as `**on` |
| `oracle` | True in the call that gives the expected result, for a function that probes a hook the reference lacks |
| `S`, `U`, `W`, `batch` | a `CsrTensor` made of the two inputs that `TENSORS` names |
"""

from __future__ import annotations

import abc
import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import sparsecore as sc

from .target import Target

# For the signatures of probed functions.
Namespace: TypeAlias = Any
Pattern: TypeAlias = Any
"""A backend's own handle, as a `Handle` builds it."""
Tensor: TypeAlias = sc.CsrTensor[Any]
On: TypeAlias = dict[str, Any]
Shape: TypeAlias = tuple[int, int]
Results: TypeAlias = tuple[object, ...]

# The inputs that hold each tensor's handle and its values.
TENSORS = {"S": ("A", "a"), "U": ("B", "b"), "W": ("C", "c"), "batch": ("A", "H")}

_FROM_TARGET: dict[str, Callable[[Target], Any]] = {
    "ops": lambda target: target.ops,
    "xp": lambda target: target.ops.xp,
    "device": lambda target: target.device,
    "oracle": lambda target: target.oracle,
    "on": lambda target: {"backend": target.ops, "device": target.device},
}


class Combinator(abc.ABC):
    """A way to call other functions. Each is a dataclass, because a snippet cannot spell a closure."""

    @abc.abstractmethod
    def input_names(self) -> frozenset[str]:
        """Return the names of the inputs that it needs."""

    @abc.abstractmethod
    def evaluate(self, target: Target, inputs: Mapping[str, Any]) -> Any:
        """Return its result, for inputs that have been built on `target`."""


Function: TypeAlias = Callable[..., Any]
Call: TypeAlias = Function | Combinator


@functools.cache
def parameters_of(function: Function) -> tuple[str, ...]:
    return tuple(inspect.signature(function).parameters)


def input_names(call: Call) -> frozenset[str]:
    """Return the names of the inputs that a probe of `call` must have."""
    if isinstance(call, Combinator):
        return call.input_names()
    names: set[str] = set()
    for parameter in parameters_of(call):
        if parameter in TENSORS:
            names.update(TENSORS[parameter])
        elif parameter not in _FROM_TARGET:
            names.add(parameter)
    return frozenset(names)


def invoke(call: Call, target: Target, inputs: Mapping[str, Any]) -> Any:
    """Return the result of `call`, for inputs that have been built on `target`."""
    if isinstance(call, Combinator):
        return call.evaluate(target, inputs)
    arguments = {name: _argument(name, target, inputs) for name in parameters_of(call)}
    return call(**arguments)


def _argument(name: str, target: Target, inputs: Mapping[str, Any]) -> Any:
    if name in inputs:
        return inputs[name]
    if name in TENSORS:
        handle, values = TENSORS[name]
        return sc.CsrTensor.from_parts(inputs[handle], inputs[values], target.ops)
    if name in _FROM_TARGET:
        return _FROM_TARGET[name](target)
    raise TypeError(f"The function has a parameter {name!r}, but the probe's inputs are {list(inputs)}.")
