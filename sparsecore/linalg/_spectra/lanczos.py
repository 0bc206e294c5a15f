"""The extreme eigenpairs of a self-adjoint operator, by block Lanczos with thick restarts.

One run cannot be trusted with everything. It finds no more copies of an eigenvalue than its block has columns, and
the rounding of a dominant eigenvalue swamps the small ones. On a sign of either, it returns only its leading pairs.
Those are locked, and a new run starts at right angles to them.
"""

from __future__ import annotations

import logging
import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..._contract.aliases import Array
from ..._contract.errors import SolveError
from .blas import one_blas_thread
from .space import WIDEST_BLOCK, Map, Small, Space

_log = logging.getLogger("sparsecore")

# A run gives up if this many steps have not halved a residual.
_PATIENCE = 1500
# Values that lie within this many residuals of each other may be copies of one.
_TIE = 30
# Products that cost less do not use several threads.
_THREADED_COST = 50_000


@dataclass(frozen=True)
class Problem:
    """An operator on a space.

    Attributes
    ----------
    apply
        Maps a few columns.
    cost
        The multiplications that it takes for each.
    advice
        What to try if there is no convergence.
    is_inverse
        Whether the operator inverts a matrix. Its eigenvectors then get one more product, which damps the errors that
        the matrix itself would magnify most.
    """

    space: Space
    apply: Map
    cost: int
    advice: str
    is_inverse: bool = False


@dataclass(frozen=True)
class Wanted:
    """The `count` eigenvalues for which `key(value - centre)` is highest."""

    key: Callable[[Small], Small]
    count: int
    centre: float = 0.0

    def score(self, values: Small) -> Small:
        return self.key(values - self.centre)


class _Found(NamedTuple):
    values: Small
    vectors: Array
    are_dominant: bool


def extreme_pairs(problem: Problem, *groups: Wanted) -> tuple[Small, Array]:
    """Return the eigenvalues that are wanted, in no particular order, and orthonormal eigenvectors."""
    space = problem.space
    scale = space.scale_for(problem.apply(space.random(1)))
    scaled = problem if scale == 1 else replace(problem, apply=lambda block: problem.apply(block) * scale)
    # A wider block makes each product cheaper, but needs more of them, and so more orthogonalisation.
    is_mostly_products = not problem.is_inverse and problem.cost > 4 * groups[0].count * space.length
    pairs = np.zeros(0), space.empty(0)
    with one_blas_thread(is_mostly_products and problem.cost > _THREADED_COST):
        for group in groups:
            wanted = replace(group, centre=group.centre * scale)
            pairs = _with_more(scaled, *pairs, wanted, WIDEST_BLOCK if is_mostly_products else 4)
    return pairs[0] / scale, pairs[1]


def _with_more(problem: Problem, values: Small, locked: Array, wanted: Wanted, width: int) -> tuple[Small, Array]:
    """Add the wanted pairs to those that are locked, in as many runs as it takes."""
    space, total = problem.space, len(values) + wanted.count
    while left := total - len(values):
        found = _Run(problem, locked, replace(wanted, count=left), min(width, left)).leading_pairs()
        # One more product leaves less of a dominant vector's error for the next run to see.
        vectors = (
            space.mapped(problem.apply, found.vectors) if found.are_dominant or problem.is_inverse else found.vectors
        )
        locked = space.xp.concat([locked, space.orthonormal(locked, vectors)[0]], axis=1)
        values = np.append(values, found.values)
        width = width if found.are_dominant else min(2 * width, 4 * WIDEST_BLOCK)
    return values, locked


