"""NumPy's ufuncs on a `CsrTensor`. Each becomes the method or the operator that means the same."""

from __future__ import annotations

from collections.abc import Callable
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
    "equal": ("__eq__", "__eq__"),
    "not_equal": ("__ne__", "__ne__"),
    "less": ("__lt__", "__gt__"),
    "less_equal": ("__le__", "__ge__"),
    "greater": ("__gt__", "__lt__"),
    "greater_equal": ("__ge__", "__le__"),
}
_ARRAY_API_NAMES = {"absolute": "abs", "fabs": "abs", "conjugate": "conj", "rint": "round"}


def _unary(tensor: Any, ufunc: np.ufunc) -> Any:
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
    side = 0 if inputs[0] is tensor else 1
    if (name := _BINARY.get(ufunc.__name__, (None, None))[side]) is None:
        return NotImplemented
    result = getattr(tensor, name)(inputs[1 - side])
    if result is NotImplemented and name in ("__eq__", "__ne__"):
        # `array == A` comes here, and must agree with `A == array`.
        return name == "__ne__"
    return result


class ArrayUfunc:
    """`__array_ufunc__`: a function for NumPy, which reads it from the class, and None on an instance.

    CuPy and masked arrays read it from the instance, and leave `array @ A` to us only if they find None.
    """

    def __get__(self, instance: object, owner: type | None = None) -> Callable[..., Any] | None:
        return _array_ufunc if instance is None else None
