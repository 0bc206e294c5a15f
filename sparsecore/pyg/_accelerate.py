"""`accelerate` and `usage`. A layer gets hooks, and keeps its class and its parameters."""

from __future__ import annotations

from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor
from torch_geometric.nn import MessagePassing, SimpleConv

from .._contract.errors import DTypeError
from .._validate.arrays import type_name
from . import _attention
from ._graphs import Graphs
from ._messages import Nodes
from ._modes import runs_plainly

M = TypeVar("M", bound=torch.nn.Module)

# A graph may be new on every call, and then its edges must be sorted. These repay that. The choice goes by size alone,
# as a checkpointed layer must take the same route when it runs again.
_FEWEST_NUMBERS, _FEWEST_NUMBERS_PER_EDGE = 3_000_000, 8
# Any layer gathers as GATConv does, and with the same errors, if its nodes are on the first axis.
_STOCK = SimpleConv(node_dim=0)


class Usage(NamedTuple):
    """How often a layer has passed messages, and how many of its aggregations ran as one sparse product."""

    calls: int
    products: int


def _edge_count(layer: Any, edge_index: Any) -> int:
    """Return 0 for a call that is left to PyG whatever its size."""
    is_a_list = isinstance(edge_index, Tensor) and edge_index.layout == torch.strided and edge_index.is_cpu
    # These hooks are handed the messages, and may ask for their gradients.
    is_watched = layer._message_forward_hooks or layer._aggregate_forward_pre_hooks
    is_ordinary = not (layer.explain or is_watched) and layer.decomposed_layers == 1
    return edge_index.numel() // 2 if is_a_list and is_ordinary and runs_plainly() else 0


def _is_ordinary(x: Any) -> bool:
    return type(x) in (Tensor, torch.nn.Parameter) and x.layout == torch.strided and x.is_floating_point() and x.is_cpu


def _is_worth_it(edges: int, width: int) -> bool:
    return width >= _FEWEST_NUMBERS_PER_EDGE and edges * width >= _FEWEST_NUMBERS


class _Hook:
    """Runs before `propagate`, and makes lazy the gather of each argument that `message` reads at an edge's source."""

    def __init__(self, attention_width: int = 0) -> None:
        self.calls, self.graphs, self._attention_width = 0, Graphs(), attention_width
        self._keeps_attention_to_itself = False

    def __call__(self, layer: Any, inputs: tuple[Any, Any, dict[str, Any]]) -> Any:
        if torch.compiler.is_compiling():
            return None
        self.calls += 1
        edge_index, size, arguments = inputs
        if not (edges := _edge_count(layer, edge_index)):
            return None
        gathered = layer.inspector.get_param_names("message")
        lazy = {name: self._lazy(x, layer.node_dim, edges) for name, x in arguments.items() if f"{name}_j" in gathered}
        return edge_index, size, arguments | lazy

    def _lazy(self, x: Any, node_axis: int, edges: int) -> Any:
        if type(x) in (tuple, list):
            return type(x)(self._lazy(side, node_axis, edges) for side in x)
        if not _is_ordinary(x):
            return x
        has_features = -x.ndim <= node_axis < x.ndim - 1 and node_axis != -1 and x.numel()
        is_large = has_features and _is_worth_it(edges, x.numel() // x.shape[node_axis])
        return Nodes.of(x, self.graphs) if is_large else x

    def gather(self, x: Any, nodes: Any) -> Any:
        """Stand in for a GAT layer's `_index_select`, as PyG gathers the nodes' scores before it calls any hook."""
        if runs_plainly() and _is_ordinary(x) and x.ndim == 2 and _is_worth_it(len(nodes), self._attention_width):
            x = Nodes.of(x, self.graphs)
        return _STOCK._index_select(x, nodes)

    def before_forward(self, layer: Any, args: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        if not torch.compiler.is_compiling():
            self._keeps_attention_to_itself = not _attention.is_returned(layer, args, keywords)

    def before_attention(self, layer: Any, inputs: tuple[Any, Any, dict[str, Any]]) -> Any:
        edge_index, size, arguments = inputs
        return edge_index, size, _attention.set_aside(layer, arguments, self.graphs)

    def after_attention(self, layer: Any, inputs: tuple[Any, Any, dict[str, Any]], _: Tensor) -> Tensor | None:
        if (weights := _attention.attention(layer, inputs[2], self.graphs)) is None:
            return None
        # Weights that the user gets must be the very tensor that the output depends on.
        stays_lazy, self._keeps_attention_to_itself = self._keeps_attention_to_itself, False
        return weights if stays_lazy else weights.plain()

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy starts afresh: graphs are no part of a model."""
        return _Hook, (self._attention_width,)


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
    >>> layer(torch.ones(100, 64), torch.randint(100, (2, 50_000))).shape
    torch.Size([100, 2])
    """
    for layer, hook in _hooks("accelerate", model).values():
        if hook is None:
            is_gat = _attention.is_gat(layer)
            layer.register_propagate_forward_pre_hook(hook := _Hook(layer.heads * layer.out_channels if is_gat else 0))
            if is_gat:
                layer._index_select = hook.gather
                layer.register_forward_pre_hook(hook.before_forward, with_kwargs=True)
                layer.register_edge_update_forward_pre_hook(hook.before_attention)
                layer.register_edge_update_forward_hook(hook.after_attention)
    return model


def usage(model: torch.nn.Module) -> dict[str, Usage]:
    """Tell what each accelerated layer has done, by its name in `model.named_modules()`.

    Each result is a named tuple. `calls` is how often the layer has passed messages, and `products` is how many of its
    aggregations ran on our kernels. That is 0 for small jobs, and for layers that cannot gain.

    Examples
    --------
    >>> import torch
    >>> from torch_geometric.nn import SAGEConv
    >>> layers = accelerate(torch.nn.ModuleDict({"first": SAGEConv(64, 2)}))
    >>> for edges in (50, 50_000):
    ...     _ = layers["first"](torch.ones(100, 64), torch.randint(100, (2, edges)))
    >>> usage(layers)
    {'first': Usage(calls=2, products=1)}
    """
    hooks = {name: hook for name, (_, hook) in _hooks("usage", model).items() if hook is not None}
    return {name: Usage(hook.calls, hook.graphs.products) for name, hook in hooks.items()}
