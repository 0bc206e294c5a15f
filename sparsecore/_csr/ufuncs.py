"""NumPy's functions on a `CsrTensor`. Each ufunc becomes the method or the operator that means the same."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .._contract.errors import UnsupportedError

# The methods to call with the tensor on the left, and with it on the right.
_BINARY = {
    "add": ("__add__", "__radd__"),
    "subtract": ("__sub__", "__rsub__"),
    "multiply": ("__mul__", "__rmul__"),
    "matmul": ("__matmul__", "__rmatmul__"),
    "divide": ("__truediv__", None),
    "power": ("__pow__", None),
    "maximum": ("maximum", "maximum"),
    "minimum": ("minimum", "minimum"),
    "bitwise_and": ("__and__", "__and__"),
    "bitwise_or": ("__or__", "__or__"),
    "bitwise_xor": ("__xor__", "__xor__"),
    "equal": ("__eq__", "__eq__"),
    "not_equal": ("__ne__", "__ne__"),
    "less": ("__lt__", "__gt__"),
    "less_equal": ("__le__", "__ge__"),
    "greater": ("__gt__", "__lt__"),
    "greater_equal": ("__ge__", "__le__"),
}
_ON_MASKS = {"absolute": "__abs__", "conjugate": "conj", "invert": "__invert__", "negative": "__neg__"}
_ARRAY_API_NAMES = {"absolute": "abs", "fabs": "abs", "conjugate": "conj", "rint": "round"}


def _unary(tensor: Any, ufunc: np.ufunc) -> Any:
    if ufunc is np.invert or (ufunc.__name__ in _ON_MASKS and tensor._is_mask):
        return getattr(tensor, _ON_MASKS[ufunc.__name__])()
    if isinstance(tensor.values, np.ndarray):
        return tensor.map(ufunc)
    if ufunc is np.sign:
        return tensor.sign()
    # NumPy's own would copy another library's array, and lose its device and its gradient.
    name = _ARRAY_API_NAMES.get(ufunc.__name__, ufunc.__name__.replace("arc", "a"))
    if (function := getattr(tensor.backend.xp, name, None)) is None:
        raise UnsupportedError(
            f"np.{ufunc.__name__}: backend {tensor.backend.name!r} has no {name}. Give A.map a function of its arrays."
        )
    return tensor.map(function)


def _array_ufunc(tensor: Any, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
    if method != "__call__" or options or ufunc.nout != 1:
        return NotImplemented
    if len(inputs) == 1:
        return _unary(tensor, ufunc)
    if ufunc.__name__.startswith("logical_") and all(isinstance(one, type(tensor)) for one in inputs):
        return getattr(np, ufunc.__name__.replace("logical", "bitwise"))(*[one.astype(bool) for one in inputs])
    if ufunc in (np.equal, np.not_equal) and all(isinstance(one, type(tensor)) for one in inputs):
        if ufunc is np.equal:
            raise UnsupportedError(
                "np.equal(A, B) holds wherever both are absent, so the result would be dense. Use np.not_equal, or "
                "A == B to ask whether they are the same matrix."
            )
        return inputs[0]._compared("!=", inputs[1])
    side = 0 if inputs[0] is tensor else 1
    if (name := _BINARY.get(ufunc.__name__, (None, None))[side]) is None:
        return NotImplemented
    result = getattr(tensor, name)(inputs[1 - side])
    if result is NotImplemented and name in ("__eq__", "__ne__"):
        # `np.equal(A, None)` must agree with `A == None`.
        return name == "__ne__"
    return result


def array_function(tensor: Any, function: Callable[..., Any], args: tuple[Any, ...], options: dict[str, Any]) -> Any:
    """`__array_function__`. Two of NumPy's functions would swallow the error of `__array__`, and answer False."""
    if function is np.array_equiv:
        raise UnsupportedError("np.array_equiv would broadcast a sparse matrix. Use np.array_equal.")
    if function is np.array_equal:
        return _array_equal(tensor, *args, **options)
    return np.empty(0).__array_function__(function, (), args, options)


def _array_equal(tensor: Any, a1: Any, a2: Any, equal_nan: bool = False) -> bool:
    other = a2 if a1 is tensor else a1
    if np.shape(other) != tensor.shape:
        return False
    if not hasattr(other, "nnz"):
        return np.array_equal(tensor.backend.to_host(tensor.toarray()), np.asarray(other), equal_nan)
    if not hasattr(other, "to_backend"):
        other = tensor.from_scipy(other)
    # Unlike `==`, it asks about the numbers alone, wherever they are.
    mine, theirs = (one.to_backend("scipy") for one in (tensor, other))
    if not equal_nan:
        return bool(mine == theirs)
    without_nan = partial(np.nan_to_num, posinf=np.inf, neginf=-np.inf)
    return all(mine.map(part) == theirs.map(part) for part in (np.isnan, without_nan))


class ArrayUfunc:
    """`__array_ufunc__`: a function for NumPy, which reads it from the class, and None on an instance.

    CuPy and masked arrays read it from the instance, and leave `array @ A` to us only if they find None.
    """

    def __get__(self, instance: object, owner: type | None = None) -> Callable[..., Any] | None:
        return _array_ufunc if instance is None else None
