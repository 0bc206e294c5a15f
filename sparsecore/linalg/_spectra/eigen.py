"""The kernel of `eigsh`: which operator Lanczos runs on, and whether to believe its result."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..._contract.aliases import Array
from ..._contract.errors import SolveError
from ..._csr.reordering import coalesce
from ..._csr.tensor import assemble
from ..._dispatch.imports import imported
from .._definite import Definite
from .._direct import INDEFINITE, on_host, require_full_structural_rank
from .._host_factors import HostFactors, stable_factors
from .._operator import Operator, norms
from .._superlu import ZeroPivotError
from .._symmetry import require_finite, require_hermitian, row_sizes
from .lanczos import Problem, Wanted, extreme_pairs
from .precision import DOUBLE, InaccurateError
from .space import Map, Small, Space, times

_OP = "eigsh"
# A sigma that is an eigenvalue moves by these shares of the matrix in turn, which reorder nothing but ties.
_NUDGES = 1e-12, 1e-9
_USE_SIGMA = "Pass a sigma near the eigenvalues that you want, such as sigma=0 for the lowest modes."


def _wanted(which: str, k: int, centre: float = 0.0) -> list[Wanted]:
    if which == "BE":
        return [*_wanted("LA", k - k // 2), *_wanted("SA", k // 2)]
    return [Wanted({"LM": np.abs, "LA": np.positive, "SA": np.negative}[which], k, centre)]


def _solver(space: Space, factors: HostFactors, before: Map) -> Map:
    """Return the solve for `before(block)`, which is checked only through the eigenpairs that it leads to."""
    operator, substitute = factors.equations.operator, factors.substitute
    needs_refining = factors.condition.backward_error > 1000 * space.precision

    def solve(block: Array) -> Array:
        b = np.asfortranarray(space.to_host(before(block)))
        x = substitute(b, False)
        return space.from_host(x + substitute(b - operator(x), False) if needs_refining else x)

    return solve


def _regular_factors(matrix: Any) -> HostFactors | None:
    try:
        require_full_structural_rank(matrix)
        factors = stable_factors(_OP, matrix, INDEFINITE)
    except (SolveError, ZeroPivotError):
        return None
    return factors if factors.condition.radius * DOUBLE < 1 else None


def _typical(sizes: Small) -> float:
    """A median, which neither penalties nor empty rows affect."""
    return float(np.median(sizes[sizes > 0])) if sizes.any() else 0.0


def _shifted(a: Operator, m: Operator | None, sigma: float, may_move: bool) -> Iterator[tuple[HostFactors, float]]:
    """Yield the factors of `A - sigma * M` in double precision, with their sigma; and then those of others nearby."""
    stiffness = on_host(f"{_OP} with sigma", assemble(a))
    stiffness = stiffness.astype(np.promote_types(stiffness.dtype, np.float64), copy=False)
    mass = imported("scipy.sparse").eye_array(a.pattern.shape[0]) if m is None else on_host(_OP, assemble(m))
    mass = mass.tocsr().astype(stiffness.dtype, copy=False)
    scale = max(abs(sigma), _typical(abs(stiffness).sum(axis=1)) / (_typical(abs(mass).sum(axis=1)) or 1.0)) or 1.0
    for moved in (sigma, *(sigma - nudge * scale for nudge in _NUDGES if may_move)):
        if (factors := _regular_factors(stiffness - moved * mass)) is not None:
            yield factors, moved


def _count_masses(space: Space, mass: Operator, k: int) -> int:
    """A lumped mass matrix may give some unknowns no mass. Their eigenvalues are infinite."""
    masses = space.to_host(assemble(mass).diagonal()).real
    if masses[at := masses.argmin()] < 0:
        raise SolveError(f"{_OP}: M is not positive definite, as M[{at}, {at}] is {masses[at]:.3g}.")
    if k > (count := int(np.count_nonzero(masses))):
        raise SolveError(f"{_OP}: M gives a mass to {count} unknowns, so only as many eigenvalues are finite. Lower k.")
    return count


def _by_inversion(space: Space, a: Operator, k: int, sigma: float, which: str) -> Array:
    shift, common = "I", ""
    if space.mass is not None:
        space.dimension = _count_masses(space, space.mass, k)
        shift, common = "M", " If that does not help, A and M have a null vector in common."
    failure: Exception = SolveError(
        f"{_OP}: A - sigma * {shift} is singular, as sigma is an eigenvalue. Move sigma a little.{common}"
    )
    for factors, moved in _shifted(a, space.mass, sigma, may_move=which == "LM"):
        advice = "Move sigma nearer to the eigenvalues that you want, but not onto one."
        problem = Problem(space, _solver(space, factors, space.weighted), 4 * factors.superlu.nnz, advice, True)
        inverses, vectors = extreme_pairs(problem, *_wanted(which, k))
        try:
            return _judged(problem, a, moved + 1 / inverses, vectors, moved)
        except InaccurateError as error:
            failure = error
    raise failure


def _by_products(space: Space, a: Operator, wanted: list[Wanted]) -> Array:
    if space.mass is None:
        problem = Problem(space, lambda block: times(a, block), a.pattern.nnz, _USE_SIGMA)
    else:
        factors = Definite(_OP, "M", space.mass).factors
        solve = _solver(space, factors, lambda block: times(a, block))
        problem = Problem(space, solve, a.pattern.nnz + factors.superlu.nnz, _USE_SIGMA)
    return _judged(problem, a, *extreme_pairs(problem, *wanted))


def _judged(problem: Problem, a: Operator, values: Small, vectors: Array, sigma: float = 0.0) -> Array:
    """Return the pairs as `eigenpairs` does, if their true residuals are small."""
    space = problem.space
    weighted, precision, sizes = space.weighted(vectors), space.precision, space.to_host(row_sizes(a))
    blocks = times(a, vectors) - weighted * space.from_host(values), weighted, vectors
    residuals, weights, lengths = (space.to_host(norms(space.context, block)) for block in blocks)
    del blocks, weighted
    rounding = 1000 * precision * sizes.max() * lengths + 10 * precision**0.75 * abs(sigma) * weights
    # That follows the largest row. But if that is a penalty, its rounding may exceed the other rows altogether.
    rounding = np.minimum(rounding, precision**0.25 * (_typical(sizes) or np.inf) * lengths)
    if not (residuals <= precision**0.5 * abs(values) * weights + rounding).all():
        raise InaccurateError(f"{_OP}: rounding has left the eigenpairs inaccurate. {problem.advice}")
    order = np.argsort(values, kind="stable")
    vectors = space.combine(vectors, np.diag(space.turned_upright(vectors))[:, order])
    return space.xp.concat([space.from_host(values[None, order]), vectors])


def eigenpairs(a: Operator, m: Operator | None, k: int, sigma: float | None, which: str) -> Array:
    """Return the rising eigenvalues as a row, above their vectors."""
    a, m = Operator(*coalesce(*a)), None if m is None else Operator(*coalesce(*m))
    for name, matrix in (("A", a), ("M", m)):
        if matrix is not None:
            require_finite(_OP, name, matrix)
            require_hermitian(_OP, name, matrix)
    space = Space(_OP, a, a.pattern.shape[0], m)
    # The smallest of an operator are the largest of its inverse.
    if sigma is None:
        return _by_inversion(space, a, k, 0.0, "LM") if which == "SM" else _by_products(space, a, _wanted(which, k))
    return (
        _by_products(space, a, _wanted("LM", k, sigma)) if which == "SM" else _by_inversion(space, a, k, sigma, which)
    )
