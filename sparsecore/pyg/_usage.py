"""When a call is left to PyG, and the count of those calls."""

from __future__ import annotations

import collections
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ._modes import runs_plainly

# A graph may be new on every call, and then its edges must be sorted. These repay that. The choice goes by size alone,
# as a checkpointed layer must take the same route when it runs again.
_FEWEST_NUMBERS, _FEWEST_NUMBERS_PER_EDGE, _FEWEST_EDGES_PER_NODE = 5_000_000, 4, 1.5
# A relational layer passes messages once for each relation, and in training its dense products hide the sort.
_WORTH_OF_A_RELATIONS_EDGE = 2.2
# More features than this do not make up for few edges.
_MOST_FEATURES_THAT_COUNT = 1024

NO_PRODUCT = "its messages were not used as a product"
_TOO_FEW = "too few edges"
IN_ONE_GRAPH = "compiled as one graph"


class _Counts(NamedTuple):
    calls: int
    products: int


class Usage(_Counts):
    """How often a layer has passed messages, and how many of its aggregations ran as one sparse product.

    `reasons` counts the calls that ran none, by why that was.
    """

    reasons: dict[str, int]

    def __repr__(self) -> str:
        return f"Usage(calls={self.calls}, products={self.products}, reasons={self.reasons})"


def is_tiny(nodes: Tensor, per_edge: int) -> bool:
    """Tell whether no width would make up for so few edges. Ask this early, as a tiny call feels each check."""
    # `numel` gives no plain number to a tracer.
    return type(size := nodes.numel()) is int and size // per_edge * _MOST_FEATURES_THAT_COUNT < _FEWEST_NUMBERS


def obstacle(layer: Any, edge_index: Any) -> str | None:
    """Say why a call is left to PyG whatever its features."""
    if not isinstance(edge_index, Tensor) or edge_index.layout != torch.strided:
        return "the graph is a sparse matrix"
    if not edge_index.is_cpu:
        return "not on the CPU, and it is switched off elsewhere"
    if is_tiny(edge_index, 2):
        return _TOO_FEW
    if layer.explain or layer.decomposed_layers != 1:
        return "explained or decomposed"
    # These hooks are handed the messages, and may ask for their gradients.
    if layer._message_forward_hooks or layer._aggregate_forward_pre_hooks:
        return "a hook reads its messages"
    return None if runs_plainly() else "under a transform or a tracer"


def shortfall(edges: int, nodes: int, width: int, is_relation: bool = False) -> str | None:
    """Say why a job is too small to gain."""
    worth = edges * (_WORTH_OF_A_RELATIONS_EDGE if is_relation and torch.is_grad_enabled() else 1)
    if width < _FEWEST_NUMBERS_PER_EDGE:
        return "too few features"
    if worth < _FEWEST_EDGES_PER_NODE * nodes:
        return "too few edges for each node"
    return _TOO_FEW if worth * min(width, _MOST_FEATURES_THAT_COUNT) < _FEWEST_NUMBERS else None


class Tally:
    """A call counts under its reason until it runs a product."""

    def __init__(self) -> None:
        self._calls = self._products = 0
        self._reasons: collections.defaultdict[str, int] = collections.defaultdict(int)
        self._latest: str | None = None
        self.is_hopeless = False
        """Whether a call was large enough and yet ran no product, and none ever has."""
        self.uncounted: str | None = None
        """The reason for calls inside a compiled graph. To count those would have it compiled again each time."""

    def note_call(self, reason: str) -> None:
        self._calls, self._latest = self._calls + 1, reason
        self._reasons[reason] += 1
        if reason == NO_PRODUCT and not self._products:
            self.is_hopeless = True

    def note_product(self) -> None:
        self._products, self.is_hopeless = self._products + 1, False
        if self._latest is not None:
            self._reasons[self._latest] -= 1
            self._latest = None

    def usage(self) -> Usage:
        usage = Usage(self._calls, self._products)
        counted = {reason: calls for reason, calls in self._reasons.items() if calls > 0}
        usage.reasons = ({} if self.uncounted is None else {self.uncounted: 0}) | counted
        return usage
