"""GATv2Conv's scores, `att . leaky_relu(target + source + W @ a)`. They are no product, so they go by chunks of edges.

Nothing is kept for each edge and feature: the backward pass gathers each chunk again.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from .._pattern.plans import coordinates
from ._graphs import Graph
from ._modes import is_plain_gradient

# The numbers in a chunk's temporaries, which then stay in cache.
_CHUNK = 1 << 17


def _chunks(graph: Graph, width: int) -> Iterator[tuple[slice, tuple[Tensor, ...]]]:
    """Yield some entries, with their targets, sources and edges."""
    step, indices = max(1, _CHUNK // width), (*coordinates(graph.pattern._pattern), graph.edges)
    for start in range(0, graph.pattern.nnz, step):
        yield slice(start, start + step), tuple(index[start : start + step].long() for index in indices)


def _sums(at: tuple[Tensor, ...], of_targets: Tensor, of_sources: Tensor, features: Any, weight: Any) -> Tensor:
    sums = of_targets.index_select(0, at[0]) + of_sources.index_select(0, at[1])
    return sums if features is None else sums + (features.index_select(0, at[2]) @ weight.T).view(sums.shape)


def _scores(at: tuple[Tensor, ...], slope: float, att: Tensor, *operands: Any) -> Tensor:
    return (functional.leaky_relu(_sums(at, *operands), slope) * att).sum(-1).T


class _Scores(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, graph: Graph, slope: float, att: Tensor, *operands: Any) -> Tensor:
        ctx.graph, ctx.slope = graph, slope
        ctx.save_for_backward(att, *operands)
        scores = att.new_empty((att.shape[1], graph.pattern.nnz))
        for entries, at in _chunks(graph, att.numel()):
            scores[:, entries] = _scores(at, slope, att, *operands)
        return scores

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        att, *operands = saved = ctx.saved_tensors
        if torch.is_grad_enabled() or not is_plain_gradient(grad):
            return None, None, *_all_at_once(ctx, grad, saved)
        features, weight = operands[2:]
        totals = [
            None if one is None else torch.zeros_like(one, memory_format=torch.contiguous_format) for one in saved
        ]
        of_att, of_targets, of_sources, of_features, of_weight = totals
        for entries, at in _chunks(ctx.graph, att.numel()):
            sums, upstream = _sums(at, *operands), grad[:, entries].T.contiguous()[..., None]
            of_sums = torch.ops.aten.leaky_relu_backward(upstream.expand_as(sums), sums, ctx.slope, False)
            of_att += (of_sums * sums).sum(0)
            of_sums *= att
            flat = of_sums.flatten(1)
            for total, nodes in ((of_targets, at[0]), (of_sources, at[1])):
                total.flatten(1).index_add_(0, nodes, flat)  # type: ignore[union-attr]
            if features is not None:
                of_features[at[2]] = flat @ weight  # type: ignore[index]
                of_weight += flat.T @ features.index_select(0, at[2])
        return None, None, *totals


def _all_at_once(ctx: Any, grad: Tensor, saved: tuple[Any, ...]) -> list[Tensor | None]:
    """Return gradients that can be differentiated or batched. They store arrays of edges by features, as PyG's do."""
    wanted, is_recorded = ctx.needs_input_grad[2:], torch.is_grad_enabled()
    at = (*coordinates(ctx.graph.pattern._pattern), ctx.graph.edges)
    with torch.enable_grad():
        # Views, as the sources and the targets may be one tensor.
        views: list[Any] = [None if one is None else one.view_as(one) for one in saved]
        scores = _scores(at, ctx.slope, *views)
    inputs = [view for view, want in zip(views, wanted, strict=True) if want]
    found = iter(torch.autograd.grad(scores, inputs, grad, create_graph=is_recorded))
    return [next(found) if want else None for want in wanted]


def scores(graph: Graph, slope: float, att: Tensor, *operands: Any) -> Tensor:
    """`operands` are the features of the targets, of the sources and of the edges, and the weight of the last."""
    dtype = torch.promote_types(att.dtype, operands[0].dtype)
    with torch.autocast("cpu", enabled=False):
        cast = [None if one is None else one.to(dtype) for one in (att, *operands)]
        result: Tensor = _Scores.apply(graph, slope, *cast)  # type: ignore[no-untyped-call]
    return result
