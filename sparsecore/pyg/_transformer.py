"""TransformerConv's attention, on the pattern.

No hook can stop `propagate`. So one hook hands it no edges, and the other gives the true result in place of its own.
Edge features `a` add `W @ a` to an edge's key and value. `W` is applied at the nodes instead, before and after.
"""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor
from torch_geometric.nn import SumAggregation, TransformerConv

from ._attention import dropped, edge_features, is_bare
from ._graphs import Graph, Graphs, is_ordinary, is_within
from ._messages import in_edge_order, plain_index

_OPERANDS = "query", "key", "value"
# The kernel pads a narrow head to a whole vector at every node, which a node with few edges does not repay.
_FEWEST_TERMS_PER_HEAD = 12


def is_transformer(layer: Any) -> bool:
    return isinstance(layer, TransformerConv) and layer.node_dim == 0


def _has_stock_steps(layer: Any) -> bool:
    """Tell whether all that `propagate` would run is what `attention` computes."""
    steps = "message", "aggregate", "update"
    if any(getattr(getattr(layer, name), "__func__", None) is not getattr(TransformerConv, name) for name in steps):
        return False
    is_alone = len(layer._propagate_forward_pre_hooks) == len(layer._propagate_forward_hooks) == 1
    is_watched = layer._message_forward_pre_hooks or layer._aggregate_forward_hooks
    return is_alone and not is_watched and is_bare(layer.aggr_module, SumAggregation)


def set_aside(layer: Any, edge_index: Tensor, size: Any, arguments: dict[str, Any], graphs: Graphs) -> Any:
    """Return the inputs of `propagate` with no edges left in them, if `attention` can do its work."""
    query, key, value = operands = [arguments.get(name) for name in _OPERANDS]
    if not (_has_stock_steps(layer) and all(map(is_ordinary, operands))):
        return None
    edges = plain_index(edge_index)
    if edges.ndim != 2 or len(edges) != 2 or edges.dtype != torch.int64:
        return None
    if edges.shape[1] * layer.out_channels < _FEWEST_TERMS_PER_HEAD * len(query):  # type: ignore[arg-type]
        return None
    sources, targets = edges if layer.flow == "source_to_target" else edges.flip(0)
    features = edge_features(layer, arguments.get("edge_attr"), len(targets))
    is_alike = (features is None) == (arguments.get("edge_attr") is None) == (layer.lin_edge is None)
    if not (is_alike and is_within(targets, len(query)) and is_within(sources, len(key))):  # type: ignore[arg-type]
        return None
    none = edges[:, :0]
    none.set_aside = graphs.find(targets, sources, len(query)), query, key, value, features  # type: ignore[arg-type]
    return none, size, arguments | ({} if features is None else {"edge_attr": features[:0]})


def attention(layer: Any, edge_index: Any, graphs: Graphs, returns_weights: bool) -> Tensor | None:
    """Return each node's sum of messages, if they were set aside."""
    if not hasattr(edge_index, "set_aside"):
        return None
    graph, query, key, value, features = edge_index.set_aside
    graphs.note_product()
    columns = graph.pattern.shape[1]
    q, k, v = query.transpose(0, 1), key[:columns].transpose(0, 1), value[:columns].transpose(0, 1)
    if features is None and not returns_weights and not (layer.training and layer.dropout):
        out: Tensor = graph.pattern.attention(q, k, v)
    else:
        out = _in_steps(layer, graph, graphs, q * layer.out_channels**-0.5, k, v, features, returns_weights)
    return out.transpose(0, 1).contiguous()


def _in_steps(
    layer: Any, graph: Graph, graphs: Graphs, q: Tensor, k: Tensor, v: Tensor, features: Any, returns_weights: bool
) -> Any:
    scores = graph.pattern.sampled_matmul(q, k.mT).values
    if features is not None:
        matrices = layer.lin_edge.weight.view(layer.heads, layer.out_channels, -1)
        scores = scores + graph.by_edge.sampled_matmul(q @ matrices, features.T).values
    weights = graph.pattern.with_values(scores).softmax().values
    if returns_weights:
        # They must be the very tensor that the output depends on.
        layer._alpha = in_edge_order(weights, graph, graphs).plain()
        weights = graph.values(layer._alpha)
    weights = dropped(layer, weights, graph)
    out = graph.pattern.with_values(weights).matmul(v)
    return out if features is None else out + graph.by_edge.with_values(weights).matmul(features) @ matrices.mT
