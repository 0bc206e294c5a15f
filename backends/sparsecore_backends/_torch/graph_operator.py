"""`torch.ops.sparsecore.run`: the one opaque operator that stands for every primitive in a graph.

It is defined when the backend loads, so that a saved graph finds it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from operator import attrgetter
from typing import Any, NamedTuple

import torch
from torch import Tensor

from sparsecore import UnsupportedError
from sparsecore.extensions import PRIMITIVES, Pattern, Primitive

from . import namespace
from .autograd import Call, Differentiated
from .eager import untraced
from .tokens import target_of


class _Pattern(NamedTuple):
    """What a graph knows of a pattern. Its sizes may be symbolic."""

    token: Tensor
    shape: tuple[int, int]
    nnz: int


def flatten(
    args: tuple[Any, ...], token_of: Callable[[Any], Tensor]
) -> tuple[str, list[Tensor], list[int], list[float]]:
    """Sort arguments into the types that an operator takes, with a letter for each."""
    kinds = ""
    tensors: list[Any] = []
    ints: list[int] = []
    floats: list[Any] = []
    for arg in args:
        if isinstance(arg, Tensor):
            kinds += "T"
            tensors.append(arg)
        elif isinstance(arg, Pattern | _Pattern):
            kinds += "P"
            tensors.append(token_of(arg))
            ints += [*arg.shape, arg.nnz]
        elif isinstance(arg, bool):
            kinds += "Y" if arg else "N"
        elif isinstance(arg, complex):
            kinds += "C"
            floats += [arg.real, arg.imag]
        elif isinstance(arg, float | torch.SymFloat):
            kinds += "F"
            floats.append(arg)
        else:
            kinds += "I"
            ints.append(arg)
    return kinds, tensors, ints, floats


def _unflatten(kinds: str, *groups: Any) -> Iterator[Any]:
    tensors, ints, floats = map(iter, groups)
    makers: dict[str, Callable[[], Any]] = {
        "T": lambda: next(tensors),
        "P": lambda: _Pattern(next(tensors), (next(ints), next(ints)), next(ints)),
        "Y": lambda: True,
        "N": lambda: False,
        "C": lambda: complex(next(floats), next(floats)),
        "F": lambda: next(floats),
        "I": lambda: next(ints),
    }
    return (makers[kind]() for kind in kinds)


def _run(context: Tensor, name: str, *flat: Any) -> Tensor:
    args = (target_of(arg.token) if isinstance(arg, _Pattern) else arg for arg in _unflatten(*flat))
    result: Tensor = PRIMITIVES[name].run(target_of(context), *args)
    return result.contiguous()


def _fake_run(context: Tensor, name: str, *flat: Any) -> Tensor:
    args = tuple(_unflatten(*flat))
    primitive = PRIMITIVES[name]
    result: Tensor = args[0].new_empty(primitive.shape(*args), dtype=torch.int64 if primitive.integer else None)
    return result


def _differentiable_run(context: Tensor, name: str, *flat: Any) -> Tensor:
    """Exported graphs hold the bare operator, which would otherwise pass for a constant."""
    tensors = flat[1]
    if any(torch._C._functorch.is_functorch_wrapped_tensor(tensor) for tensor in tensors):
        raise UnsupportedError("torch.func cannot transform a graph that was already traced. Trace the transform.")
    recording = torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors)
    if recording or (torch._C._is_fwd_grad_enabled() and torch.autograd.forward_ad._current_level >= 0):
        return call(context, name, *flat)
    with torch._C._AutoDispatchBelowAutograd():
        result: Tensor = torch.ops.sparsecore.run(context, name, *flat)
    return result


# Not `custom_op`, whose autograd gives silent zeros in forward mode.
_library = torch.library.Library("sparsecore", "DEF")  # type: ignore[no-untyped-call]
_library.define(  # type: ignore[no-untyped-call]
    "run(Tensor context, str name, str kinds, Tensor[] tensors, SymInt[] ints, float[] floats) -> Tensor",
    # A replay would skip the look-up of the pattern, and keep pointers into plans that may be gone.
    tags=(torch.Tag.cudagraph_unsafe,),
)
_library.impl("run", lambda *args: untraced(_run)(*args), "CompositeExplicitAutograd")  # type: ignore[no-untyped-call]
_library.impl("run", lambda *args: untraced(_differentiable_run)(*args), "Autograd")  # type: ignore[no-untyped-call]
torch.library.register_fake("sparsecore::run", _fake_run, lib=_library)


class _OperatorCall(Call):
    def run(self, *operands: Tensor) -> Tensor:
        flat = flatten((*operands, *self.rest), attrgetter("token"))
        result: Tensor = torch.ops.sparsecore.run(self.context.token, self.primitive.name, *flat)
        return result


class _GraphContext:
    """All that the rules use of a context."""

    xp = namespace

    def __init__(self, token: Tensor) -> None:
        self.token = token

    def call(self, primitive: Primitive, *args: Any) -> Tensor:
        count = len(primitive.ranks)
        result: Tensor = Differentiated.apply(_OperatorCall(self, primitive, args[count:]), *args[:count])  # type: ignore[no-untyped-call]
        return result


def call(context: Tensor, name: str, *flat: Any) -> Tensor:
    """Run the operator, under the primitive's rules of differentiation."""
    return _GraphContext(context).call(PRIMITIVES[name], *_unflatten(*flat))
