"""The direct solvers, on SciPy's SuperLU. SciPy is imported only when one is used."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from .._contract.aliases import Array
from .._contract.errors import DeviceError, OptionError, SolveError
from .._csr.tensor import CsrTensor
from .._dispatch.context import Context
from .._dispatch.imports import imported
from .._primitives.solves import Request
from .._validate.options import check_choice
from ._acceptance import DOUBLE_WOULD_NOT, IF_SINGULAR
from ._host_factors import HostFactors, Pivoting, stable_factors
from ._refinement import Refined, require_regular
from ._solver import Inverse, check_tolerance
from ._superlu import ZeroPivotError, require_size

# Narrow panels factor a plane mesh a quarter faster than SuperLU's default, and other matrices as fast. Without
# relaxed supernodes, the factors store no zeros for each solve to read.
_TUNED = {"panel_size": 4, "relax": 1}
# Pivots are chosen by size, and so depend on units that scaling cannot always make out. If the first choice proves
# unstable, there are the diagonal, which no units affect, and the rows as the user scaled them.
_GENERAL = (
    Pivoting({**_TUNED, "diag_pivot_thresh": 0.1}),
    Pivoting({**_TUNED, "diag_pivot_thresh": 0}),
    Pivoting(_TUNED, is_scaled=False),
)
SYMMETRIC = Pivoting(
    {**_TUNED, "permc_spec": "MMD_AT_PLUS_A", "diag_pivot_thresh": 0, "options": {"SymmetricMode": True}}
)
# For a symmetric matrix that may not be definite: the diagonal, except where that is tiny.
INDEFINITE = (Pivoting({**SYMMETRIC.options, "diag_pivot_thresh": 1e-3}), *_GENERAL)
# In its own order and without pivoting, a triangular matrix is its own factor.
_IN_ORDER = Pivoting({"permc_spec": "NATURAL", "diag_pivot_thresh": 0, "panel_size": 1, "relax": 1})


@dataclass(frozen=True)
class LU:
    """Sparse LU factorisation by SuperLU, for any regular matrix in host memory. The default solver.

    Parameters
    ----------
    symmetric
        Order for a symmetric pattern, and pivot on the diagonal. That is much faster for a matrix that is
        positive definite or diagonally dominant.
    rtol
        The largest residual that is accepted, as a share of `norm(b)`. By default, whatever rounding leaves.
    check
        With False, return whatever the factors give, as inverse iteration needs. Only a matrix that has no factors,
        being exactly singular, is refused.

    Examples
    --------
    >>> A = sc.CsrTensor.from_dense([[2.0, 1.0], [1.0, 3.0]])
    >>> sc.linalg.solve(A, np.array([3.0, 4.0]), sc.linalg.LU(symmetric=True))
    array([1., 1.])
    """

    symmetric: bool = False
    _: KW_ONLY
    rtol: float | None = None
    check: bool = True

    def __post_init__(self) -> None:
        check_choice("LU", "symmetric", self.symmetric, (False, True))
        check_choice("LU", "check", self.check, (False, True))
        if self.rtol is not None:
            check_tolerance("LU", "rtol", self.rtol)
            if not self.check:
                raise OptionError("LU: with check=False no residual is looked at, so rtol has no meaning. Drop it.")

    def factorize(self, A: CsrTensor[Any], /) -> Inverse:
        """See `Solver`."""
        matrix = on_host("LU", A)
        require_full_structural_rank(matrix)
        advice = IF_SINGULAR
        if self.symmetric:
            advice = f"Try LU(), which pivots for stability. If that fails too: {advice}"
        try:
            factors = stable_factors("LU", matrix, [SYMMETRIC] if self.symmetric else _GENERAL)
        except ZeroPivotError:
            if self.symmetric:
                raise SolveError(f"LU: a pivot is exactly zero, so the matrix may be singular. {advice}") from None
            raise _singular(matrix, "a pivot is exactly zero") from None
        shared = factors if self.symmetric else None
        if not self.check:
            return _ViaHost(A, _Unchecked(factors), shared)
        require_regular("LU", factors.equations, factors.condition, advice)
        refined = Refined("LU", factors.equations, factors.substitute, factors.condition, self.rtol, advice)
        return _ViaHost(A, refined, shared)


@dataclass(frozen=True)
class Triangular:
    """Substitution, for a triangular matrix in host memory. The other triangle must hold only zeros.

    Parameters
    ----------
    lower
        Whether the matrix is lower triangular, or upper.
    rtol
        As for `LU`.

    Examples
    --------
    >>> A = sc.CsrTensor.from_dense([[2.0, 0.0], [1.0, 1.0]])
    >>> sc.linalg.solve(A, np.array([2.0, 3.0]), sc.linalg.Triangular())
    array([1., 2.])
    """

    lower: bool = True
    _: KW_ONLY
    rtol: float | None = None

    def __post_init__(self) -> None:
        check_choice("Triangular", "lower", self.lower, (False, True))
        if self.rtol is not None:
            check_tolerance("Triangular", "rtol", self.rtol)

    def factorize(self, A: CsrTensor[Any], /) -> Inverse:
        """See `Solver`."""
        matrix = on_host("Triangular", A)
        rows, columns = matrix.nonzero()
        if (outside := rows < columns if self.lower else rows > columns).any():
            at, (kind, part) = outside.argmax(), ("lower", "tril") if self.lower else ("upper", "triu")
            raise SolveError(
                f"Triangular: the matrix is not {kind} triangular, as A[{rows[at]}, {columns[at]}] is not zero. "
                f"Solve with A.{part}(), or try Triangular(lower={not self.lower}) or LU()."
            )
        if not (diagonal := matrix.diagonal()).all():
            at = np.flatnonzero(diagonal == 0)[0]
            raise SolveError(
                f"Triangular: the matrix is singular, as A[{at}, {at}] is zero. "
                "If its diagonal stands for ones, solve with A.with_diagonal(1)."
            )
        advice = "The matrix is nearly singular. Look for tiny numbers on its diagonal."
        try:
            equations, substitute, condition, _ = stable_factors("Triangular", matrix, [_IN_ORDER])
        except ZeroPivotError:
            raise SolveError(f"Triangular: a pivot underflows. {advice}") from None
        return _ViaHost(A, Refined("Triangular", equations, substitute, condition, self.rtol, advice))


def on_host(name: str, A: CsrTensor[Any]) -> Any:
    if not A._pattern.context.is_host(A.device):
        raise DeviceError(
            f"{name} works in host memory, but A is on {A.device}. "
            'Move A, with A.to_backend("numpy") or A.to_device("cpu"). For a solve, CG and BiCGStab work there.'
        )
    require_size(name, A.nnz)
    return A.to_scipy()


def _singular(matrix: Any, reason: str) -> SolveError:
    wider = f" {DOUBLE_WOULD_NOT}" if matrix.dtype in (np.float32, np.complex64) else ""
    return SolveError(f"LU: the matrix is singular, as {reason}. {IF_SINGULAR}{wider}")


def require_full_structural_rank(matrix: Any) -> None:
    """Refuse at once what is singular by its pattern. SuperLU may take minutes over that, or crash."""
    if matrix.diagonal().all():
        return
    pattern = matrix != 0
    matched = imported("scipy.sparse.csgraph").maximum_bipartite_matching(pattern, perm_type="column") >= 0
    if matched.all():
        return
    reason = f"its nonzeros give it a rank of at most {matched.sum()} of {len(matched)}"
    for axis, line in ((0, "column"), (1, "row")):
        if not (counts := pattern.sum(axis=axis)).all():
            reason = f"{line} {counts.argmin()} is all zeros"
    raise _singular(matrix, reason)


class _Unchecked(Inverse):
    def __init__(self, factors: HostFactors) -> None:
        self._factors = factors

    def solve(self, b: Array, request: Request, x0: Array | None = None) -> Array:
        return self._factors.substitute(b, request.transpose).astype(self._factors.equations.dtype, "C")


class _ViaHost(Inverse):
    """Takes a backend's arrays to a solver of NumPy's, and back."""

    def __init__(self, A: CsrTensor[Any], inverse: Inverse, symmetric_factors: HostFactors | None = None) -> None:
        self._context: Context = A._pattern.context
        self._inverse, self.symmetric_factors = inverse, symmetric_factors

    def solve(self, b: Array, request: Request, x0: Array | None = None) -> Array:
        backend = self._context.backend
        # A copy, as a view on the host would keep torch from ever resizing b.
        host = b if type(b) is np.ndarray else backend.to_host(self._context.copy(b))
        return backend.from_host(self._inverse.solve(host, request), b.device)
