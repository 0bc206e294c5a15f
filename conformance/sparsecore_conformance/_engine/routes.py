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
class Bound(Combinator):
    """Call what `bind` returns for a method, in place of that method."""

    call: Call

    def input_names(self) -> frozenset[str]:
        return input_names(self.call)

    def evaluate(self, target: Target, inputs: Mapping[str, Any]) -> Any:
        if target.oracle:
            return invoke(self.call, target, inputs)
        replaced = {name: partial(_bound, target.ops, name) for name in (*_PRIMITIVE_OF, *_LENDING)}
        return invoke(self.call, target, {**inputs, "ops": _Rerouted(target.ops, replaced)})


def _bound(ops: Ops, method: str, *args: Any) -> Any:
    capabilities = capabilities_of(ops)
    kernel = capabilities.bound(method, *args)
    # Probes of other methods ask for index arrays too, so a backend that does not bind those has not declined.
    if kernel == capabilities.kernel(method) and method not in _LENDING:
        raise Declined
    # The frontend has nothing to fall back on if the kernel of a required method declines.
    is_optional = not hasattr(SparseOps, method) and method not in _LENDING
    run = partial(capabilities.devices.beside, kernel)
    return served(run, *args) if is_optional else run(*args)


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
