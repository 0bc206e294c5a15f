"""One `autograd.Function` that applies sparsecore's rules around any primitive."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from sparsecore.extensions import Pattern, Primitive, Unsaved, adjoints, reads, tangent

from .batched_gradients import one_by_one
from .eager import jit_trace_paused
from .native import has_memory, require_storage


def _described(arg: Any) -> str:
    if isinstance(arg, Pattern):
        return f"<{arg.shape[0]}x{arg.shape[1]}, {arg.nnz} entries>"
    return repr(arg) if isinstance(arg, int | float | complex | Tensor) else type(arg).__name__


@dataclass(eq=False, slots=True, repr=False)
class Call:
    """All of a primitive's call but its operands."""

    context: Any
    primitive: Primitive
    rest: tuple[Any, ...]

    def __repr__(self) -> str:
        """`torch.jit.trace` traces twice and compares the graphs as text, so this names no object by its address."""
        return f"{self.primitive.name}({', '.join(map(_described, self.rest))})"

    def run(self, *operands: Tensor) -> Tensor:
        for operand in operands:
            # The generic kernels use torch's, which would crash.
            if type(operand) in (Tensor, torch.nn.Parameter) and has_memory(operand):
                require_storage(operand)
        # The operands have been cast already, and a kernel's own dense products must keep their precision.
        with torch._C._DisableAutocast():
            return _no_view(self.primitive.run(self.context, *operands, *self.rest))


def _no_view(result: Tensor) -> Tensor:
    """autograd forbids in-place changes to a view that a Function returns."""
    return result.detach() if result._is_view() else result


def _save(ctx: Any, call: Call, operands: tuple[Tensor, ...], output: Tensor) -> None:
    """Keep what the backward pass will read."""
    ctx.call, ctx.shapes = call, [operand.shape for operand in operands]
    ctx.set_materialize_grads(False)
    if call.primitive.integer:
        ctx.mark_non_differentiable(output)
        return
    needed = reads(call.primitive, ctx.needs_input_grad[1:])
    ctx.save_for_backward(*[array if need else None for array, need in zip((*operands, output), needed, strict=True)])


class Differentiated(torch.autograd.Function):
    @staticmethod
    def forward(*args: Any) -> Tensor:
        call: Call = args[0]
        if not torch._C._is_tracing():
            return call.run(*args[1:])
        # A trace records this call as a whole. It refuses a result that needs a gradient and that it has not seen made.
        with jit_trace_paused():
            result = call.run(*args[1:])
        return result.detach()

    # `apply` inspects this signature on every call.
    forward.__func__.__signature__ = inspect.signature(forward.__func__)  # type: ignore[attr-defined]

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        call, operands = inputs[0], inputs[1:]
        _save(ctx, call, operands, output)
        if not call.primitive.integer:
            ctx.save_for_forward(*operands, output)

    @staticmethod
    def backward(ctx: Any, grad: Tensor | None) -> tuple[Tensor | None, ...]:
        if grad is None:
            return (None,) * len(ctx.needs_input_grad)
        call = ctx.call
        *saved, output = ctx.saved_tensors
        operands = [Unsaved(shape) if kept is None else kept for kept, shape in zip(saved, ctx.shapes, strict=True)]
        args = (*operands, *call.rest)
        rule = partial(adjoints, call.context, call.primitive, ctx.needs_input_grad[1:], args=args, output=output)
        return None, *one_by_one(rule, grad)

    @staticmethod
    def jvp(ctx: Any, _: None, *tangents: Tensor | None) -> Any:
        if ctx.call.primitive.integer:
            return None
        call = ctx.call
        *operands, output = ctx.saved_tensors
        args = (*operands, *call.rest)
        return one_by_one(lambda *given: [tangent(call.context, call.primitive, given, args, output)], *tangents)[0]

    @staticmethod
    def vmap(info: Any, in_dims: tuple[int | None, ...], call: Call, *operands: Tensor) -> tuple[Tensor, int]:
        """The mapped axis becomes the first of the primitive's leading axes."""
        ranks, dims = call.primitive.ranks, in_dims[1:]
        leading = [
            operand.ndim - rank - (dim is not None) for operand, rank, dim in zip(operands, ranks, dims, strict=True)
        ]
        aligned = [
            operand if dim is None else operand.movedim(dim, 0)[(slice(None), *[None] * (max(leading) - own))]
            for operand, dim, own in zip(operands, dims, leading, strict=True)
        ]
        return call.context.call(call.primitive, *aligned, *call.rest), 0


class _Recorded(torch.autograd.Function):
    """`Differentiated` for operands that have a form. torch calls this form without binding a signature."""

    @staticmethod
    def forward(ctx: Any, bound: tuple[Call, Callable[..., Tensor]], *operands: Tensor) -> Tensor:
        call, kernel = bound
        output = _no_view(kernel(*operands, *call.rest))
        _save(ctx, call, operands, output)
        return output

    backward = Differentiated.backward


# `Function.apply` only adds the tests for transforms, which a form has passed.
_apply_recorded: Callable[..., Tensor] = super(torch.autograd.Function, _Recorded).apply


def record(context: Any, primitive: Primitive, kernel: Callable[..., Tensor], /, *args: Any) -> Callable[..., Tensor]:
    count = len(primitive.ranks)
    if not (torch.is_grad_enabled() and True in [operand.requires_grad for operand in args[:count]]):
        return kernel
    return lambda *args: _apply_recorded((Call(context, primitive, args[count:]), kernel), *args[:count])


def apply(context: Any, primitive: Primitive, *args: Any) -> Tensor:
    """Run a primitive whose operands have no form."""
    count = len(primitive.ranks)
    call, operands = Call(context, primitive, args[count:]), args[:count]
    recording = torch.is_grad_enabled() and True in [operand.requires_grad for operand in operands]
    transformed = forward_ad._current_level >= 0 or torch._C._are_functorch_transforms_active()
    if not (recording or transformed or torch._C._is_tracing()):
        return call.run(*operands)
    result: Tensor = Differentiated.apply(call, *operands)  # type: ignore[no-untyped-call]
    return result
