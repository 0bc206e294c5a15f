"""Compilation: a serial kernel becomes one cached native function that can fan out over threads."""

from __future__ import annotations

import functools
import hashlib
import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import resources
from importlib.resources.abc import Traversable
from types import FunctionType, ModuleType
from typing import Any, cast

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import ccallback, cgutils

import sparsecore

from ...interrupts import uninterrupted
from .cache import KernelCache
from .lowering import HELPER_MODULES, intrinsic, lowered
from .machine import VECTOR_BYTES

_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_LONG_SECONDS = 0.5
_log = logging.getLogger("sparsecore")
_WORD, _BYTES = cgutils.intp_t, cgutils.voidptr_t

if numba.config.DISABLE_JIT:
    raise sparsecore.BackendError(
        "The CPU kernels must be compiled, but NUMBA_DISABLE_JIT is set. Use backend='scipy'."
    )


def _sources(folder: Traversable) -> Iterator[bytes]:
    """Yield the modules below a folder, which may lie in a zip file, and may have been shipped as bytecode."""
    for entry in sorted(folder.iterdir(), key=lambda entry: entry.name):
        if entry.name.endswith((".py", ".pyc")):
            yield entry.read_bytes()
        elif entry.is_dir() and entry.name != "__pycache__":
            yield from _sources(entry)


@functools.cache
def _runtime_digest() -> bytes:
    """A frozen program shows no files, but still has a version."""
    settings = sparsecore.__version__, numba.config.BOUNDSCHECK, VECTOR_BYTES
    return hashlib.sha256(b"".join([*_sources(resources.files(__package__)), repr(settings).encode()])).digest()


@functools.cache
def _fingerprint(module_name: str) -> bytes:
    """Return a digest of all that shapes the code of a module's kernels, and of no other kernel's source.

    That is the runtime, the module, the numbers that it imports, and the modules whose helpers it can call.
    """
    module = sys.modules[module_name]
    package, _, name = module_name.rpartition(".")
    parts = [_runtime_digest()]
    if package:
        parts += [file.read_bytes() for file in resources.files(package).iterdir() if file.name.split(".")[0] == name]
    for key, member in sorted(vars(module).items()):
        if isinstance(member, int | float):
            parts.append(f"{key}={member}".encode())
        home = member.__name__ if isinstance(member, ModuleType) else getattr(member, "__module__", None)
        if home in HELPER_MODULES and home != module_name:
            parts.append(_fingerprint(home))
    return hashlib.sha256(b"".join(parts)).digest()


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
    digest = hashlib.sha256(_fingerprint(body.__module__) + repr((variant, argument_types)).encode()).hexdigest()[:16]
    # Numba tells closures of one function apart by a counter, which starts again in each process: cached
    # code would link to another variant's symbol. Each variant and signature gets a name of its own.
    name = f"{body.__name__}_{digest}"
    serial = _renamed(body, f"{name}_part", body.__globals__)
    entry = _renamed(_entry, name, {"__name__": __name__, "_fan_out": _fan_out(serial)})
    signature = (types.UniTuple(types.intp, 3), types.intp, types.intp, argument_types)
    with _compiling(body.__name__):
        dispatcher = numba.njit(entry, **_OPTIONS)
        dispatcher._cache = KernelCache(name, may_compile)
        _in_use.append(dispatcher)
        return cast("Callable[..., int]", dispatcher.compile(signature))


@functools.cache
def compile_c_function(function: Callable[..., None]) -> int:
    """Return the address of a function of integers, compiled for C to call. It cannot allocate."""
    name = f"{function.__name__}_{_runtime_digest().hex()[:16]}"
    named = _renamed(function, name, function.__globals__)
    signature = ((types.int64,) * function.__code__.co_argcount, types.void)
    with _compiling("the thread pool"):
        compiled = ccallback.CFunc(named, signature, locals={}, options={"error_model": "numpy", "_nrt": False})
        compiled._cache = KernelCache(name)
        _in_use.append(compiled)
        compiled.compile()
        return int(compiled.address)


# Numba drops machine code along with the object that compiled it.
_in_use: list[Any] = []


@contextmanager
def _compiling(name: str) -> Iterator[None]:
    with uninterrupted():
        started = time.perf_counter()
        yield
        if (seconds := time.perf_counter() - started) > _LONG_SECONDS:
            _log.info("Took %.1f s to compile or load %s.", seconds, name)
