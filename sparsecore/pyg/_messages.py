"""Messages that are not computed until something reads them.

PyG gathers a row of `x` for each edge, may scale it by the edge's weight, and scatters it to the edge's target. If the
messages reach that scatter unread, the three steps run as one sparse product, and nothing is stored for each edge and
feature. Any other use computes them, and PyG goes on as it would have.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

from .._contract.errors import UnsupportedError
from ._graphs import Graph, Graphs, is_within
from ._ties import extreme

_PROPERTIES = ("shape", "ndim", "dtype", "device", "layout", "is_cuda", "is_cpu", "requires_grad")
_DESCRIPTIONS = {Tensor.size, Tensor.dim, Tensor.numel, Tensor.__len__, Tensor.is_floating_point} | {
    getattr(Tensor, name).__get__ for name in _PROPERTIES
}
_FACTORIES = {Tensor.new_zeros, Tensor.new_ones, Tensor.new_empty, Tensor.new_full}
_WITHOUT_NUMBERS = _DESCRIPTIONS | _FACTORIES | {Tensor.expand_as}
_PRODUCTS = {torch.mul, Tensor.mul, Tensor.__mul__, Tensor.__rmul__}
_GRADIENT_READERS = {Tensor.retain_grad, Tensor.register_hook, torch.autograd.grad}


def _with_plain_tensors(function: Callable[..., Any], args: Any, options: Any) -> Any:
    args, options = tree_map_only((Nodes, Messages), lambda lazy: lazy.plain(), (args, options or {}))
    return function(*args, **options)


def plain_index(index: Any) -> Any:
    """Unwrap PyG's `Index`."""
    return index.as_tensor() if hasattr(index, "as_tensor") else index


class Nodes(Tensor):
    """Node features, whose `index_select` gives `Messages`."""

    _features: Tensor
    _graphs: Graphs

    @staticmethod
    def of(features: Tensor, graphs: Graphs) -> Nodes:
        nodes = features.as_subclass(Nodes)
        nodes._features, nodes._graphs = features, graphs
        return nodes

    def plain(self) -> Tensor:
        return self._features

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function is Tensor.index_select and len(args) == 3 and isinstance(args[0], Nodes):
            x, axis, sources = args[0].plain(), args[1], plain_index(args[2])
            if -x.ndim <= axis < x.ndim - 1 and axis != -1 and is_within(sources, x.shape[axis]):
                return Messages.of(_Recipe(x, None, sources, axis % x.ndim), args[0]._graphs)
        return _with_plain_tensors(function, args, kwargs)


class _Recipe(NamedTuple):
    """`x.index_select(axis, sources) * weights`. The weights have its rank, and a last axis of length 1."""

    x: Tensor
    weights: Tensor | None
    sources: Tensor
    axis: int

    @property
    def shape(self) -> tuple[int, ...]:
        return (*self.x.shape[: self.axis], len(self.sources), *self.x.shape[self.axis + 1 :])

    @property
    def dtype(self) -> torch.dtype:
        return self.x.dtype if self.weights is None else torch.promote_types(self.x.dtype, self.weights.dtype)

    def versions(self) -> list[int]:
        return [
            part._version
            for part in self[:3]
            if isinstance(part, Tensor) and not (isinstance(part, Messages) or part.is_inference())
        ]

    def computed(self) -> Tensor:
        rows = self.x.index_select(self.axis, self.sources)
        return rows if self.weights is None else rows * self.weights

    def scaled(self, factor: Any) -> _Recipe | None:
        """Return the recipe times a factor, if that has one number for each edge, or for each edge and head."""
        if type(factor) not in (Tensor, torch.nn.Parameter, Messages) or factor.layout != torch.strided:
            return None
        if not (factor.is_cpu and factor.is_floating_point() and factor.ndim <= self.x.ndim):
            return None
        sizes = (1,) * (self.x.ndim - factor.ndim) + tuple(factor.shape)
        fits = all(size in (1, full) for size, full in zip(sizes, self.shape, strict=True))
        if not (fits and sizes[-1] == 1 and sizes[self.axis] == len(self.sources)):
            return None
        if factor.ndim < len(sizes):
            factor = factor.view(sizes)
        return self._replace(weights=factor if self.weights is None else self.weights * factor)


