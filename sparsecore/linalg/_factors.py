"""`Factors`: the kernel of a solve. It runs a solver over a batch, and keeps its work for the derivatives."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from .._contract.aliases import Array
from .._contract.errors import SolveError
from .._contract.shapes import broadcast
from .._csr.reordering import coalesce
from .._csr.tensor import assemble
from .._dispatch.batching import side_by_side
from .._dispatch.context import Context
from .._pattern.pattern import Pattern
from .._primitives.casts import widened
from .._primitives.solves import Request
from ._attempt import require_in_range
from ._foreign import judged
from ._operator import Operator, largest
from ._solver import Inverse, Solver


class _Work(NamedTuple):
    values: Array
    """A copy, with one row for each matrix."""
    inverses: list[Inverse]


def _require_finite(context: Context, array: Array, problem: str) -> None:
    if not context.xp.all(context.xp.isfinite(array)):
        raise SolveError(f"solve: {problem}")


@contextlib.contextmanager
def _locating_failures(at: int, batch: tuple[int, ...], width: int = 1) -> Iterator[None]:
    """Say which matrix of the batch failed, and in which of the `width` columns of its right-hand sides."""
    try:
        yield
    except np.linalg.LinAlgError as cause:
        error = cause if isinstance(cause, SolveError) else SolveError(f"solve: the solver failed: {cause}.")
        places = [f"matrix {[int(index) for index in np.unravel_index(at, batch)]} of the batch"] if batch else []
        if width > 1 and error._column is not None:
            places.append(f"column {error._column % width} of b")
        if places:
            error.args = (f"{error} (This is {', and '.join(places)}.)",)
        if error is cause:
            raise
        raise error from cause


class Factors:
    """Work is reused only for values that are equal, so it is right under every transform, and in a compiled graph
    that is run again on other values."""

    def __init__(self, solver: Solver) -> None:
        self.solver = solver
        self._work_by_dtype: dict[Any, _Work] = {}

    def solve(self, a: Pattern, values: Array, rhs: Array, request: Request, x0: Array | None, /) -> Array:
        context, xp = a.context, a.context.xp
        guesses = () if x0 is None else x0.shape[:-2]
        shape = (*broadcast("solve", values.shape[:-1], rhs.shape[:-2], guesses), *rhs.shape[-2:])
        needed = math.prod(shape) * context.item_size(rhs)
        context.require_memory("solve", f"a result of shape {shape}", needed, a.device)
        # An overflow is raised, not warned of.
        with np.errstate(all="ignore"):
            inverses = self._inverses(a, widened(context, values)) if a.shape[0] else []
            if 0 in shape:
                return xp.zeros(shape, dtype=rhs.dtype, device=a.device)

            def solution(b: Array, x0: Array | None) -> Array:
                stacks = [xp.broadcast_to(widened(context, one), shape) for one in (b, x0) if one is not None]
                return _over_batch(context, inverses, tuple(values.shape[:-1]), request, *stacks)

            if request.is_derivative and not xp.all(finite := xp.isfinite(rhs)):
                # Loss scaling finds its scale by overflow, so NaN passes through, as through any other operation.
                finite = xp.all(finite, axis=-2, keepdims=True)
                x = solution(xp.where(finite, rhs, xp.zeros_like(rhs)), None)
                return xp.astype(xp.where(finite, x, xp.full_like(x, math.nan)), rhs.dtype, copy=False)
            _require_finite(context, rhs, "b holds NaN or infinity. Look at how it was computed.")
            if x0 is not None:
                _require_finite(context, x0, "x0 holds NaN or infinity. Look at how it was computed.")
            x = solution(rhs, x0)
            if x.dtype != rhs.dtype and not request.is_derivative:
                require_in_range(context, largest(context, x), 1, rhs.dtype, rhs)
            return xp.astype(x, rhs.dtype, copy=False)

    def _inverses(self, a: Pattern, values: Array) -> list[Inverse]:
        xp, batch = a.context.xp, tuple(values.shape[:-1])
        values = xp.reshape(values, (math.prod(batch), a.nnz))
        work = self._work_by_dtype.get(values.dtype)
        if work is not None and work.values.shape == values.shape and xp.all(work.values == values):
            return work.inverses
        # Freed before the next are made.
        del work
        self._work_by_dtype.pop(values.dtype, None)
        _require_finite(a.context, values, "A holds NaN or infinity. Look at how its values were computed.")
        values, inverses = a.context.copy(values), []
        for at in range(values.shape[0]):
            with _locating_failures(at, batch):
                inverses.append(self._inverse(a, values[at, ...]))
        self._work_by_dtype[values.dtype] = _Work(values, inverses)
        return inverses

    def _inverse(self, a: Pattern, values: Array) -> Inverse:
        parts = coalesce(a, values)
        found = self.solver.factorize(assemble(parts))
        return found if isinstance(found, Inverse) else judged(self.solver, found, Operator(*parts))


def _over_batch(
    context: Context, inverses: list[Inverse], batch: tuple[int, ...], request: Request, *stacks: Array
) -> Array:
    """Solve once for each matrix of the batch, with all the right-hand sides that it meets side by side.

    `stacks` are the right-hand sides, and then any guesses.
    """
    xp, (*leading, rows, width) = context.xp, stacks[0].shape
    if not leading:
        with _locating_failures(0, batch, width):
            return inverses[0].solve(stacks[0], request, *stacks[1:])
    padded = (1,) * (len(leading) - len(batch)) + batch
    # First the axes along which the matrix changes.
    order = sorted(range(len(leading)), key=lambda axis: padded[axis] == 1)
    moved = [xp.permute_dims(stack, (*order, len(order), len(order) + 1)) for stack in stacks]
    groups = [xp.reshape(stack, (len(inverses), -1, rows, width)) for stack in moved]
    solutions = []
    for at, inverse in enumerate(inverses):
        b, *x0 = (side_by_side(xp, group[at, ...]) for group in groups)
        with _locating_failures(at, batch, width):
            wide = inverse.solve(b, request, *x0)
        solutions.append(xp.permute_dims(xp.reshape(wide, (rows, -1, width)), (1, 0, 2)))
    back = [order.index(axis) for axis in range(len(order))]
    return xp.permute_dims(xp.reshape(xp.stack(solutions), moved[0].shape), (*back, len(order), len(order) + 1))
