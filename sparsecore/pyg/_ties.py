"""Min and max aggregation with the gradient of PyG's, which is torch's `scatter_reduce` into zeros.

Edges that tie share the gradient equally, and the initial zero takes a share of its own if it ties too. That is not the
rule of `CsrTensor.matmul`, so the three steps of this backward pass are no part of the backends' contract, and their
records are not in `PRIMITIVES`. Each takes `(values, rhs, best, given, a)`, where `best` is the aggregation's result.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .._contract.primitive import Method, Primitive
from .._csr.tensor import CsrTensor
from .._dispatch.context import Context
from .._pattern.pattern import Pattern
from .._pattern.plans import coordinates
from ._modes import is_plain_gradient

# The steps in torch's own operations. These store an array of edges by features, as PyG does.


def _is_tied(values: Tensor, rhs: Tensor, best: Tensor, a: Pattern) -> Tensor:
    rows, columns = coordinates(a)
    return values[..., None] * rhs.index_select(-2, columns) == best.index_select(-2, rows)


def _of_messages(values: Tensor, rhs: Tensor, best: Tensor, shares: Tensor, a: Pattern) -> Tensor:
    return _is_tied(values, rhs, best, a) * shares.index_select(-2, coordinates(a)[0])


def _shares(context: Context, values: Tensor, rhs: Tensor, best: Tensor, grad: Tensor, a: Pattern) -> Tensor:
    is_tied = _is_tied(values, rhs, best, a).to(grad.dtype)
    return grad / (best == 0).to(grad.dtype).index_add(-2, coordinates(a)[0], is_tied)


def _of_values(context: Context, values: Tensor, rhs: Tensor, best: Tensor, shares: Tensor, a: Pattern) -> Tensor:
    return (_of_messages(values, rhs, best, shares, a) * rhs.index_select(-2, coordinates(a)[1])).sum(-1)


def _of_rhs(context: Context, values: Tensor, rhs: Tensor, best: Tensor, shares: Tensor, a: Pattern) -> Tensor:
    terms = _of_messages(values, rhs, best, shares, a) * values[..., None]
    return terms.new_zeros((*terms.shape[:-2], *rhs.shape[-2:])).index_add(-2, coordinates(a)[1], terms)


def _operand_shapes(values: Tensor, rhs: Tensor, best: Tensor, given: Tensor, a: Pattern) -> Any:
    (rows, columns), width = a.shape, rhs.shape[-1]
    return (a.nnz,), (columns, width), (rows, width), (rows, width)


def _step(name: str, kernel: Callable[..., Tensor], like: int) -> Primitive:
    """Return the record of a step whose result has the shape of operand number `like`."""
    return Primitive(
        name,
        kernel=kernel,
        ranks=(1, 2, 2, 2),
        core_shape=lambda *args: _operand_shapes(*args)[like],
        operand_shapes=_operand_shapes,
        method=Method(f"csr_{name}"),
        listed=False,
    )


_SHARES = _step("tie_shares", _shares, like=3)
_GRADIENTS = _step("tied_values", _of_values, like=0), _step("tied_rhs", _of_rhs, like=1)


class _Extreme(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, rhs: Tensor, pattern: CsrTensor[Any], reduce: Any) -> Tensor:
        best: Tensor = pattern.with_values(values).matmul(rhs, reduce=reduce)
        ctx.pattern = pattern._pattern
        ctx.save_for_backward(values, rhs, best)
        return best

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        a, saved = ctx.pattern, ctx.saved_tensors
        # The tuned kernels can be neither differentiated again nor transformed.
        is_tuned = is_plain_gradient(grad) and not torch.is_grad_enabled()

        def run(step: Primitive, given: Tensor) -> Tensor:
            result: Tensor = (step.run if is_tuned else step.kernel)(a.context, *saved, given, a)
            return result

        shares = run(_SHARES, grad)
        # autograd sums each gradient over the axes along which its operand was broadcast.
        wanted = zip(_GRADIENTS, ctx.needs_input_grad, strict=False)
        return *[run(step, shares) if is_wanted else None for step, is_wanted in wanted], None, None


def extreme(pattern: CsrTensor[Any], values: Tensor, rhs: Tensor, reduce: str) -> Tensor:
    """Return the least or the greatest of each row's products, and zeros for a row that has none."""
    best: Tensor = _Extreme.apply(values, rhs, pattern, reduce)  # type: ignore[no-untyped-call]
    return best
