"""A matrix from a backend's handle, or from a pattern and new values."""

from __future__ import annotations

from typing import Any

from ..._contract.aliases import Array
from ..._contract.errors import ShapeError
from ..._contract.protocol import AnyBackend
from ..._dispatch.context import context_for, context_of
from ..._pattern.pattern import Parts, Pattern, around
from .inputs import Inputs


def with_values(op: str, a: Pattern, values: Array) -> Parts:
    context = a.context
    values = context.operand(op, "values", values, a.device)
    if values.ndim == 0 or values.shape[-1] != a.nnz:
        raise ShapeError(
            f"{op}: the pattern has {a.nnz} entries, so values needs shape (..., {a.nnz}); got {tuple(values.shape)}."
        )
    if context.supports(values) or values.dtype == context.boolean:
        return a, values
    return a, Inputs(op, context.backend, None, None, "none", values).numbers("values", values)


def from_handle(handle: Any, backend: AnyBackend | str) -> Parts:
    context = context_of(backend)
    return context.eagerly(around, context, handle), context.backend.csr_values(handle)


def from_parts(handle: Any, values: Array, backend: AnyBackend | str | None) -> Parts:
    context = context_for("from_parts", backend, values)
    return with_values("from_parts", context.eagerly(around, context, handle), values)
