"""`ShardedCsrTensor`."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any, Self

import torch
import torch.distributed as dist

# The default arguments of this module hold the world's group as it was at their import, which the first optimiser
# causes. Gloo's threads would outlive `destroy_process_group`, and one that frees a tensor at exit aborts the process.
import torch.distributed.nn
from torch import Tensor

from .._contract.errors import BackendError, DTypeError, ShapeError
from .._contract.shapes import dims
from .._csr.arithmetic import products
from .._csr.tensor import CsrTensor
from .._pattern.remap import Remap
from .._primitives.movement import remapped
from . import _consensus
from ._blocks import split
from ._exchange import Exchange


class ShardedCsrTensor:
    """A matrix of which each rank holds a block of consecutive rows. A dense operand is spread by rows too.

    Construction, products and their backward passes are collective: every rank of the group makes the
    same calls in the same order, even one with no rows. Bad input on one rank raises on all.

    Parameters
    ----------
    local
        This rank's rows, on the `torch` backend, with the whole matrix's column numbers.
    column_counts
        How many rows of `X` in `S @ X` each rank holds. For a square matrix, the default is its row counts.
    group
        A process group; by default, the world.

    Attributes
    ----------
    shape
        That of the whole matrix.

    Examples
    --------
    >>> dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
    >>> ShardedCsrTensor(sc.diag(torch.tensor([2.0, 3.0]))) @ torch.ones(2)
    tensor([2., 3.])
    >>> dist.destroy_process_group()
    """

    def __init__(self, local: CsrTensor[Any], column_counts: Sequence[int] | None = None, group: Any = None) -> None:
        if not dist.is_initialized() or (rank := dist.get_rank(group)) < 0:
            raise BackendError(
                "ShardedCsrTensor: this process is not in the group. Start it with torchrun, and call "
                "torch.distributed.init_process_group first."
            )
        row_counts, column_counts = _consensus.agreed_counts(local, column_counts, group)
        self.shape = sum(row_counts), sum(column_counts)
        self._local, self._group = copy.copy(local), group
        local._pattern.context.eagerly(self._plan, column_counts, rank)

    def _plan(self, column_counts: Sequence[int], rank: int) -> None:
        self._inner, self._outer, wanted, self._received = split(self._local._pattern, column_counts, rank)
        asked = wanted.new_empty(len(column_counts))
        dist.all_to_all_single(asked, wanted.new_tensor(self._received), group=self._group)
        self._sent: list[int] = asked.tolist()
        rows = wanted.new_empty(sum(self._sent))
        dist.all_to_all_single(rows, wanted, self._sent, self._received, group=self._group)
        self._rows_to_send = rows - sum(column_counts[:rank])

    @property
    def local(self) -> CsrTensor[Any]:
        """This rank's rows."""
        return copy.copy(self._local)

    def with_values(self, values: Tensor) -> Self:
        """Return this matrix with other values for this rank's entries. It keeps the plan, and is not collective."""
        twin = copy.copy(self)
        twin._local = self._local.with_values(values)
        twin._local._one_matrix("with_values", "A sharded matrix has no leading axes.")
        return twin

    def matmul(self, x_local: Tensor) -> Tensor:
        """Return this rank's rows of `S @ X`, given its rows of `X`, a matrix or a vector."""
        x, tag = self._operand("matmul", x_local, False)
        exchange = Exchange(self._sent, self._received, self._group, tag)
        ticket = exchange.start(x.index_select(0, self._rows_to_send))
        product = self._product(self._inner, x, False)
        product = product + self._product(self._outer, exchange.finish(ticket), False)
        return product[:, 0] if x_local.ndim == 1 else product

    __matmul__ = matmul

    def transpose_matmul(self, y_local: Tensor) -> Tensor:
        """Return this rank's rows of `S.T @ Y`, as `column_counts` assigns them, given its rows of `Y`."""
        y, tag = self._operand("transpose_matmul", y_local, True)
        exchange = Exchange(self._received, self._sent, self._group, tag)
        ticket = exchange.start(self._product(self._outer, y, True))
        product = self._product(self._inner, y, True)
        product = product.index_add(0, self._rows_to_send, exchange.finish(ticket))
        return product[:, 0] if y_local.ndim == 1 else product

    def _product(self, block: Remap, dense: Tensor, transpose: bool) -> Tensor:
        product: Tensor = products.matmul("matmul", *remapped(block, self._local.values), dense, transpose)
        return product

    def _as_matrix(self, op: str, dense: Any, transpose: bool) -> Tensor:
        inner = self._inner.pattern
        self._local._pattern.check_still_fit(self._local.values)
        dense = inner.context.operand(op, "the operand", dense, inner.device)
        rows = inner.shape[0 if transpose else 1]
        if dense.layout != torch.strided:
            raise DTypeError(f"{op}: the operand must be dense; got layout {dense.layout}.")
        if dense.ndim not in (1, 2) or len(dense) != rows:
            raise ShapeError(
                f"{op}: this rank holds {rows} rows of the operand, so it must be a matrix or a vector of that "
                f"many; got shape {tuple(dense.shape)}."
            )
        matrix: Tensor = products.in_one_dtype(op, inner, self._local.values, dense)[1]
        return matrix

    def _operand(self, op: str, dense: Any, transpose: bool) -> tuple[Tensor, int]:
        """Return the operand as a matrix of the product's dtype, and the tag that all ranks give this product."""
        matrix: Any
        form: Any
        form = matrix = _consensus.attempt(self._as_matrix, op, dense, transpose)
        if isinstance(matrix, Tensor):
            own, values = (torch.is_grad_enabled() and array.requires_grad for array in (matrix, self._local.values))
            form = _consensus.Form(
                tuple(dense.shape[1:]), str(matrix.dtype), own or (values and transpose), own or values
            )
        return matrix, _consensus.agreed_tag(op, form, self._local.device, self._group)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self.with_values(copy.deepcopy(self._local.values, memo))

    def __repr__(self) -> str:
        return f"<ShardedCsrTensor {dims(self.shape)} over {len(self._sent)} ranks; here {self._local!r}>"
