"""`solve`, `factorize` and `logdet`: validation, promotion, and one primitive each."""

from __future__ import annotations

from typing import Any, Generic, NoReturn, TypeVar

from .._contract.aliases import Array
from .._contract.errors import DTypeError, OptionError, ShapeError
from .._contract.protocol import SparseOps
from .._contract.shapes import broadcast, dims
from .._csr.tensor import CsrTensor, assemble, parts_of
from .._pattern.pattern import Pattern
from .._pattern.plans import is_canonical
from .._primitives import determinants, solves
from .._primitives.casts import real_part
from .._primitives.traceable import without_shadowed
from .._validate.arrays import type_name
from .._validate.options import check_choice
from ._direct import LU
from ._factors import Factors
from ._solver import Solver

T = TypeVar("T")

# Where the keywords of SciPy's solvers go, and our own solvers' too.
_HOMES = {
    **{name: f"solve(A, b, CG({name}=...))" for name in ("atol", "maxiter", "preconditioner")},
    **{name: f"solve(A, b, LU({name}=...))" for name in ("symmetric", "check")},
    **dict.fromkeys(("rtol", "tol"), "solve(A, b, CG(rtol=...)), or give rtol to another solver, such as LU(rtol=...)"),
    "M": "solve(A, b, CG(preconditioner=lambda r: M @ r))",
    "lower": "solve(A, b, Triangular(lower=...))",
    "transpose": "factorize(A).solve(b, transpose=True), or solve(A.T, b)",
}


def _new_system(a: Pattern, solver: Solver | None) -> solves.System:
    return solves.System(a, Factors(LU() if solver is None else solver))


def _refuse_keywords(op: str, keywords: dict[str, Any]) -> None:
    for name in keywords:
        if (home := _HOMES.get(name)) is None:
            raise TypeError(f"{op}() got an unexpected keyword argument {name!r}")
        raise OptionError(f"{op}: {name} is not one of its arguments. Write {home}.")


def _system(op: str, A: object, solver: Any) -> tuple[solves.System, Array]:
    a, values = parts_of(op, "A", A)
    if a.shape[0] != a.shape[1]:
        hint = "" if op == "logdet" else " For least squares, see scipy.sparse.linalg.lsqr."
        raise ShapeError(f"{op}: A must be square; got {dims(a.shape)}.{hint}")
    if solver is not None and (isinstance(solver, type) or not hasattr(solver, "factorize")):
        given = f"the class {solver.__name__}, not called" if isinstance(solver, type) else type_name(solver)
        raise OptionError(
            f"{op}: solver must be LU(), Triangular(), CG() or BiCGStab() from sparsecore.linalg, "
            f"or have their method factorize; got {given}."
        )
    return a.context.eagerly(_new_system, a, solver), values


def _operand(system: solves.System, values: Array, b: Any) -> Array:
    b = system.context.operand("solve", "b", b, system.device)
    size = system.shape[0]
    if b.ndim == 0 or b.shape[-2 if b.ndim > 1 else 0] != size:
        hint = " For a stack of vectors, pass b[..., None]." if b.ndim > 1 and b.shape[-1] == size else ""
        raise ShapeError(f"solve: A is {dims(system.shape)}, so b needs {size} rows; got shape {tuple(b.shape)}.{hint}")
    broadcast("solve", values.shape[:-1], b.shape[:-2])
    return b


def _guess(system: solves.System, values: Array, b: Array, x0: Any) -> Array:
    """Return `x0` in the dtype of `b`, which it does not widen, and cut off from any gradient."""
    context = system.context
    x0 = context.operand("solve", "x0", x0, system.device)
    core = tuple(b.shape[-2:])
    shape = (*broadcast("solve", values.shape[:-1], b.shape[:-2]), *core)
    if tuple(x0.shape) not in (shape, tuple(b.shape), core):
        raise ShapeError(f"solve: x0 must have the shape of the solution, {shape}; got {tuple(x0.shape)}.")
    if context.is_complex(x0) and not context.is_complex(b):
        raise DTypeError(f"solve: the system is real, but x0 is {x0.dtype}. Pass its real part.")
    return context.constant(context.xp.astype(x0, b.dtype, copy=False))


def _solution(system: solves.System, values: Array, b: Array, x0: Any = None, transpose: bool = False) -> Any:
    values, b = system.context.promote("solve", values, b)
    is_vector = b.ndim == 1
    dense = [b] if x0 is None else [b, _guess(system, values, b, x0)]
    columns = [array[..., None] for array in dense] if is_vector else dense
    primitive = solves.solve if x0 is None else solves.solve_from
    x = system.context.call(primitive, values, *columns, system, transpose, is_vector, False)
    return x[..., 0] if is_vector else x


