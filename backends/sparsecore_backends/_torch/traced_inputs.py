"""A pattern is a constant of a traced graph, so it may not depend on what that graph will be given."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch
from torch import Tensor
from torch._subclasses.fake_tensor import is_fake
from torch.fx.experimental.proxy_tensor import get_proxy_mode, get_proxy_slot
from torch.utils._pytree import tree_leaves

from sparsecore import UnsupportedError


def _reaches(node: Any, is_input: Callable[[Any], bool], sources: Callable[[Any], Iterable[Any]]) -> bool:
    seen, waiting = set(), [node]
    while waiting:
        if (node := waiting.pop()) not in seen:
            if is_input(node):
                return True
            seen.add(node)
            waiting += sources(node)
    return False


def _varies_in_fx(tensor: Tensor) -> bool:
    mode = get_proxy_mode()
    slot = None if mode is None else get_proxy_slot(tensor, mode.tracer, None)
    return slot is not None and _reaches(
        slot.proxy.node,
        lambda node: node.op == "placeholder" or torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ()),
        lambda node: node.all_input_nodes,
    )


def _varies_in_jit(tensor: Tensor) -> bool:
    """Sizes do not count: a graph refuses operands of other sizes."""
    return bool(torch._C._is_tracing()) and _reaches(
        torch._C._get_value_trace(tensor).node(),  # type: ignore[attr-defined]
        lambda node: node.kind() == "prim::Param" or node.isNondeterministic(),
        lambda node: () if node.kind() == "aten::size" else [value.node() for value in node.inputs()],
    )


def _leaves(args: Any) -> Iterator[Any]:
    for leaf in tree_leaves(args):
        yield from (leaf.start, leaf.stop, leaf.step) if isinstance(leaf, slice) else (leaf,)


def require_constants(args: tuple[Any, ...]) -> None:
    for arg in _leaves(args):
        if isinstance(arg, Tensor) and (is_fake(arg) or _varies_in_fx(arg) or _varies_in_jit(arg)):
            raise UnsupportedError(
                "A pattern cannot depend on a traced tensor, nor can a shape or an axis: the graph would keep that of "
                "this one call. Pass Python numbers, or build the matrix before tracing and give it traced values "
                "with A.with_values(values). For a product, sc.spmm(rows, cols, vals, size, mat) takes traced indices."
            )
