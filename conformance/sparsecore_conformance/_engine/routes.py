"""Combinators that send a function's calls of `ops.csr_matmul` and the like through one of the backend's hooks."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from sparsecore import SparseOps
from sparsecore.extensions import PRIMITIVES, capabilities_of
from sparsecore.toolkit import Array

from .calling import Call, Combinator, input_names, invoke
from .helpers import served
from .results import Declined
from .target import Ops, Target

_PRIMITIVE_OF = {primitive.method.name: primitive for primitive in PRIMITIVES.values() if primitive.method}
_BATCHED = [name for name, primitive in _PRIMITIVE_OF.items() if primitive.method and primitive.method.batched]
_LENDING = ("csr_indices", "csr_transpose_with_permutation")


class _Rerouted:
    """A backend, with other functions in place of some of its methods."""

    def __init__(self, ops: Ops, replaced: Mapping[str, Callable[..., Any]]) -> None:
        self._ops = ops
        vars(self).update(replaced)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._ops, name)


@dataclass(frozen=True)
class Trusted(Combinator):
    """Call what `trusted_kernel` returns for a method, in place of that method."""

    call: Call

    def input_names(self) -> frozenset[str]:
        return input_names(self.call)

    def evaluate(self, target: Target, inputs: Mapping[str, Any]) -> Any:
        if target.oracle:
            return invoke(self.call, target, inputs)
        trusted = capabilities_of(target.ops).trusted
        replaced: dict[str, Callable[..., Any]] = {name: partial(_trusted, target.ops, name) for name in _PRIMITIVE_OF}
        # Probes of other methods call these too, so a backend that has no kernel for one has not declined.
        replaced |= {name: kernel for name in _LENDING if (kernel := trusted(name)) is not None}
        return invoke(self.call, target, {**inputs, "ops": _Rerouted(target.ops, replaced)})


def _trusted(ops: Ops, method: str, *args: Any) -> Any:
    kernel = capabilities_of(ops).trusted(method)
    if kernel is None:
        raise Declined
    # The frontend has nothing to fall back on if the kernel of a required method declines.
    is_optional = not hasattr(SparseOps, method)
    return served(kernel, *args) if is_optional else kernel(*args)


@dataclass(frozen=True)
class Batched(Combinator):
    """Call `csr_batched` in place of each method that it stands for. Every array has one leading axis."""

    call: Call

    def input_names(self) -> frozenset[str]:
        return input_names(self.call)

    def evaluate(self, target: Target, inputs: Mapping[str, Any]) -> Any:
        run = _one_by_one if target.oracle else _together
        replaced = {name: partial(run, target, name) for name in _BATCHED}
        return invoke(self.call, target, {**inputs, "ops": _Rerouted(target.ops, replaced)})


def _together(target: Target, method: str, *args: Any) -> Array:
    batching: Any = target.ops
    return served(batching.csr_batched, method, *args)


def _one_by_one(target: Target, method: str, *args: Any) -> Array:
    length = next(arg.shape[0] for arg in args if isinstance(arg, target.array_type))
    results = []
    for at in range(length):
        matrix = [arg[at] if isinstance(arg, target.array_type) else arg for arg in args]
        results.append(getattr(target.ops, method)(*matrix))
    return target.ops.xp.stack(results)