class _Unread(torch.autograd.Function):
    """Gives `Messages` their true place in the graph, for what does not ask `__torch_function__`: a custom Function."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weights: Tensor | None, sources: Tensor, axis: int) -> Tensor:
        # A checkpoint reads what is saved, and lazy weights would then be computed in only one of its two passes.
        ctx.lazy_weights = weights if isinstance(weights, Messages) else None
        ctx.save_for_backward(x, weights if ctx.lazy_weights is None else None, sources)
        ctx.axis, recipe = axis, _Recipe(x, weights, sources, axis)
        return Tensor._make_wrapper_subclass(Messages, recipe.shape, dtype=recipe.dtype, device=x.device)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, saved_weights, sources = ctx.saved_tensors
        weights = ctx.lazy_weights if saved_weights is None else saved_weights
        of_rows = grad if weights is None else grad * weights
        of_x = of_rows.new_zeros(x.shape).index_add(ctx.axis, sources, of_rows)
        of_weights = None if weights is None else (grad * x.index_select(ctx.axis, sources)).sum_to_size(weights.shape)
        return of_x, of_weights, None, None


class Messages(Tensor):
    """A tensor with no memory, which stands for its recipe."""

    _recipe: _Recipe
    _graphs: Graphs
    _versions: list[int]
    _records: bool
    _computed: Tensor | None
    _is_bypassed = False
    """Whether a result has been made from the recipe, and so does not depend on this tensor."""

    @staticmethod
    def of(recipe: _Recipe, graphs: Graphs) -> Messages:
        messages: Messages = _Unread.apply(*recipe)  # type: ignore[no-untyped-call]
        messages._recipe, messages._graphs, messages._versions = recipe, graphs, recipe.versions()
        messages._records, messages._computed = torch.is_grad_enabled(), None
        return messages

    def _unchanged_recipe(self) -> _Recipe:
        if self._recipe.versions() != self._versions:
            raise UnsupportedError(
                "An accelerated layer changed its features, weights or edge_index in place while its messages still "
                "depended on them. Change a clone, or accelerate only the other layers."
            )
        return self._recipe

    def plain(self) -> Tensor:
        if self._computed is None:
            with torch.set_grad_enabled(self._records):
                self._computed = self._unchanged_recipe().computed()
        return self._computed

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function in _GRADIENT_READERS and any(getattr(arg, "_is_bypassed", False) for arg in tree_leaves(args)):
            raise UnsupportedError(
                "An accelerated layer never computed these messages, so they have no gradient. "
                "Call retain_grad() on them inside `message`, or accelerate only the other layers."
            )
        for at, arg in enumerate(args):
            if isinstance(arg, Messages) and arg._computed is None:
                result = arg._unread(function, at, args, kwargs or {})
                if result is not NotImplemented:
                    if function not in _WITHOUT_NUMBERS:
                        arg._is_bypassed = True
                    return result
        return _with_plain_tensors(function, args, kwargs)

    @classmethod
    def __torch_dispatch__(cls, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:  # type: ignore[override]
        """TorchScript and C++ arrive here, below autograd, so what is computed here must not be kept."""
        if function._schema.is_mutable and isinstance(args[0], Messages):
            raise UnsupportedError("Compiled code wrote into the messages of an accelerated layer. Pass it a clone.")

        def numbers(messages: Messages) -> Tensor:
            return messages._unchanged_recipe().computed() if messages._computed is None else messages._computed

        args, kwargs = tree_map_only(Messages, numbers, (args, kwargs or {}))
        return function(*args, **kwargs)

    def _unread(self, function: Any, at: int, args: Any, options: dict[str, Any]) -> Any:
        """Return the result of a call in which these are argument `at`, if that can do without their numbers."""
        if function in _DESCRIPTIONS:
            with torch._C.DisableTorchFunctionSubclass():
                return function(*args, **options)
        if function is Tensor.expand_as and at == 1:
            return args[0].expand(self._recipe.shape)
        if function in _FACTORIES and at == 0:
            return function(self._recipe.x.new_empty(0, dtype=self._recipe.dtype), *args[1:], **options)
        if self._records != torch.is_grad_enabled():
            return NotImplemented
        if function is Tensor.unsqueeze and args[1:] == (-1,) and self._recipe.weights is None:
            return Messages.of(self._unchanged_recipe()._replace(x=self._recipe.x.unsqueeze(-1)), self._graphs)
        if function in _PRODUCTS and len(args) == 2 and not options:
            recipe = self._unchanged_recipe().scaled(args[1 - at])
            return NotImplemented if recipe is None else Messages.of(recipe, self._graphs)
        if (at, len(args)) == (3, 4) and (reduce := _reduction(function, options)):
            return self._scattered(args[0], args[1], args[2], reduce)
        return NotImplemented

    def _scattered(self, out: Tensor, axis: int, index: Any, reduce: Any) -> Any:
        recipe, index = self._unchanged_recipe(), plain_index(index)
        targets = _targets(recipe, out, axis, index)
        if targets is None or (reduce != "sum" and not _has_the_ties_of_pyg(recipe, out)):
            return NotImplemented
        axis = recipe.axis
        graph = self._graphs.find(targets, recipe.sources, out.shape[axis])
        pattern, values = graph.pattern, _values(recipe, graph)
        x = recipe.x.to(recipe.dtype).movedim(axis, -2)
        if x.shape[-2] > pattern.shape[-1]:
            x = x[..., : pattern.shape[-1], :]
        # A scatter keeps its dtype under autocast, and a product would not.
        with torch.autocast("cpu", enabled=False):
            x = x.contiguous()
            product = pattern.with_values(values).matmul(x) if reduce == "sum" else extreme(pattern, values, x, reduce)
        self._graphs.note_product()
        return out.add_(product.movedim(-2, axis))


def _has_the_ties_of_pyg(recipe: _Recipe, out: Tensor) -> bool:
    """`extreme` starts from zeros. It compares products in single precision, where fewer tie than in half."""
    is_rounded = recipe.weights is not None and recipe.dtype.itemsize < 4
    return not (is_rounded or out.requires_grad or any(out.aminmax()))


def _values(recipe: _Recipe, graph: Graph) -> Tensor:
    weights = recipe.weights
    if weights is None:
        return torch.ones(len(recipe.sources), dtype=recipe.dtype, device="cpu")
    if isinstance(weights, Messages) and weights._computed is None and weights._recipe.sources is graph.entries:
        # These are `in_edge_order`, and need not be put there and back.
        values = weights._unchanged_recipe().x.squeeze(-1).movedim(0, -1)
    else:
        values = graph.values(weights.squeeze(-1).movedim(recipe.axis, 0))
    return values.to(recipe.dtype)


def unread_gather(messages: object) -> tuple[Tensor, Tensor] | None:
    """Return `(x, nodes)`, if these stand for the rows `x[nodes]` of an array and nothing has read them."""
    if type(messages) is not Messages or messages._computed is not None:
        return None
    x, weights, nodes, axis = messages._unchanged_recipe()
    return (x, nodes) if weights is None and axis == 0 else None


def in_edge_order(values: Tensor, graph: Graph, graphs: Graphs) -> Messages:
    """Undo `graph.values`, lazily."""
    return Messages.of(_Recipe(values.movedim(-1, 0), None, graph.entries, 0), graphs)


def _reduction(function: Any, options: dict[str, Any]) -> str | None:
    """Name the reduction, if this is one of the scatters that PyG aggregates with. Its mean is a sum, then divided."""
    if function is Tensor.scatter_reduce_ and not options.get("include_self", True):
        return {"amax": "max", "amin": "min"}.get(options["reduce"])
    return "sum" if function is Tensor.scatter_add_ else None


def _targets(recipe: _Recipe, out: Tensor, axis: int, index: Tensor) -> Tensor | None:
    """Return each edge's target, if the scatter moves whole messages into an array that fits them."""
    shape, own = recipe.shape, recipe.axis
    if type(out) is not Tensor or not out.is_cpu or out.dtype != recipe.dtype or axis not in (own, own - len(shape)):
        return None
    if index.shape != shape or out.ndim != len(shape) or index.dtype != torch.int64:
        return None
    others = [other for other in range(len(shape)) if other != own]
    if any(out.shape[other] != shape[other] or (shape[other] > 1 and index.stride(other)) for other in others):
        return None
    targets = index.movedim(own, -1)[(0,) * len(others)]
    return targets if is_within(targets, out.shape[own]) else None
