"""The pieces of a kernel. They stay LLVM IR until the whole is linked, so that it is optimised and emitted once.

Numba would make machine code for each on its own, and again inside each caller.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

from numba import extending
from numba.core import codegen, compiler
from numba.core.registry import cpu_target

F = TypeVar("F", bound=Callable[..., Any])

HELPER_MODULES: set[str] = set()
"""The modules, outside the runtime, that have helpers."""


class _Unoptimised(codegen.JITCodeLibrary):  # type: ignore[misc]
    """A library that can be linked into another, and never runs itself."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


@functools.cache
def lowered(function: Callable[..., Any], argument_types: tuple[Any, ...], is_helper: bool) -> Any:
    """Return Numba's record of the function as IR: its `signature`, its `fndesc` and the `library` to link."""
    flags = compiler.Flags()
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    flags.error_model = "numpy"
    flags.forceinline, flags.nrt = is_helper, not is_helper
    typing, target = cpu_target.typing_context, cpu_target.target_context
    library = _Unoptimised(target.codegen(), function.__qualname__)
    return compiler.compile_extra(typing, target, function, argument_types, None, flags, {}, library)


def intrinsic(typer: Callable[..., Any]) -> Callable[..., Any]:
    """Mark a function that returns a signature and the code generator for it."""
    return cast("Callable[..., Any]", extending.intrinsic(prefer_literal=True)(typer))


def named_helper(name: str, closure: F) -> F:
    """Mark a closure that kernels call. Cached code finds a function by its name, so each variant needs its own."""
    closure.__qualname__ = name
    return helper(closure)


def helper(function: F) -> F:
    """Mark a function that kernels call. It cannot allocate, and so need not count references to its arrays."""

    def typer(_: Any, *argument_types: Any) -> Any:
        piece = lowered(function, argument_types, is_helper=True)

        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            context.add_linking_libs([piece.library])
            return context.call_internal(builder, piece.fndesc, signature, args)

        return piece.signature, emit

    # Numba binds a call's arguments to the typer's parameters, after the first.
    first = inspect.Parameter("typing_context", inspect.Parameter.POSITIONAL_OR_KEYWORD)
    typer.__signature__ = inspect.Signature([first, *inspect.signature(function).parameters.values()])  # type: ignore[attr-defined]
    typer.__name__, typer.__module__ = function.__name__, function.__module__
    if not function.__module__.startswith(__package__):
        HELPER_MODULES.add(function.__module__)
    return cast("F", extending.intrinsic(typer))
