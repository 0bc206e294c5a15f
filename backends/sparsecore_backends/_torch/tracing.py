"""torch.compile and torch.export: a primitive becomes our operator, and work on patterns becomes a constant.

This module loads the compiler, so it is imported only while tracing.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from types import FunctionType
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import guard_scalar

from sparsecore import CsrAddition
from sparsecore.extensions import Pattern, Primitive

from . import graph_operator
from .eager import outside_transforms
from .tokens import portable_token

T = TypeVar("T")


@torch.compiler.allow_in_graph  # type: ignore[untyped-decorator]
def _call_in_graph(context: Tensor, name: str, *flat: Any) -> Tensor:
    return graph_operator.call(context, name, *flat)


def _token_of(owner: Any) -> Tensor:
    token: Tensor
    if not torch.compiler.is_exporting():
        token = owner.token
    elif torch.compiler.is_dynamo_compiling():
        token = getattr(owner, _store(owner, portable_token, owner))
    else:
        token = outside_transforms(portable_token, owner)
    return token


def differentiate(context: Any, primitive: Primitive, *args: Any) -> Tensor:
    # Checked here, so that a mistake raises our own error and not the compiler's.
    primitive.shape(*args)
    result: Tensor = _call_in_graph(_token_of(context), primitive.name, *graph_operator.flatten(args, _token_of))
    return result


_numbers = itertools.count()


_DATACLASS = "a dataclass, taken apart"


def _taken_apart(arg: Any) -> Any:
    """Dynamo hands `_store` a dataclass that the traced function made without its fields, so those go by themselves."""
    if isinstance(arg, int | float):
        # A number that changed between calls has become a symbol.
        return guard_scalar(arg)
    # A plan is known by its identity.
    if isinstance(arg, type | CsrAddition) or not is_dataclass(arg) or not type(arg).__dataclass_params__.frozen:  # type: ignore[union-attr]
        return arg
    options = [(field.name, _taken_apart(getattr(arg, field.name))) for field in fields(arg) if field.init]
    return (_DATACLASS, type(arg), options)


def _put_together(arg: Any) -> Any:
    if not (isinstance(arg, tuple) and arg[:1] == (_DATACLASS,)):
        return arg
    _, kind, options = arg
    return kind(**{name: _put_together(value) for name, value in options})


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _store(owner: Pattern, work: Callable[..., Any], *args: Any) -> str:
    """Run at compile time, which ties the graph to these very patterns. The result lives as long as `owner`."""
    name = f"traced_{next(_numbers)}"
    setattr(owner, name, outside_transforms(work, *map(_put_together, args)))
    return name


def _is_constant(arg: Any) -> bool:
    if isinstance(arg, tuple | list):
        return all([_is_constant(item) for item in arg])  # noqa: C419
    if isinstance(arg, slice):
        return _is_constant((arg.start, arg.stop, arg.step))
    return (
        arg is None
        or arg is Ellipsis
        or isinstance(arg, int | float | str | type | torch.device | Pattern | CsrAddition | FunctionType)
    )


with_graph_break = torch.compiler.disable(outside_transforms)  # type: ignore[no-untyped-call]


def eagerly(work: Callable[..., T], *args: Any) -> T:
    owners = [arg for arg in args if isinstance(arg, Pattern)]
    parts = [_taken_apart(arg) for arg in args]
    # A pattern that depends on a tensor's contents cannot be known when the graph is compiled.
    result: T = (
        getattr(owners[0], _store(owners[0], work, *parts))
        if owners and _is_constant(parts)
        else with_graph_break(work, *args)
    )
    return result
