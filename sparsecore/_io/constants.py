"""What a primitive gets beside its operands, as bytes, for a traced graph that is saved and run elsewhere."""

from __future__ import annotations

import pickle
from typing import Any

from .._contract.errors import FormatError
from .._csr.converting.transfer import describe_backend
from .._dispatch.context import Context, context_of
from .._pattern.pattern import Pattern, Union, from_indices
from .._primitives.solves import System
from ..linalg._factors import Factors

# Raise it when the state changes, and keep reading every earlier version.
_VERSION = 1


def dump_constant(constant: Context | Pattern, /) -> bytes:
    """Return a pickle of the context or the pattern that a token stands for.

    Examples
    --------
    >>> load_constant(dump_constant(sc.eye(2, 3)._pattern)).shape
    (2, 3)
    """
    if isinstance(constant, Context):
        return pickle.dumps({"version": _VERSION, **describe_backend(constant.backend, None)})
    backend = constant.context.backend
    handles = (constant.plan.left, constant.plan.right) if isinstance(constant, Union) else (constant.handle,)
    state = {
        "version": _VERSION,
        **describe_backend(backend, constant.device),
        "shape": constant.shape,
        "patterns": [[backend.to_host(array) for array in backend.csr_indices(handle)] for handle in handles],
        "solver": constant.factors.solver if isinstance(constant, System) else None,
    }
    return pickle.dumps(state)


def load_constant(data: bytes, /) -> Context | Pattern:
    """Undo `dump_constant`. As with any pickle, the bytes must come from someone you trust.

    Examples
    --------
    >>> load_constant(dump_constant(sc.eye(2)._pattern)).nnz
    2
    """
    state = pickle.loads(data)
    if state["version"] != _VERSION:
        raise FormatError(f"This graph holds a pattern in format {state['version']}. Upgrade sparsecore to run it.")
    context = context_of(state["backend"])
    return context.eagerly(_restored, context, state) if "patterns" in state else context


def _restored(context: Context, state: dict[str, Any]) -> Pattern:
    backend = context.backend
    placed = [[backend.from_host(array, state["device"]) for array in arrays] for arrays in state["patterns"]]
    first, *second = (from_indices(context, indptr, indices, state["shape"]) for indptr, indices in placed)
    if second:
        return Union(first, backend.csr_add_prepare(first.handle, second[0].handle))
    return first if state["solver"] is None else System(first, Factors(state["solver"]))
