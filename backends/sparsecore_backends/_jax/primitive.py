"""One JAX primitive that stands for each of sparsecore's, with the rules of its record."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend import core
from jax.interpreters import ad, batching, mlir

from sparsecore.extensions import Primitive, Unsaved, adjoints, tangent
from sparsecore.toolkit import host_memory, require_memory

from .callback import call_back
from .host import find_device, is_on_host, on_host, placed


@dataclass(frozen=True, eq=False, repr=False)
class Call:
    """All of a primitive's call but its operands."""

    context: Any
    primitive: Primitive
    rest: tuple[Any, ...]
    tuned: bool
    """Whether the CPU runs the tuned kernels, and not what other devices run."""

    def __repr__(self) -> str:
        return self.primitive.name

    def result(self, *operands: Any) -> jax.ShapeDtypeStruct:
        dtype = self.context.xp.int64 if self.primitive.integer else operands[0].dtype
        return jax.ShapeDtypeStruct(self.primitive.shape(*operands, *self.rest), dtype)

    def require_room(self, *operands: Any) -> None:
        """Check a call that will run. Tracing alone, as in `eval_shape`, needs no memory."""
        result = self.result(*operands)
        needed = math.prod(result.shape) * result.dtype.itemsize
        if not jax.export.is_symbolic_dim(needed):
            require_memory(self.primitive.name, f"a result of shape {result.shape}", needed, host_memory())

    def is_traced(self, on_cpu: bool) -> bool:
        return self.primitive.traceable is not None and not (on_cpu and self.tuned)

    def __call__(self, *operands: Any) -> Any:
        """Run on the host. JAX's caches keep a primitive's other parameters alive, but hold a callable one weakly.

        So this object must stay callable, or thousands of patterns and factors would outlive their tensors.
        """
        return on_host(self.primitive.run, self.context, *operands, *self.rest)

    def trace(self, *operands: Any) -> jax.Array:
        ranks = self.primitive.ranks

        def axes(name: str, count: int) -> str:
            return f"({','.join(f'{name}{axis}' for axis in range(count))})"

        given = ",".join(axes(f"in{at}_", rank) for at, rank in enumerate(ranks))
        signature = f"{given}->{axes('out', len(self.primitive.core_shape(*operands, *self.rest)))}"
        over_batch = jnp.vectorize(
            lambda *one: self.primitive.trace(self.context, *one, *self.rest), signature=signature
        )
        result: jax.Array = over_batch(*operands)
        return result


_sparse = core.Primitive("sparsecore")


def _varying_alike(operands: tuple[Any, ...]) -> Sequence[Any]:
    """Under `shard_map`, mark what all devices share as varying, if another operand is. Its gradient is then summed."""
    axes: list[Any] = [
        jax.typeof(one).manual_axis_type.varying if isinstance(one, jax.core.Tracer) else set() for one in operands
    ]
    every = set().union(*axes)
    return [
        jax.lax.pcast(operand, tuple(every - own), to="varying") if every - own else operand
        for operand, own in zip(operands, axes, strict=True)
    ]


def apply(context: Any, primitive: Primitive, args: tuple[Any, ...], tuned: bool) -> Any:
    count = len(primitive.ranks)
    if is_on_host():
        return on_host(primitive.run, context, *args)
    if primitive.elementwise and primitive.traceable is not None:
        # XLA fuses these with their neighbours.
        return primitive.trace(context, *args)
    return _sparse.bind(*_varying_alike(args[:count]), call=Call(context, primitive, args[count:], tuned))


def _abstract(*operands: Any, call: Call) -> Any:
    result = call.result(*operands)
    like = operands[0]
    everywhere = jax.NamedSharding(like.sharding.mesh, jax.P())
    return jax.core.ShapedArray(result.shape, result.dtype, sharding=everywhere, manual_axis_type=like.manual_axis_type)


def _run(*operands: Any, call: Call) -> jax.Array:
    device = find_device(next(filter(None, map(call.context.device_of, operands)), None))
    if call.is_traced(device.platform == "cpu"):
        call.require_room(*operands)
        return call.trace(*operands)
    return placed(np.asarray(call(*operands), call.result(*operands).dtype), device)


def _lowered(*operands: Any, call: Call, on_cpu: bool) -> Any:
    call.require_room(*operands)
    if call.is_traced(on_cpu):
        return call.trace(*operands)
    return call_back(call, call.result(*operands), operands, call.primitive, on_cpu=on_cpu)


def _jvp(primals: Any, tangents: Any, *, call: Call) -> tuple[Any, Any]:
    output = _sparse.bind(*primals, call=call)
    if call.primitive.integer:
        return output, ad.Zero(jax.typeof(output).to_tangent_aval())
    given = [None if isinstance(direction, ad.Zero) else direction for direction in tangents]
    return output, tangent(call.context, call.primitive, given, (*primals, *call.rest), output)


def _conjugate(array: jax.Array) -> jax.Array:
    """Even for a real array, `conj` would compile, and keep, a program for each new number of entries."""
    return array.conj() if jnp.iscomplexobj(array) else array


def _transpose(cotangent: Any, *operands: Any, call: Call) -> list[Any]:
    """The record gives the conjugate transpose, and JAX wants the plain one."""
    wanted = [ad.is_undefined_primal(operand) for operand in operands]
    if isinstance(cotangent, ad.Zero):
        return [None] * len(operands)
    known = [Unsaved(operand.aval.shape) if want else operand for operand, want in zip(operands, wanted, strict=True)]
    gradients = adjoints(call.context, call.primitive, wanted, _conjugate(cotangent), (*known, *call.rest), None)
    return [None if gradient is None else _conjugate(gradient) for gradient in gradients]


def _batch(operands: Any, axes: Any, *, call: Call) -> tuple[Any, int]:
    """The mapped axis becomes the first of the primitive's leading axes."""
    leading = [
        operand.ndim - rank - (axis is not None)
        for operand, rank, axis in zip(operands, call.primitive.ranks, axes, strict=True)
    ]
    aligned = [
        operand if axis is None else jnp.expand_dims(jnp.moveaxis(operand, axis, 0), range(1, 1 + max(leading) - own))
        for operand, axis, own in zip(operands, axes, leading, strict=True)
    ]
    return _sparse.bind(*aligned, call=call), 0


_sparse.def_abstract_eval(_abstract)
_sparse.def_impl(_run)
ad.primitive_jvps[_sparse] = _jvp
ad.primitive_transposes[_sparse] = _transpose
batching.primitive_batchers[_sparse] = _batch
mlir.register_lowering(_sparse, mlir.lower_fun(partial(_lowered, on_cpu=False), multiple_results=False))
mlir.register_lowering(_sparse, mlir.lower_fun(partial(_lowered, on_cpu=True), multiple_results=False), platform="cpu")