def solve(
    A: CsrTensor[SparseOps[T, Any]], b: T, solver: Solver | None = None, x0: T | None = None, **misplaced: NoReturn
) -> T:
    """Return the `x` for which `A @ x == b`. Its gradients reach `b` and the values of `A`.

    Parameters
    ----------
    A
        A square matrix, or a batch of them. Duplicates add up.
    b
        A vector, or a matrix whose columns are solved for. Leading axes broadcast as in `A @ b`.
    solver
        By default, `LU()`. Tolerances and other options are arguments of the solver.
    x0
        Where an iteration starts, with the shape of `x`. It has no gradient. A direct solver has no use for it.

    Raises
    ------
    SolveError
        If some column cannot be solved accurately, or an operand is not finite.

    Examples
    --------
    >>> A = sc.CsrTensor.from_dense([[2.0, 1.0], [0.0, 4.0]])
    >>> sc.linalg.solve(A, np.array([4.0, 8.0]))
    array([1., 2.])
    """
    _refuse_keywords("solve", misplaced)
    system, values = _system("solve", A, solver)
    x: T = _solution(system, values, _operand(system, values, b), x0)
    return x


def _logdet(system: solves.System, values: Array) -> Any:
    context = system.context
    return context.xp.sum(real_part(context, context.call(determinants.logdet, values, system)), axis=-1)


def logdet(A: CsrTensor[SparseOps[T, Any]]) -> T:
    """Return the logarithm of the determinant of a symmetric or Hermitian positive definite matrix, or of a batch.

    Its gradient is exact, and costs less than the factorisation.

    Raises
    ------
    SolveError
        If `A` is not finite, not symmetric, not positive definite, or singular to the precision of its dtype.

    Examples
    --------
    >>> float(sc.linalg.logdet(sc.diag([np.e, np.e**2])).round(12))
    3.0
    """
    result: T = _logdet(*_system("logdet", A, None))
    return result


class Factorization(Generic[T]):
    """What `factorize` returns: a matrix as it was then, and a solver's work on it."""

    def __init__(self, system: solves.System, values: Array) -> None:
        self._system, self._values = system, values

    def solve(self, b: T, x0: T | None = None, transpose: bool = False) -> T:
        """Return `linalg.solve(A, b, solver, x0)`, without factorising again.

        With `transpose`, solve `A.mT @ x == b`. Nothing is conjugated.

        Examples
        --------
        >>> sc.linalg.factorize(sc.diag([2.0, 4.0])).solve(np.eye(2))
        array([[0.5 , 0.  ],
               [0.  , 0.25]])
        """
        check_choice("solve", "transpose", transpose, (False, True))
        x: T = _solution(self._system, self._values, _operand(self._system, self._values, b), x0, bool(transpose))
        return x

    def logdet(self) -> T:
        """Return `linalg.logdet(A)`. It uses the factors of `LU(symmetric=True)`, which it makes once if need be.

        Examples
        --------
        >>> float(sc.linalg.factorize(sc.eye(3), sc.linalg.LU(symmetric=True)).logdet())
        0.0
        """
        result: T = _logdet(self._system, self._values)
        return result

    def selected_inverse(self) -> CsrTensor[SparseOps[T, Any]]:
        """Return the inverse of a positive definite matrix at the cells that the matrix stores, on its pattern.

        For a precision matrix, its diagonal holds the marginal variances. It uses the factors that `logdet` does, and
        has no derivative.

        Examples
        --------
        >>> sc.linalg.factorize(sc.CsrTensor.from_dense([[2.0, 1.0], [1.0, 1.0]])).selected_inverse().toarray()
        array([[ 1., -1.],
               [-1.,  2.]])
        """
        a, context = self._system.pattern, self._system.context
        inverse = context.call(determinants.selected_inverse, self._values, self._system)
        # Duplicates add up, so only one of them may hold a cell's element.
        return assemble((a, inverse if a.cached(is_canonical) else without_shadowed(context, inverse, a)))

    def __repr__(self) -> str:
        return f"<Factorization of {dims((*self._values.shape[:-1], *self._system.shape))}, {self._values.dtype}>"


def factorize(A: CsrTensor[SparseOps[T, Any]], solver: Solver | None = None, **misplaced: NoReturn) -> Factorization[T]:
    """Do the part of `solve` that needs no right-hand side, for the values that `A` has now.

    Gradients still reach those values. A right-hand side of a wider dtype has the matrix factorised again, in that.

    Examples
    --------
    >>> factors = sc.linalg.factorize(sc.diag([2.0, 4.0]))
    >>> factors.solve(np.array([2.0, 2.0]))
    array([1. , 0.5])
    """
    _refuse_keywords("factorize", misplaced)
    system, values = _system("factorize", A, solver)
    context = system.context
    values = context.copy(values)
    _solution(system, values, context.xp.zeros((system.shape[0], 0), dtype=values.dtype, device=system.device))
    return Factorization(system, values)
