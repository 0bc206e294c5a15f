"""An all-to-all exchange of rows, in two differentiable halves so that work can go on between them.

The adjoint of an exchange is the reverse exchange. Autograd visits the halves in the opposite order, so the
reverse starts where this one ended, and backward is overlapped as forward is.
"""

from __future__ import annotations

from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from ._consensus import require_one_tag


class Exchange:
    """One exchange: `sent[r]` consecutive rows go to rank `r`, and `received[r]` come from it. `tag` names it."""

    def __init__(self, sent: list[int], received: list[int], group: Any, tag: int) -> None:
        self.sent, self.received, self.group, self.tag = sent, received, group, tag
        self.pending: Any = None
        self.reverse: Exchange | None = None

    def start(self, rows: Tensor) -> Tensor:
        """Return an empty tensor that ties `finish` to `rows` in the autograd graph."""
        ticket: Tensor = _Start.apply(rows, self)  # type: ignore[no-untyped-call]
        return ticket

    def finish(self, ticket: Tensor) -> Tensor:
        arrived: Tensor = _Finish.apply(ticket, self)  # type: ignore[no-untyped-call]
        return arrived


class _Start(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor, exchange: Exchange) -> Tensor:
        ctx.exchange, rows = exchange, rows.detach().resolve_conj().resolve_neg().contiguous()
        arriving = rows.new_empty((sum(exchange.received), rows.shape[1]))
        work = dist.all_to_all_single(arriving, rows, exchange.received, exchange.sent, exchange.group, async_op=True)
        exchange.pending = work, arriving
        return rows.new_empty(0)

    @staticmethod
    def backward(ctx: Any, ticket: Tensor) -> tuple[Tensor, None]:
        return ctx.exchange.reverse.finish(ticket), None


class _Finish(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, ticket: Tensor, exchange: Exchange) -> Any:
        ctx.exchange, (work, arriving), exchange.pending = exchange, exchange.pending, None
        work.wait()
        return arriving

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        exchange = ctx.exchange
        require_one_tag(exchange.tag, grad.device, exchange.group)
        exchange.reverse = Exchange(exchange.received, exchange.sent, exchange.group, exchange.tag + 1)
        return exchange.reverse.start(grad), None
