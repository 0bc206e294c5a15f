"""Compilation: a serial kernel becomes one cached native function that can fan out over threads."""

from __future__ import annotations

import functools
import hashlib
import logging
import os
import threading
import time
from collections.abc import Callable
from pathlib import Path
from types import FunctionType
from typing import Any, cast

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import ccallback, cgutils

from sparsecore import BackendError

from ...errors import NotCachedError
from ...interrupts import interrupt_deferred
from .cache import KernelCache
from .lowering import intrinsic, lowered
from .machine import VECTOR_BYTES

_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_LONG_SECONDS = 0.5
_log = logging.getLogger("sparsecore")
_WORD, _BYTES = cgutils.intp_t, cgutils.voidptr_t

if numba.config.DISABLE_JIT:
    raise BackendError("The CPU kernels must be compiled, but NUMBA_DISABLE_JIT is set. Use backend='scipy'.")

_compiling = threading.RLock()
if hasattr(os, "register_at_fork"):
    # Otherwise a child could inherit Numba's compiler lock from a thread that no longer exists.
    os.register_at_fork(
        before=_compiling.acquire, after_in_parent=_compiling.release, after_in_child=_compiling.release
    )


@functools.cache
def _fingerprint() -> bytes:
    """Numba's cache watches one file and ignores bounds checking; this covers all that shapes the code."""
    sources = [path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py"))]
    return hashlib.sha256(b"".join([*sources, repr((numba.config.BOUNDSCHECK, VECTOR_BYTES)).encode()])).digest()


def _numba_type(argument: Any, written: bool) -> Any:
    if not isinstance(argument, np.ndarray):
        return numba.typeof(argument)
    # Inputs are typed read-only, so that writable ones need no second compilation.
    layout = "C" if argument.ndim == 1 else "A"
    # Numba has no arrays of float16, so `simd` reads their bits.
    dtype = types.uint16 if argument.dtype == np.float16 else numba.from_dtype(argument.dtype)
    return types.Array(dtype, argument.ndim, layout, readonly=not written)


def _emit_worker(context: Any, module: Any, body: Any, job_type: Any) -> Any:
    """Define the function that each thread runs: claim the next part until none is left."""
    worker = ir.Function(module, ir.FunctionType(ir.VoidType(), [_BYTES]), module.get_unique_name("worker"))
    worker.linkage = "internal"
    builder = ir.IRBuilder(worker.append_basic_block())
    job = builder.bitcast(worker.args[0], job_type.as_pointer())
    claimed, failed, parts, arguments = (cgutils.gep_inbounds(builder, job, 0, field) for field in range(4))
    claim, run, done = (worker.append_basic_block() for _ in range(3))
    builder.branch(claim)
    with builder.goto_block(claim):
        part = builder.atomic_rmw("add", claimed, _WORD(1), "monotonic")
        builder.cbranch(builder.icmp_signed("<", part, builder.load(parts)), run, done)
    builder.position_at_end(run)
    values = [part, builder.load(parts), *cgutils.unpack_tuple(builder, builder.load(arguments))]
    status, _ = context.call_internal_no_propagate(builder, body.fndesc, body.signature, values)
    with builder.if_then(status.is_error, likely=False):
        builder.atomic_rmw("or", failed, _WORD(1), "monotonic")
    builder.branch(claim)
    builder.position_at_end(done)
    builder.ret_void()
    return worker


def _emit_pool_call(builder: Any, entrance: Any, threads: Any, worker: Any, job: Any) -> None:
    """Run `worker(job)` on several threads, through what `Pool.entrance` returned."""
    share, pool, openmp = cgutils.unpack_tuple(builder, entrance)
    arguments = [pool, openmp, builder.ptrtoint(worker, _WORD), builder.ptrtoint(job, _WORD), threads]
    builder.call(builder.inttoptr(share, ir.FunctionType(ir.VoidType(), [_WORD] * 5).as_pointer()), arguments)


def _fan_out(serial: Any) -> Callable[..., Any]:
    @intrinsic
    def fan_out(_: Any, pool: Any, threads: Any, parts: Any, arguments: Any) -> Any:
        body = lowered(serial, (types.intp, types.intp, *arguments), is_helper=False)

        def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
            context.add_linking_libs([body.library])
            job = cgutils.make_anonymous_struct(builder, [_WORD(0), _WORD(0), args[2], args[3]])
            worker = _emit_worker(context, builder.module, body, job.type)
            slot = cgutils.alloca_once_value(builder, job)
            address = builder.bitcast(slot, _BYTES)
            with builder.if_else(builder.icmp_signed(">", args[1], _WORD(1))) as (parallel, alone):
                with parallel:
                    _emit_pool_call(builder, args[0], args[1], worker, address)
                with alone:
                    builder.call(worker, [address])
            return builder.load(cgutils.gep_inbounds(builder, slot, 0, 1))

        return types.intp(pool, threads, parts, arguments), emit

    return fan_out


def _entry(pool: tuple[int, int, int], threads: int, parts: int, arguments: tuple[Any, ...]) -> Any:
    return _fan_out(pool, threads, parts, arguments)  # type: ignore[call-arg]


def _renamed(function: Any, name: str, namespace: dict[str, Any]) -> FunctionType:
    copy = FunctionType(function.__code__, namespace, closure=function.__closure__)
    copy.__qualname__ = name
    return copy


def compile_kernel(
    body: Callable[..., None], variant: object, arguments: tuple[Any, ...], outputs: int, may_compile: bool
) -> Callable[..., int]:
    """Return `run(pool, threads, parts, arguments)` for arguments of these types. It returns 1 on failure."""
    written = range(len(arguments) - outputs, len(arguments))
    argument_types = types.Tuple([_numba_type(argument, at in written) for at, argument in enumerate(arguments)])
    digest = hashlib.sha256(_fingerprint() + repr((variant, argument_types)).encode()).hexdigest()[:16]
    # Numba tells closures of one function apart by a counter, which starts again in each process: cached
    # code would link to another variant's symbol. Each variant and signature gets a name of its own.
    name = f"{body.__name__}_{digest}"
    serial = _renamed(body, f"{name}_part", body.__globals__)
    entry = _renamed(_entry, name, {"__name__": __name__, "_fan_out": _fan_out(serial)})
    signature = (types.UniTuple(types.intp, 3), types.intp, types.intp, argument_types)

    def build(cached: bool) -> Any:
        dispatcher = numba.njit(entry, **_OPTIONS)
        if cached:
            dispatcher._cache = KernelCache(entry, may_compile)
        elif not may_compile:
            raise NotCachedError
        _in_use.append(dispatcher)
        return dispatcher.compile(signature)

    return cast("Callable[..., int]", _built(body.__name__, build))


@functools.cache
def compile_c_function(function: Callable[..., None]) -> int:
    """Return the address of a function of integers, compiled for C to call. It cannot allocate."""
    named = _renamed(function, f"{function.__name__}_{_fingerprint().hex()[:16]}", function.__globals__)
    signature = ((types.int64,) * function.__code__.co_argcount, types.void)

    def build(cached: bool) -> Any:
        compiled = ccallback.CFunc(named, signature, locals={}, options={"error_model": "numpy", "_nrt": False})
        if cached:
            compiled._cache = KernelCache(named)
        _in_use.append(compiled)
        compiled.compile()
        return compiled.address

    return int(_built("the thread pool", build))


# Numba drops machine code along with the object that compiled it.
_in_use: list[Any] = []


def _built(name: str, build: Callable[[bool], Any]) -> Any:
    """Return `build(cached)`, with the cache if that works."""
    with interrupt_deferred(), _compiling:
        started = time.perf_counter()
        try:
            result = build(True)
        # There is no writable cache directory, or the disk is full.
        except (RuntimeError, OSError):
            result = build(False)
        if (seconds := time.perf_counter() - started) > _LONG_SECONDS:
            _log.info("Took %.1f s to compile or load %s.", seconds, name)
        return result
