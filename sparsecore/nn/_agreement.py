"""The check that all ranks have the same patterns. torch's wrappers share out values, and know nothing of those."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from typing import Any

import torch
import torch.distributed

from .._contract.errors import ShapeError
from .._csr.tensor import CsrTensor
from .._pattern.plans import digest


def require_equal_patterns(where: str, matrices: Sequence[CsrTensor[Any]], device: Any, group: Any) -> None:
    """All ranks of the group must call this, and all raise."""
    patterns = [matrix._pattern for matrix in matrices]
    summary = hashlib.sha256(repr([(a.shape, a.cached(digest)) for a in patterns]).encode()).digest()
    mine = torch.tensor(list(summary), device=device)
    everyone = [torch.empty_like(mine) for _ in range(group.size())]
    torch.distributed.all_gather(everyone, mine, group)
    if others := [rank for rank, theirs in enumerate(everyone) if not torch.equal(theirs, everyone[0])]:
        raise ShapeError(
            f"{where}, rank {others[0]} has another pattern than rank 0. "
            "Seed all ranks alike before you build or prune the model, or load one state_dict on all."
        )
