"""Subclasses of SciPy's four compressed classes. They override public methods only, and keep no state of their own."""

from __future__ import annotations

import copy
import copyreg
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

from scipy import sparse

from .._contract.errors import DTypeError
from .._validate.arrays import type_name
from ._products import product, require_valid

S = TypeVar("S")
_Mixin: Any = Any if TYPE_CHECKING else object


def _multiplied(matrix: Any, other: Any, by_scipy: Callable[[Any], Any], is_reflected: bool = False) -> Any:
    if (result := product(matrix, other, is_reflected)) is not None:
        return result
    require_valid(matrix)
    if isinstance(other, tuple(_OURS)):
        require_valid(other)
    # Python asks a subclass first. The left operand must decide the result's class, as it would without us.
    return NotImplemented if is_reflected and sparse.issparse(other) else by_scipy(other)


class _Accelerated(_Mixin):  # type: ignore[misc]
    def __matmul__(self, other: Any) -> Any:
        return _multiplied(self, other, super().__matmul__)

    def __rmatmul__(self, other: Any) -> Any:
        return _multiplied(self, other, super().__rmatmul__, is_reflected=True)

    def transpose(self, axes: Any = None, copy: bool = False) -> Any:
        try:
            return accelerate(super().transpose(axes, copy))
        except ValueError:
            require_valid(self)
            raise

    def tocsr(self, copy: bool = False) -> Any:
        if self.format != "csr":
            require_valid(self)
        return accelerate(super().tocsr(copy))

    def tocsc(self, copy: bool = False) -> Any:
        if self.format != "csc":
            require_valid(self)
        return accelerate(super().tocsc(copy))

    def __reduce_ex__(self, protocol: Any) -> Any:
        """A pickle is SciPy's, and loads where sparsecore is not installed. So the copies below cannot use it."""
        return copyreg._reconstructor, (type(plain(self)), object, None), vars(self)  # type: ignore[attr-defined]

    def __copy__(self) -> Any:
        return accelerate(copy.copy(plain(self)))

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        return _with_state(type(self), copy.deepcopy(self.__dict__, memo))


class _AcceleratedMatrix(_Accelerated):
    """For these classes `*` is the product too."""

    def __mul__(self, other: Any) -> Any:
        return _multiplied(self, other, super().__mul__)

    def __rmul__(self, other: Any) -> Any:
        return _multiplied(self, other, super().__rmul__, is_reflected=True)


class csr_array(_Accelerated, sparse.csr_array):
    __doc__ = sparse.csr_array.__doc__


class csc_array(_Accelerated, sparse.csc_array):
    __doc__ = sparse.csc_array.__doc__


class csr_matrix(_AcceleratedMatrix, sparse.csr_matrix):
    __doc__ = sparse.csr_matrix.__doc__


class csc_matrix(_AcceleratedMatrix, sparse.csc_matrix):
    __doc__ = sparse.csc_matrix.__doc__


_OURS: dict[type, type] = {ours.__bases__[1]: ours for ours in (csr_array, csc_array, csr_matrix, csc_matrix)}
_SCIPYS = {ours: kind for kind, ours in _OURS.items()}


def _with_state(kind: type, state: dict[str, Any]) -> Any:
    twin: Any = object.__new__(kind)
    twin.__dict__ = state
    return twin


def _viewed(op: str, X: Any, classes: dict[type, type]) -> Any:
    """The two objects have one set of attributes, as SciPy's in-place methods both write arrays and rebind them."""
    if type(X) in classes:
        return _with_state(classes[type(X)], vars(X))
    if type(X) in classes.values():
        return X
    fix = "X.to_scipy()" if hasattr(X, "to_scipy") else "scipy.sparse.csr_array(X)"
    raise DTypeError(
        f"{op}: X must be SciPy's csr_array, csc_array, csr_matrix or csc_matrix; got {type_name(X)}. Pass {fix}."
    )


def accelerate(X: S) -> S:
    """Return the same matrix under a subclass of its class, whose products with dense arrays are faster.

    Nothing is copied or cached. A change to either object, or to their arrays, is seen by both.

    Raises
    ------
    DTypeError
        Unless `X` is a `csr_array`, `csc_array`, `csr_matrix` or `csc_matrix`.

    Examples
    --------
    >>> import scipy.sparse
    >>> X = accelerate(scipy.sparse.csr_array([[1.0, 2.0]]))
    >>> isinstance(X, scipy.sparse.csr_array), X @ np.ones(2)
    (True, array([3.]))
    """
    result: S = _viewed("accelerate", X, _OURS)
    return result


def plain(X: S) -> S:
    """Undo `accelerate`, for a library that takes only SciPy's exact classes. Nothing is copied.

    Examples
    --------
    >>> import scipy.sparse
    >>> type(plain(accelerate(scipy.sparse.csr_array([[1.0]])))) is scipy.sparse.csr_array
    True
    """
    result: S = _viewed("plain", X, _SCIPYS)
    return result
