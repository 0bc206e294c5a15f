"""Matrices whose rows are spread over the ranks of a `torch.distributed` group. Importing this imports torch."""

from ._bounds import balanced_rows
from ._sharded import ShardedCsrTensor

__all__ = ["ShardedCsrTensor", "balanced_rows"]
