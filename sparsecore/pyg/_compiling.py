"""Under `torch.compile`, PyG calls no hook. So a layer that would gain steps out of the compiled graph."""

from __future__ import annotations

import copy
import inspect
from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from .._dispatch.imports import imported
from ._attention import ATTENDING
from ._usage import IN_ONE_GRAPH, NO_PRODUCT, shortfall

_OWN_ATTRIBUTES = "forward", "_index_select", "__reduce_ex__", "__prepare_scriptable__", "_replicate_for_data_parallel"


def _may_break_graph() -> bool:
    tracer = imported("torch._dynamo.symbolic_convert").InstructionTranslator.current_tx()
    return not (tracer.one_graph or tracer.export or getattr(tracer, "error_on_graph_break", False))


# This is `torch.compiler.assume_constant_result`, without the seconds that importing the compiler takes.
_may_break_graph._dynamo_marked_constant = True  # type: ignore[attr-defined]


def _reason_to_stay(arguments: list[Any], layer: Any) -> str | None:
    """Judge the job from a layer's arguments, which hold the features before it has transformed them."""
    tensors = [one for one in torch.utils._pytree.tree_leaves(arguments) if isinstance(one, Tensor)]
    lists = [one for one in tensors if one.ndim == 2 and one.shape[0] == 2 and not one.is_floating_point()]
    if not lists or not lists[0].is_cpu:
        return "no list of edges on the CPU"
    widths = [one.shape[-1] for one in tensors if one.ndim > 1 and one.is_floating_point()]
    width = max([getattr(layer, "out_channels", 0) * getattr(layer, "heads", 1), *widths[:1]])
    return shortfall(lists[0].shape[1], 0, width) or (None if _may_break_graph() else IN_ONE_GRAPH)


class Forward:
    """Stands in front of a layer's own `forward`, as an attribute of that layer."""

    def __init__(self, layer: Any, hook: Any) -> None:
        self._layer, self._hook, self._own = layer, hook, vars(layer).get("forward")
        self._attends = isinstance(layer, ATTENDING)
        layer.forward, layer.__reduce_ex__ = self, self._reduced
        layer.__prepare_scriptable__, layer._replicate_for_data_parallel = self._scriptable, self._replica

    @property
    def _method(self) -> Any:
        return self._own or type(self._layer).forward.__get__(self._layer)

    __signature__ = property(lambda self: inspect.signature(self._method))
    __name__ = property(lambda self: self._method.__name__)
    __code__ = property(lambda self: self._method.__code__)

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        if is_dynamo_compiling():
            reason = NO_PRODUCT if self._hook.tally.is_hopeless else _reason_to_stay([args, keywords], self._layer)
            if reason is None:
                return _outside_graph(self, args, keywords)
            self._hook.tally.uncounted = reason
        elif self._attends:
            self._hook.before_forward(self._layer, args, keywords)
        return self._own(*args, **keywords) if self._own else type(self._layer).forward(self._layer, *args, **keywords)

    # Shallow copies must not come back to this layer, nor can TorchScript read this class.

    def _reduced(self, protocol: int) -> tuple[Any, ...]:
        state = self._layer.__getstate__()
        state = {name: part for name, part in state.items() if getattr(part, "__self__", part) is not self}
        return _blank, (type(self._layer), self._hook), state | ({"forward": self._own} if self._own else {})

    def _scriptable(self) -> Any:
        return _without_own(copy.copy(self._layer))

    def _replica(self) -> Any:
        return _without_own(type(self._layer)._replicate_for_data_parallel(self._layer))


def _blank(kind: Any, hook: Any) -> Any:
    """Return a layer that is yet to get its state. Pickles name this function."""
    layer = kind.__new__(kind)
    Forward(layer, hook)
    return layer


def _without_own(twin: Any) -> Any:
    for name in _OWN_ATTRIBUTES:
        vars(twin).pop(name, None)
    return twin


@torch._disable_dynamo  # type: ignore[attr-defined]
def _outside_graph(forward: Forward, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    return forward(*args, **keywords)
