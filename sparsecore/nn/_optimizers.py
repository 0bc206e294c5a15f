"""An optimiser's state for each entry follows that entry's cell into a new pattern."""

from __future__ import annotations

import gc
from typing import Any

import torch
from torch import Tensor
from torch.optim.optimizer import Optimizer
from torch.utils._pytree import tree_map_only

from .._pattern.pattern import Pattern
from .._pattern.plans import coordinates


def _living_optimizers() -> list[Optimizer]:
    """torch keeps no list of them. One that `rewire` missed would go on with its state on the wrong cells."""
    kinds = [Optimizer]
    for kind in kinds:
        kinds += kind.__subclasses__()
    return [one for one in gc.get_referrers(*kinds) if type(one) in kinds and hasattr(one, "param_groups")]


def group_of(optimizer: Optimizer, parameter: Tensor) -> dict[str, Any] | None:
    return next((group for group in optimizer.param_groups if any(one is parameter for one in group["params"])), None)


class Move:
    """Where each entry of a new pattern was in the old one."""

    def __init__(self, old: Pattern, new: Pattern) -> None:
        rows, columns = (torch.cat(pair).long() for pair in zip(coordinates(old), coordinates(new), strict=True))
        # The sort is stable, so a cell's first entry is an old one if it has any.
        order = old.index.sort_order(rows, columns, old.shape)
        starts = old.index.run_starts(rows[order], columns[order])
        firsts = torch.empty_like(order).scatter_(0, order, order[starts][starts.cumsum(0) - 1])[old.nnz :]
        self._kept = (firsts < old.nnz).nonzero()[:, 0]
        self._sources, self._old_nnz, self._new_nnz = firsts[self._kept], old.nnz, new.nnz

    def __call__(self, numbers: Tensor, fresh: Any = 0) -> Tensor:
        """Move numbers whose last axis runs over the entries. New cells get `fresh`."""
        moved = numbers.new_zeros((*numbers.shape[:-1], self._new_nnz)).add_(fresh)
        moved[..., self._kept.to(numbers.device)] = numbers[..., self._sources.to(numbers.device)]
        return moved

    def apply_to_optimizers(self, parameter: Tensor, given: Optimizer | None) -> None:
        """The parameter has its new values."""
        moved = set[int]()
        for optimizer in [*([given] if given else []), *_living_optimizers()]:
            if (group := group_of(optimizer, parameter)) is None:
                continue
            if isinstance(optimizer, torch.optim.LBFGS):
                # Its history is of all the parameters as one vector, and describes another problem now.
                optimizer.state.clear()
                optimizer._numel_cache = None
            # A wrapper shares the state of the optimiser inside it, which must move once.
            if (state := optimizer.state.get(parameter)) and id(state) not in moved:
                # A new dict, as an earlier `state_dict()` holds the old one. Adafactor's `row_var` is for all entries.
                optimizer.state[parameter] = {
                    name: part if name == "row_var" else self._state(part, _fresh(name, group, parameter))
                    for name, part in state.items()
                }
                moved.add(id(optimizer.state[parameter]))

    def _state(self, state: Any, fresh: Any) -> Any:
        return tree_map_only(Tensor, lambda one: self(one, fresh) if one.shape[-1:] == (self._old_nnz,) else one, state)


def _fresh(name: str, group: dict[str, Any], values: Tensor) -> Any:
    """Return what a part of the state starts from. That is zero, but in Adagrad, Rprop and ASGD."""
    if name == "ax":
        return values.detach()
    start = {"sum": group.get("initial_accumulator_value", 0), "step_size": group.get("lr", 0)}.get(name, 0)
    # They treat the two parts of a complex number alike.
    return start * (1 + 1j) if start and values.is_complex() else start
