"""The kernel of `truncated_svd`: Lanczos on the Gram matrix of the shorter side, which is never formed."""

from __future__ import annotations

import math

import numpy as np

from ..._contract.aliases import Array
from ..._csr.reordering import transpose, without_duplicates
from ..._pattern.plans import column_counts
from ..._primitives.casts import conjugate
from ..._primitives.lines import spread
from .._operator import Operator, norms
from .._symmetry import require_finite
from .lanczos import Problem, Wanted, extreme_pairs
from .precision import DOUBLE, InaccurateError
from .space import Map, Space, times

_OP = "truncated_svd"


def _shares(matrix: Operator) -> Array:
    """Return the column whose dot product with another is that one's mean."""
    rows = matrix.pattern.shape[0]
    return matrix.xp.full((rows, 1), 1 / rows, dtype=matrix.values.dtype, device=matrix.pattern.device)


def _column_means(matrix: Operator) -> Array:
    return times(matrix, _shares(matrix), transpose=True)[:, 0]


def _without_offsets(matrix: Operator) -> Operator:
    """Subtract the mean from each column that it dominates and that has no absent cell.

    Centring gives the same then, without the cancellation. One absent cell keeps a mean within `sqrt(rows)`
    standard deviations.
    """
    xp, means = matrix.xp, _column_means(matrix)
    unit = float(xp.max(xp.abs(means))) or 1.0
    squares = xp.abs(matrix.values)
    squares /= unit
    squares *= squares
    dominates = xp.abs(means / unit) ** 2 > 0.9 * _column_means(Operator(matrix.pattern, squares))
    del squares
    if not xp.any(dominates):
        return matrix
    pattern, values = without_duplicates(*matrix)
    is_full = column_counts(pattern) == pattern.shape[0]
    shifted = spread.run(matrix.context, xp.where(dominates & is_full, -means, xp.zeros_like(means)), pattern, 1)
    shifted += values
    return Operator(pattern, shifted)


def _products(matrix: Operator, centrings: int, scale: float, k: int) -> tuple[Map, Map]:
    """Return the products with `scale * A`, less its column means, and with the adjoint of that.

    The means are subtracted `centrings` times. A second time removes what rounding has left of a large one.
    """
    context, shares = matrix.context, _shares(matrix).T
    # With short columns, each product would gather all the values. Their copy is then smaller than the vectors are.
    flipped = Operator(*transpose(*matrix)) if matrix.pattern.nnz < 2 * k * matrix.pattern.shape[1] else None

    def centred(block: Array) -> Array:
        for _ in range(centrings):
            block = block - shares @ block
        return block

    def scaled(block: Array) -> Array:
        return block if scale == 1 else block * scale

    def adjoint(block: Array) -> Array:
        block = conjugate(context, scaled(centred(block)))
        return conjugate(context, times(matrix, block, transpose=True) if flipped is None else times(flipped, block))

    return lambda block: centred(times(matrix, scaled(block))), adjoint


def singular_triplets(matrix: Operator, k: int, center: bool) -> Array:
    """Return the singular values as a row, above `U`, above `V`."""
    context, xp, a = matrix.context, matrix.xp, matrix.pattern
    require_finite(_OP, "A", matrix)
    given, matrix = matrix, _without_offsets(matrix) if center else matrix
    left, right = (Space(_OP, matrix, length) for length in a.shape)
    scale = left.scale_for(times(matrix, right.random(1)))
    forward, adjoint = _products(matrix, int(center) if matrix is given else 2, scale, k)
    is_tall = a.shape[0] >= a.shape[1]
    long, short, lengthen, shorten = (left, right, forward, adjoint) if is_tall else (right, left, adjoint, forward)

    advice = "The singular values lie very close together. A larger k may take in the whole cluster."
    problem = Problem(short, lambda block: shorten(lengthen(block)), 2 * a.nnz + 4 * long.length, advice)
    shorts = extreme_pairs(problem, Wanted(np.positive, k))[1]
    # The values come from the matrix itself, as their squares have lost the small ones' digits.
    longs, _, triangle = long.orthonormal(long.empty(0), long.mapped(lengthen, shorts))
    to_longs, sizes, from_shorts = np.linalg.svd(triangle)
    longs, shorts = long.combine(longs, to_longs), short.combine(shorts, from_shorts.conj().T)

    allowed = matrix.precision**0.6 * sizes
    if matrix.precision == DOUBLE:
        # Nothing would do better. Rounding is in proportion to the matrix as it is stored, means and all.
        means = right.to_host(_column_means(matrix) * scale) if center else 0
        allowed = DOUBLE**0.5 * sizes + 100 * DOUBLE * (sizes[0] + math.sqrt(a.shape[0]) * np.linalg.norm(means))
    residuals = short.mapped(shorten, longs) - shorts * short.from_host(sizes)
    if not (short.to_host(norms(context, residuals)) <= allowed).all():
        raise InaccurateError(f"{_OP}: rounding has left the vectors inaccurate. Scale the columns more alike.")
    del residuals
    u, v = (longs, shorts) if is_tall else (shorts, longs)
    signs = right.from_host(right.turned_upright(v))
    u *= signs
    v *= signs
    return xp.concat([right.from_host(sizes[None] / scale), u, v])
