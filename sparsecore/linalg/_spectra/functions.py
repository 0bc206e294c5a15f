"""`eigsh` and `truncated_svd`: validation, promotion, and one primitive each."""

from __future__ import annotations

import math
import numbers
from typing import Any, Literal, TypeVar

from ..._contract.aliases import Array
from ..._contract.errors import OptionError, ShapeError, UnsupportedError
from ..._contract.protocol import SparseOps
from ..._contract.shapes import broadcast, dims
from ..._csr.constants import constant, constant_integer
from ..._csr.tensor import CsrTensor, parts_of
from ..._dispatch.context import Context
from ..._primitives.casts import conjugate, real_part, widened
from ..._validate.arrays import is_array
from ..._validate.options import check_choice
from . import records

T = TypeVar("T")


def _count(op: str, k: Any, shape: tuple[int, int]) -> int:
    count = constant_integer(op, "k", k)
    if not 1 <= count <= min(shape):
        raise OptionError(f"{op}: A is {dims(shape)}, so k must be from 1 to {min(shape)}; got {count}.")
    return count


def _shift(sigma: Any) -> tuple[bool, float]:
    if sigma is None:
        return False, 0.0
    try:
        # An earlier eigenvalue makes a natural shift.
        sigma = constant("eigsh", sigma).item() if is_array(sigma) and sigma.ndim == 0 else sigma
    except UnsupportedError:
        raise UnsupportedError("eigsh: sigma cannot be traced. Pass a Python number.") from None
    if not isinstance(sigma, numbers.Real) or not math.isfinite(sigma):
        raise OptionError(f"eigsh: sigma must be a finite real number, or None; got {sigma!r}.")
    return True, float(sigma)


def _split(context: Context, result: Array, like: Array) -> tuple[Array, Array]:
    """Return the values and the vectors, in the precision of the matrix."""
    result = context.xp.astype(result, like.dtype, copy=False)
    return real_part(context, result[..., 0, :]), result[..., 1:, :]


def eigsh(
    A: CsrTensor[SparseOps[T, Any]],
    k: int = 6,
    M: CsrTensor[SparseOps[T, Any]] | None = None,
    sigma: float | None = None,
    which: Literal["LM", "SM", "LA", "SA", "BE"] = "LM",
) -> tuple[T, T]:
    """Return `k` rising eigenvalues `w` of a symmetric or Hermitian matrix, and `V` with `A @ V == M @ V * w`.

    Every copy of a repeated eigenvalue is found. The columns of `V` are orthonormal, in the inner product of `M` if
    there is one. The gradients of `w` reach the values of `A` and `M`. `V` has no derivative.

    Parameters
    ----------
    A
        A matrix, or a batch of them. Both triangles must be stored.
    k
        From 1 to the number of rows.
    M
        A positive definite mass matrix. With `sigma`, its diagonal may hold zeros.
    sigma
        Find the eigenvalues nearest to this, by factorising `A - sigma * M`. That is the quick way to the lowest modes.
    which
        The largest or smallest in magnitude ("LM", "SM") or in value ("LA", "SA"), or half from each end ("BE"). With
        `sigma`, it refers to `1 / (w - sigma)`, as in SciPy.

    Raises
    ------
    SolveError
        If a matrix is not symmetric or not finite, `M` is not positive definite, or there is no convergence.

    Examples
    --------
    >>> w, V = sc.linalg.eigsh(sc.diag([1.0, 5.0, 5.0, 2.0]), k=2)
    >>> w.round(12), V.shape
    (array([5., 5.]), (4, 2))
    """
    op = "eigsh"
    a, values = parts_of(op, "A", A)
    context = a.context
    if a.shape[0] != a.shape[1]:
        raise ShapeError(f"{op}: A must be square; got {dims(a.shape)}. For its singular values, use truncated_svd.")
    check_choice(op, "which", which, records.WHICH)
    options = _count(op, k, a.shape), records.WHICH.index(which), *_shift(sigma)
    if M is None:
        result = context.call(records.eigsh, widened(context, values), a, *options)
    else:
        m, masses = parts_of(op, "M", M)
        a.check_compatible(op, m)
        if m.shape != a.shape:
            raise ShapeError(f"{op}: A is {dims(a.shape)}, so M must be too; got {dims(m.shape)}.")
        broadcast(op, values.shape[:-1], masses.shape[:-1])
        values, masses = context.promote(op, values, masses)
        operands = widened(context, values), widened(context, masses)
        result = context.call(records.eigsh_with_mass, *operands, a, m, *options)
    return _split(context, result, values)


def truncated_svd(A: CsrTensor[SparseOps[T, Any]], k: int, center: bool = False) -> tuple[T, T, T]:
    """Return `U`, `s` and `Vh` for the `k` largest singular values, largest first: `(U * s) @ Vh` approximates `A`.

    The gradient of `s` reaches the values of `A`. `U` and `Vh` have no derivative.

    Parameters
    ----------
    A
        A matrix, or a batch of them.
    k
        From 1 to the shorter side. Past the rank, the values are zero to within rounding.
    center
        Subtract each column's mean, without making `A` dense. That is PCA: `U * s` holds the scores, the rows of `Vh`
        are the components, and `s**2 / (rows - 1)` their variances.

    Raises
    ------
    SolveError
        If `A` is not finite, or the vectors cannot be found accurately.

    Examples
    --------
    >>> U, s, Vh = sc.linalg.truncated_svd(sc.CsrTensor.from_dense([[3.0, 0.0], [0.0, 1.0], [4.0, 0.0]]), 1)
    >>> s.round(12), abs(Vh).round(12)
    (array([5.]), array([[1., 0.]]))
    """
    op = "truncated_svd"
    a, values = parts_of(op, "A", A)
    context = a.context
    check_choice(op, "center", center, (False, True))
    result = context.call(records.truncated_svd, widened(context, values), a, _count(op, k, a.shape), bool(center))
    s, vectors = _split(context, result, values)
    return vectors[..., : a.shape[0], :], s, conjugate(context, vectors[..., a.shape[0] :, :]).mT
