"""Sorted graphs, found again by their contents: layers such as GCN and GAT build a new `edge_index` on every call."""

from __future__ import annotations

import collections
import threading
import weakref
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from .._csr.tensor import CsrTensor, assemble
from .._dispatch.context import context_of
from .._pattern.remap import grouped
from ._modes import is_plain_gradient
from ._usage import Tally

_GRAPHS_PER_LAYER = 4


def is_ordinary(x: Any) -> bool:
    return type(x) in (Tensor, torch.nn.Parameter) and x.layout == torch.strided and x.is_floating_point() and x.is_cpu


def is_within(index: Any, nodes: int) -> bool:
    """Tell whether this lists some of so many nodes. If not, PyG must be left to say what is wrong."""
    if type(index) is not Tensor or index.ndim != 1 or index.dtype not in (torch.int32, torch.int64):
        return False
    if not (index.is_cpu and len(index)):
        return False
    least, greatest = index.aminmax()
    return int(least) >= 0 and int(greatest) < nodes


def _permuted(weights: Tensor, graph: Graph, undo: bool) -> Tensor:
    """Move the edges from the first axis to the last and reorder them, or undo that."""
    # With only two axes, torch transposes on one thread.
    if undo:
        return weights[None].movedim(-1, 1).contiguous()[0].index_select(0, graph.entries)
    return weights.index_select(0, graph.edges)[None].movedim(1, -1).contiguous()[0]


class _Permuted(torch.autograd.Function):
    """`_permuted`, with a gradient that needs no sums."""

    @staticmethod
    def forward(ctx: Any, weights: Tensor, graph: Graph, undo: bool) -> Tensor:
        ctx.graph, ctx.undo = graph, undo
        return _permuted(weights, graph, undo).detach()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        permute = _Permuted.apply if is_plain_gradient(grad) else _permuted
        return permute(grad, ctx.graph, not ctx.undo), None, None


class Graph:
    """The matrix with an entry `(target, source)` for each edge. Repeated edges stay apart, as a maximum needs.

    Attributes
    ----------
    pattern
        It ends with the last column that is a source.
    edges
        The edge behind each entry.
    """

    def __init__(self, targets: Tensor, sources: Tensor, rows: int) -> None:
        # Out of inference mode, as a later call may train.
        with torch.inference_mode(False):
            self._targets, self._sources = targets.clone(), sources.clone()
            plan = grouped(context_of("torch"), targets, sources, (rows, int(sources.max()) + 1))
            self.edges: Any = plan.sources
            self.pattern: CsrTensor[Any] = assemble((plan.pattern, torch.zeros((), device="cpu").expand(len(targets))))

    @cached_property
    def by_edge(self) -> CsrTensor[Any]:
        """The same entries, each in the column of its edge."""
        with torch.inference_mode(False):
            shape = self.pattern.shape[0], len(self.edges)
            return CsrTensor.from_csr(self.pattern.indptr, self.edges, self.pattern.values, shape)

    def has(self, targets: Tensor, sources: Tensor, rows: int) -> bool:
        if rows != self.pattern.shape[0]:
            return False
        return torch.equal(targets, self._targets) and torch.equal(sources, self._sources)

    @cached_property
    def entries(self) -> Tensor:
        """The entry of each edge."""
        with torch.inference_mode(False):
            return torch.empty_like(self._targets).scatter_(
                0, self.edges.long(), torch.arange(len(self.edges), device="cpu")
            )

    def values(self, weights: Tensor) -> Tensor:
        """Return weights, whose first axis runs over the edges, as values for the pattern."""
        values: Tensor = _Permuted.apply(weights, self, False)  # type: ignore[no-untyped-call]
        return values


# Layers share a graph for as long as one of them keeps it.
_living: weakref.WeakSet[Graph] = weakref.WeakSet()
_lock = threading.Lock()


class Graphs:
    """The graphs that one layer has met most recently. Each call meets one for each of its `relations`."""

    def __init__(self, tally: Tally, relations: int) -> None:
        self._recent: collections.deque[Graph] = collections.deque(maxlen=_GRAPHS_PER_LAYER - 1 + relations)
        self.note_product = tally.note_product

    def find(self, targets: Tensor, sources: Tensor, rows: int) -> Graph:
        targets, sources = targets.long(), sources.long()
        with _lock:
            graph = next((graph for graph in _living if graph.has(targets, sources, rows)), None)
            if graph is None:
                _living.add(graph := Graph(targets, sources, rows))
            if graph in self._recent:
                self._recent.remove(graph)
            self._recent.append(graph)
        return graph
