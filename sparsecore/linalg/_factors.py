"""`Factors`: the kernel of a solve and of `logdet`. It runs over a batch, and keeps its work for the derivatives."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from .._contract.aliases import Array
from .._contract.errors import SolveError
from .._contract.shapes import broadcast
from .._csr.reordering import coalesce
from .._csr.tensor import assemble
from .._dispatch.batching import side_by_side
from .._dispatch.context import Context
from .._pattern.pattern import Pattern
from .._pattern.plans import coordinates
from .._primitives.casts import widened
from .._primitives.solves import Request
from ._attempt import require_in_range
from ._definite import Definite
from ._foreign import judged
from ._operator import Operator, largest
from ._solver import Inverse, Solver
from ._symmetry import require_finite

T = TypeVar("T")


@dataclass
class _Work:
    values: Array
    """A copy, with one row for each matrix."""
    inverses: list[Inverse] | None = None
    definite: list[Definite] | None = None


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

    def logdet(self, a: Pattern, values: Array, /) -> Array:
        found = [one.logdet() for one in self._definite("logdet", a, values)] if a.shape[0] else 0.0
        return _shaped_like(a, found, values, 1)

    def selected_inverse(self, a: Pattern, values: Array, /) -> Array:
        definite = self._definite("selected_inverse", a, values) if a.shape[0] else []
        cells = [np.asarray(a.context.backend.to_host(array)) for array in coordinates(a)]
        return _shaped_like(a, [one.inverse_at(*cells) for one in definite], values, a.nnz)

    def _work(self, op: str, a: Pattern, values: Array) -> _Work:
        xp = a.context.xp
        values = xp.reshape(values, (math.prod(values.shape[:-1]), a.nnz))
        work = self._work_by_dtype.get(values.dtype)
        if work is not None and work.values.shape == values.shape and xp.all(work.values == values):
            return work
        # Freed before the next are made.
        del work
        self._work_by_dtype.pop(values.dtype, None)
        require_finite(op, "A", Operator(a, values))
        work = self._work_by_dtype[values.dtype] = _Work(a.context.copy(values))
        return work

    def _inverses(self, a: Pattern, values: Array) -> list[Inverse]:
        def inverse(at: int, matrix: Operator) -> Inverse:
            found = self.solver.factorize(assemble(matrix))
            return found if isinstance(found, Inverse) else judged(self.solver, found, matrix)

        work = self._work("solve", a, values)
        work.inverses = work.inverses or _for_each_matrix(inverse, a, work, tuple(values.shape[:-1]))
        return work.inverses

    @np.errstate(all="ignore")
    def _definite(self, op: str, a: Pattern, values: Array) -> list[Definite]:
        def definite(at: int, matrix: Operator) -> Definite:
            return Definite(op, "A", matrix, work.inverses[at].symmetric_factors if work.inverses else None)

        work = self._work(op, a, widened(a.context, values))
        work.definite = work.definite or _for_each_matrix(definite, a, work, tuple(values.shape[:-1]))
        return work.definite


def _for_each_matrix(make: Callable[[int, Operator], T], a: Pattern, work: _Work, batch: tuple[int, ...]) -> list[T]:
    made = []
    for at in range(work.values.shape[0]):
        with _locating_failures(at, batch):
            made.append(make(at, Operator(*coalesce(a, work.values[at, ...]))))
    return made


@np.errstate(over="ignore")
def _shaped_like(a: Pattern, found: Any, values: Array, size: int) -> Array:
    """Return `size` numbers for each matrix, from the host, with the leading axes and the dtype of the values."""
    context, batch = a.context, tuple(values.shape[:-1])
    host = np.empty((math.prod(batch), size), context.names[widened(context, values[..., :0]).dtype])
    host[...] = np.reshape(found, (-1, size)) if host.size else 0
    return context.xp.astype(context.backend.from_host(host.reshape(*batch, size), a.device), values.dtype, copy=False)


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