class _Run:
    """The Krylov space of one random block, at right angles to the locked vectors.

    `_basis` holds those, then `_size` vectors on which the operator is `_projected`, and then the block to come.
    """

    def __init__(self, problem: Problem, locked: Array, wanted: Wanted, width: int) -> None:
        space = self._space = problem.space
        self._problem, self._wanted, self._locked = problem, wanted, locked.shape[1]
        self._room = width * math.ceil(max(3 * wanted.count, wanted.count + 12 * width, 40) / width)
        self._is_whole = self._locked + self._room + 2 * width > space.dimension
        self._width = space.dimension - self._locked if self._is_whole else width
        self._room = self._width if self._is_whole else self._room
        columns = self._locked + self._room + (0 if self._is_whole else width)
        needed = 2 * columns * space.length * space.context.item_size(locked) + 64 * self._room**2
        space.context.require_memory(space.op, f"a basis of {columns} vectors", needed, space.device, "Lower k.")
        start = space.orthonormal(locked, space.random(self._width))[0]
        self._basis = space.put(space.put(space.empty(columns), 0, locked), self._locked, start)
        self._noise = 0.0
        self._projected: Small = np.zeros((self._room, self._room), space.to_host(start[:1, :1]).dtype)
        self._size = self._coupled = self._steps = 0
        self._best, self._step_of_best, self._reported = (0, math.inf), 0, time.monotonic()

    def _vectors(self, start: int, stop: int) -> Array:
        return self._basis[:, self._locked + start : self._locked + stop]

    def leading_pairs(self) -> _Found:
        """Return all the wanted pairs, or those that must be locked before the rest can be found."""
        space, count = self._space, self._wanted.count
        while True:
            coupling = self._whole_space() if self._is_whole else self._grow()
            values, rotation = np.linalg.eigh(self._projected[: self._size, : self._size], UPLO="U")
            order = np.argsort(-self._wanted.score(values), kind="stable")
            values, rotation = values[order], rotation[:, order]
            residuals = np.linalg.norm(coupling @ rotation[-self._width :, :count], axis=0)
            floor = max(self._noise, space.precision * abs(values).max())
            allowed = np.maximum(space.precision**0.75 * abs(values[:count]), floor)
            converged = int(np.cumprod(residuals <= allowed).sum())
            dominant = self._dominant(values, converged)
            if leading := dominant or self._up_to_copies(values, allowed[:converged]):
                vectors = space.combine(self._vectors(0, self._size), rotation[:, :leading])
                return _Found(values[:leading], vectors, bool(dominant))
            if converged < len(residuals):
                self._note_progress(converged, residuals[converged] / allowed[converged])
            if self._size + self._width > self._room:
                self._restart(values, rotation)

    def _whole_space(self) -> Small:
        """A space that is hardly larger than the basis is taken whole, which leaves no residual."""
        self._size, everything = self._room, self._vectors(0, self._room)
        images = self._space.mapped(self._problem.apply, everything)
        self._projected = self._space.inner(everything, self._space.project(self._basis[:, : self._locked], images)[0])
        return np.zeros((1, self._width))

    def _grow(self) -> Small:
        """Take steps until they have cost more than a look at the Ritz values will. Return the last one's triangle."""
        space, width, work = self._space, self._width, 0
        while True:
            start, stop = self._size, self._size + width
            # The three-term recurrence removes the large parts, so that one pass over all the basis removes the rest.
            block = self._problem.apply(self._vectors(start, stop))
            block, recent = space.project(self._vectors(self._coupled, stop), block)
            block, along, triangle = space.orthonormal(self._basis[:, : self._locked + stop], block)
            self._projected[:stop, start:stop] = along[self._locked :]
            # These would be zero but for rounding, which is all that is left of the operator past its rank.
            self._noise = max(self._noise, float(np.linalg.norm(self._projected[: self._coupled, start:stop])))
            self._projected[self._coupled : stop, start:stop] += recent
            self._basis = space.put(self._basis, self._locked + stop, block)
            self._size, self._coupled, self._steps = stop, start, self._steps + 1
            work += width * (self._problem.cost + stop * space.length)
            if stop + width > self._room or work > 20 * stop**3 + 1e6:
                return triangle

    def _restart(self, values: Small, rotation: Small) -> None:
        """Keep the wanted Ritz vectors, and a third of the others."""
        space, width = self._space, self._width
        kept = self._room - width * max(1, 2 * (self._room - self._wanted.count) // (3 * width))
        self._basis = space.put(
            self._basis, self._locked, space.combine(self._vectors(0, self._size), rotation[:, :kept])
        )
        self._basis = space.put(self._basis, self._locked + kept, self._vectors(self._size, self._size + width))
        self._projected[...] = 0
        self._projected[:kept, :kept] = np.diag(values[:kept])
        self._size, self._coupled = kept, 0

    def _dominant(self, values: Small, converged: int) -> int:
        """Return how many converged values dwarf all the others, if some of those are wanted too; else 0."""
        sizes = abs(values)
        largest_after = np.maximum.accumulate(sizes[::-1])[::-1]
        # An operator that is all but singular has far more noise than rounding alone would give it.
        spoilt = min(self._noise / self._space.precision**0.5, sizes[0] / 100)
        bar = max(self._space.precision**0.4 * sizes[0], spoilt)
        are_dwarfed = largest_after[: min(converged + 1, self._wanted.count)] < bar
        return int(are_dwarfed.argmax())

    def _up_to_copies(self, values: Small, allowed: Small) -> int:
        """Return how many values are certainly wanted, if that is all of them or some copies may be missing; else 0."""
        converged, count, width = len(allowed), self._wanted.count, self._width
        scores = self._wanted.score(values[:converged])
        for first in range(0 if self._is_whole else converged - width + 1):
            are_copies = scores[first] - scores[first:] <= _TIE * allowed[first]
            if are_copies[width - 1]:
                return first + int(are_copies.sum())
        return count if converged == count else 0

    def _note_progress(self, converged: int, excess: float) -> None:
        op, count = self._space.op, self._locked + self._wanted.count
        state = f"{self._locked + converged} of {count} pairs after {self._steps * self._width:,} products"
        if converged > self._best[0] or excess < self._best[1] / 2:
            self._best, self._step_of_best = (max(converged, self._best[0]), excess), self._steps
        elif self._steps > self._step_of_best + _PATIENCE:
            raise SolveError(f"{op}: no convergence, with {state}. {self._problem.advice}")
        is_due = time.monotonic() > self._reported + 1
        self._reported = time.monotonic() if is_due else self._reported
        level = logging.INFO if is_due else logging.DEBUG
        _log.log(level, "%s: %s. The next one's residual is %.1e times too large.", op, state, excess)
