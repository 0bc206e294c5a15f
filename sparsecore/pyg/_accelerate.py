"""`accelerate` and `usage`. A layer gets hooks, and keeps its class and its parameters."""

from __future__ import annotations

from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.compiler import is_compiling
from torch_geometric.nn import MessagePassing, SimpleConv

from .._contract.errors import DTypeError
from .._validate.arrays import type_name
from . import _attention, _transformer
from ._compiling import Forward
from ._graphs import Graphs, is_ordinary
from ._messages import Nodes
from ._modes import runs_plainly
from ._usage import NO_PRODUCT, Tally, Usage, is_tiny, obstacle, shortfall

M = TypeVar("M", bound=torch.nn.Module)

# Any layer gathers as GATConv does, and with the same errors, if its nodes are on the first axis.
_STOCK = SimpleConv(node_dim=0)


class _Hook:
    """Runs before `propagate`, and makes lazy the gather of each argument that `message` reads at an edge's source.

    Pickles of accelerated models name this class and its methods.
    """

    def __init__(self, attention_width: int = 0, relations: int = 1) -> None:
        self._attention_width, self._relations, self.tally = attention_width, relations, Tally()
        self.graphs = Graphs(self.tally, relations)
        self._keeps_attention_to_itself = self._awaits_attention = False

    def __call__(self, layer: Any, inputs: tuple[Any, Any, dict[str, Any]]) -> Any:
        if is_compiling():
            return None
        if reason := obstacle(layer, inputs[0]):
            self.tally.note_call(reason)
            return None
        return self._made_lazy(layer, inputs)

    def _made_lazy(self, layer: Any, inputs: tuple[Any, Any, dict[str, Any]]) -> Any:
        edge_index, size, arguments = inputs
        gathered, reasons = layer.inspector.get_param_names("message"), set[str | None]()

        def lazy(x: Any) -> Any:
            if type(x) in (tuple, list):
                return type(x)(map(lazy, x))
            axis = layer.node_dim
            if not (is_ordinary(x) and -x.ndim <= axis < x.ndim - 1 and axis != -1 and x.numel()):
                return x
            edges, nodes = edge_index.numel() // 2, x.shape[axis]
            reasons.add(reason := shortfall(edges, nodes, x.numel() // nodes, self._relations > 1))
            return x if reason else Nodes.of(x, self.graphs)

        changed = {name: lazy(x) for name, x in arguments.items() if f"{name}_j" in gathered}
        self.tally.note_call(NO_PRODUCT if None in reasons or not reasons else min(filter(None, reasons)))
        is_for_transformer = None in reasons and _transformer.is_transformer(layer)
        if is_for_transformer and (emptied := _transformer.set_aside(layer, *inputs, self.graphs)):
            return emptied
        return edge_index, size, arguments | changed

    def after_propagate(self, layer: Any, inputs: tuple[Any, Any, dict[str, Any]], _: Tensor) -> Tensor | None:
        if is_compiling():
            return None
        is_private, self._keeps_attention_to_itself = self._keeps_attention_to_itself, False
        return _transformer.attention(layer, inputs[0], self.graphs, not is_private)

    def gather(self, x: Any, nodes: Any) -> Any:
        """Stand in for a GAT layer's `_index_select`, as PyG gathers the nodes' scores before it calls any hook."""
        if is_compiling():
            return x.index_select(0, nodes)
        if self._awaits_attention and not is_tiny(nodes, 1):
            is_for_attention = runs_plainly() and is_ordinary(x) and x.ndim > 1
            if is_for_attention and not shortfall(len(nodes), len(x), self._attention_width):
                x = Nodes.of(x, self.graphs)
        return _STOCK._index_select_safe(x, nodes)

    def before_forward(self, layer: Any, args: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        if not is_compiling():
            self._keeps_attention_to_itself = not _attention.is_returned(layer, args, keywords)
            self._awaits_attention = True

    def before_attention(self, layer: Any, inputs: tuple[Any, Any, dict[str, Any]]) -> Any:
        edge_index, size, arguments = inputs
        self._awaits_attention = False
        emptied = _attention.set_aside(layer, arguments, self.graphs)
        return emptied and (edge_index, size, emptied)

    def after_attention(self, layer: Any, inputs: tuple[Any, Any, dict[str, Any]], _: Tensor) -> Tensor | None:
        if (weights := _attention.attention(layer, inputs[2], self.graphs)) is None:
            return None
        # Weights that the user gets must be the very tensor that the output depends on.
        stays_lazy, self._keeps_attention_to_itself = self._keeps_attention_to_itself, False
        return weights if stays_lazy else weights.plain()

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy starts afresh: graphs are no part of a model."""
        return _Hook, (self._attention_width, self._relations)


def _hooks(op: str, model: object) -> dict[str, tuple[Any, _Hook | None]]:
    """Return each message-passing layer by its name, with our hook if it has one."""
    if not isinstance(model, torch.nn.Module):
        raise DTypeError(f"{op}: model must be a torch.nn.Module; got {type_name(model)}.")
    return {
        name: (layer, next((hook for hook in layer._propagate_forward_pre_hooks.values() if type(hook) is _Hook), None))
        for name, layer in model.named_modules()
        if isinstance(layer, MessagePassing)
    }


def accelerate(model: M) -> M:
    """Have the model's message-passing layers run on sparsecore's kernels wherever that is faster, and return it.

    The model is changed in place. It keeps its layers, its arguments and its `state_dict`.

    Examples
    --------
    >>> import torch
    >>> from torch_geometric.nn import SAGEConv
    >>> layer = accelerate(SAGEConv(64, 2))
    >>> layer(torch.ones(100, 64), torch.randint(100, (2, 80_000))).shape
    torch.Size([100, 2])
    """
    for layer, hook in _hooks("accelerate", model).values():
        if hook is not None:
            continue
        is_gat = _attention.is_gat(layer)
        hook = _Hook(layer.heads * layer.out_channels if is_gat else 0, getattr(layer, "num_relations", 1))
        layer.register_propagate_forward_pre_hook(hook)
        Forward(layer, hook)
        if _transformer.is_transformer(layer):
            layer.register_propagate_forward_hook(hook.after_propagate)
        if is_gat:
            layer._index_select = hook.gather
            layer.register_edge_update_forward_pre_hook(hook.before_attention)
            layer.register_edge_update_forward_hook(hook.after_attention)
    return model


def usage(model: torch.nn.Module) -> dict[str, Usage]:
    """Tell what each accelerated layer has done, by its name in `model.named_modules()`.

    Each result is a named tuple. `calls` is how often the layer has passed messages, and `products` is how many of its
    aggregations ran on our kernels. Its attribute `reasons` counts the calls that were left to PyG, by why that
    was. Calls inside a compiled graph cannot be counted, so their reason has a count of 0.

    Examples
    --------
    >>> import torch
    >>> from torch_geometric.nn import SAGEConv
    >>> layers = accelerate(torch.nn.ModuleDict({"first": SAGEConv(64, 2)}))
    >>> for edges in (50, 80_000):
    ...     _ = layers["first"](torch.ones(100, 64), torch.randint(100, (2, edges)))
    >>> usage(layers)
    {'first': Usage(calls=2, products=1, reasons={'too few edges': 1})}
    """
    hooks = {name: hook for name, (_, hook) in _hooks("usage", model).items() if hook is not None}
    return {name: hook.tally.usage() for name, hook in hooks.items()}
