"""torch's older `vmap`, which `is_grads_batched=True` and `jacobian(vectorize=True)` still use.

It asks no `autograd.Function` for a rule. It hands the derivative tensors with a hidden axis and no memory to view.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

import torch
from torch import Tensor
from torch._C._functorch import is_legacy_batchedtensor

from sparsecore import UnsupportedError

Derivatives: TypeAlias = Sequence[Tensor | None]

# torch numbers nested calls from 1, and allows no more than this.
_LEVELS = range(1, 64)


def _has_level(tensor: Tensor | None, level: int) -> bool:
    """A tensor without an axis for this level gets one of the length that is asked for."""
    return tensor is not None and len(torch._remove_batch_dim(tensor, level, 0, 0)) > 0


def one_by_one(rule: Callable[..., Derivatives], *given: Tensor | None) -> Derivatives:
    """Return `rule(*given)`, run once for each position along any hidden axes."""
    batched = [tensor for tensor in given if tensor is not None and is_legacy_batchedtensor(tensor)]
    if not batched:
        return rule(*given)
    level = next((level for level in _LEVELS if _has_level(batched[0], level)), None)
    if level is None:
        raise UnsupportedError("A batch of gradients must hold at least one.")
    count = len(torch._remove_batch_dim(batched[0], level, 0, 0))
    stacks = [None if tensor is None else torch._remove_batch_dim(tensor, level, count, 0) for tensor in given]
    results = [one_by_one(rule, *[None if stack is None else stack[at] for stack in stacks]) for at in range(count)]
    return [
        None if parts[0] is None else torch._add_batch_dim(torch.stack(parts), 0, level)
        for parts in zip(*results, strict=True)
    ]
