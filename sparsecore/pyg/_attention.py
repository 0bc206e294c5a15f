"""The attention of GATConv and GATv2Conv, which PyG finds in a dozen passes over the edges, on the pattern.

No hook can stop `edge_update`. So one hook hands it no edges, and the other gives the true result in place of its own.
"""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch_geometric.nn import GATConv, GATv2Conv, Linear, TransformerConv

from . import _gatv2
from ._graphs import Graph, Graphs, is_ordinary
from ._messages import Messages, in_edge_order, plain_index, unread_gather

ATTENDING = GATConv, GATv2Conv, TransformerConv
# For each `edge_update` that we can replace, its name for what it gathers at the nodes.
_GATHERED = {GATConv.edge_update: "alpha", GATv2Conv.edge_update: "x"}
# For each `forward`, the place of `return_attention_weights` among its arguments.
_ASKING = {GATConv.forward: 4, GATv2Conv.forward: 3, TransformerConv.forward: 3}


def is_gat(layer: Any) -> bool:
    return type(layer).edge_update in _GATHERED and layer.node_dim == 0


def is_returned(layer: Any, args: tuple[Any, ...], keywords: dict[str, Any]) -> bool:
    """Tell whether a call of the layer may hand out its attention weights."""
    if (place := _ASKING.get(type(layer).forward)) is None:
        return True
    return (args[place] if len(args) > place else keywords.get("return_attention_weights")) is not None


def is_bare(module: Any, kind: type) -> bool:
    """Tell whether a module is of exactly this class and has no hooks, so that nobody would miss its call."""
    hooks = module._forward_pre_hooks, module._forward_hooks, module._backward_pre_hooks, module._backward_hooks
    return type(module) is kind and not any(hooks)


def edge_features(layer: Any, given: Any, edges: int) -> Any:
    """Return the features as a matrix, if the layer only multiplies them by `layer.lin_edge.weight`."""
    linear = layer.lin_edge
    if linear is None or not is_bare(linear, Linear) or linear.bias is not None:
        return None
    return given if is_ordinary(given) and given.ndim == 2 and len(given) == edges else None


def dropped(layer: Any, weights: Tensor, graph: Graph) -> Tensor:
    """Apply the layer's dropout. It is drawn in the edges' order, so that a seed drops the same ones."""
    if not (layer.training and layer.dropout):
        return weights
    return weights * graph.values(functional.dropout(weights.new_ones(weights.shape[::-1]), layer.dropout))


def set_aside(layer: Any, arguments: dict[str, Any], graphs: Graphs) -> dict[str, Any] | None:
    """Return the arguments for `edge_update` with no edges left in them, if `attention` can do its work."""
    name = _GATHERED[type(layer).edge_update]
    if (at_sources := unread_gather(arguments.get(f"{name}_j"))) is None:
        return None
    hooks = len(layer._edge_update_forward_pre_hooks) + len(layer._edge_update_forward_hooks)
    at_targets, given = unread_gather(arguments.get(f"{name}_i")), arguments.get("edge_attr")
    if hooks != 2 or at_targets is None:
        return None
    (of_sources, sources), (of_targets, targets) = at_sources, at_targets
    is_alike = (of_sources.shape[1:], of_sources.dtype) == (of_targets.shape[1:], of_targets.dtype)
    if not (is_alike and torch.equal(targets, plain_index(arguments["index"]))):
        return None
    emptied, features = {f"{name}_j": of_sources[:0], f"{name}_i": of_targets[:0], "index": targets[:0]}, None
    if given is not None and layer.lin_edge is not None:
        features = edge_features(layer, given[:, None] if given.ndim == 1 else given, len(targets))
        if features is None or name != "x":
            return None
        emptied["edge_attr"] = features[:0]
    graph = graphs.find(targets, sources, len(of_targets))
    emptied["index"].set_aside = graph, of_sources, of_targets, features  # type: ignore[attr-defined]
    return arguments | emptied


def _scores(graph: Graph, of_sources: Tensor, of_targets: Tensor) -> Tensor:
    """Return each entry's `of_target + of_source` in each head, which is `(of_target, 1) . (1, of_source)`."""
    of_targets, of_sources = of_targets.T, of_sources[: graph.pattern.shape[1]].T
    left = torch.stack([of_targets, torch.ones_like(of_targets)], -1)
    right = torch.stack([torch.ones_like(of_sources), of_sources], -1)
    with torch.autocast("cpu", enabled=False):
        scores: Tensor = graph.pattern.sampled_matmul(left, right.mT).values
    return scores


def attention(layer: Any, arguments: dict[str, Any], graphs: Graphs) -> Messages | None:
    """Return the weight of each edge in each head, if they were set aside."""
    if not hasattr(arguments.get("index"), "set_aside"):
        return None
    graph, of_sources, of_targets, features = arguments["index"].set_aside
    if type(layer).edge_update is GATConv.edge_update:
        scores = functional.leaky_relu(_scores(graph, of_sources, of_targets), layer.negative_slope)
    else:
        weight = None if features is None else layer.lin_edge.weight
        scores = _gatv2.scores(graph, layer.negative_slope, layer.att, of_targets, of_sources, features, weight)
    return in_edge_order(dropped(layer, graph.pattern.with_values(scores).softmax().values, graph), graph, graphs)
