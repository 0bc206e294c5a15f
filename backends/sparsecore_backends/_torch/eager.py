"""The scope for work on patterns. What it makes is cached, so it must be plain tensors that any mode can use."""

from __future__ import annotations

import builtins
import contextlib
import functools
import math
import sys
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import torch
from torch._C import _functorch
from torch._functorch.pyfunctorch import temporarily_clear_interpreter_stack
from torch.utils._python_dispatch import _disable_current_modes

from sparsecore import UnsupportedError

from .native import require_dense

T = TypeVar("T")

_BUILTINS = (builtins, "max", max), (builtins, "min", min), (math, "pow", math.pow)
_PRE_DISPATCH = torch._C.DispatchKey.PreDispatch


def _unwrapped(argument: Any) -> Any:
    if type(argument) in (tuple, list) and any(isinstance(item, torch.Tensor) for item in argument[:2]):
        return type(argument)(map(_unwrapped, argument))
    if not isinstance(argument, torch.Tensor):
        return argument
    require_dense(argument)
    while _functorch.is_functorch_wrapped_tensor(argument):
        if _functorch.is_batchedtensor(argument):
            raise UnsupportedError(
                "vmap cannot map over an array that decides a pattern, as a batch shares one. "
                "Build the pattern outside, and map over A.with_values(values). For a product, sc.spmm can map over "
                "its indices."
            )
        argument = _functorch.get_unwrapped(argument)
    return argument


@contextlib.contextmanager
def jit_trace_paused() -> Iterator[None]:
    state = torch._C._get_tracing_state()
    torch._C._set_tracing_state(None)  # type: ignore[attr-defined]
    try:
        yield
    finally:
        torch._C._set_tracing_state(state)  # type: ignore[attr-defined]


@contextlib.contextmanager
def _real_builtins() -> Iterator[None]:
    """torch.export replaces some of Python's functions for a while. Numba knows them by identity."""
    with contextlib.ExitStack() as scope:
        for module, name, real in _BUILTINS:
            scope.callback(setattr, module, name, getattr(module, name))
            setattr(module, name, real)
        yield


def is_intercepted() -> bool:
    """Tell whether a dispatch mode, such as a tracer's, watches torch's operations."""
    return bool(torch._C._len_torch_dispatch_stack()) or torch._C._dispatch_tls_is_dispatch_key_included(_PRE_DISPATCH)


def _in_scope(work: Callable[..., T], *args: Any) -> T:
    transformed = torch._C._are_functorch_transforms_active()
    dispatched = is_intercepted()
    inferring = torch.is_inference_mode_enabled()
    tracing = torch._C._is_tracing()
    if not (transformed or dispatched or inferring or tracing):
        return work(*map(_unwrapped, args))
    if dispatched or tracing:
        from .traced_inputs import require_constants

        require_constants(tuple(map(_unwrapped, args)))
    with contextlib.ExitStack() as scope:
        if tracing:
            scope.enter_context(jit_trace_paused())
        if transformed:
            scope.enter_context(temporarily_clear_interpreter_stack())
        if dispatched:
            scope.enter_context(_disable_current_modes())
            scope.enter_context(_real_builtins())
        if torch.is_inference_mode_enabled():
            scope.enter_context(torch.inference_mode(False))
        return work(*map(_unwrapped, args))


@functools.cache
def _disabled(function: Callable[..., T]) -> Callable[..., T]:
    disabled: Callable[..., T] = torch.compiler.disable(function)  # type: ignore[no-untyped-call]
    return disabled


def untraced(function: Callable[..., T]) -> Callable[..., T]:
    """Hide a function from the compiler, unless nobody has loaded that, which takes seconds."""
    return _disabled(function) if "torch._dynamo" in sys.modules else function


def outside_transforms(work: Callable[..., T], *args: Any) -> T:
    result: T = untraced(_in_scope)(work, *args)
    return result
