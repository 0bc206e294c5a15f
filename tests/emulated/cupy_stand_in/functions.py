"""The functions of `cupy`. One with no body is NumPy's function of that name, behind CuPy's signature."""

import functools

import numpy as np

from .arrays import launch, ndarray, ufunc, wrap
from .cuda import getDevice, machine

# array_api_compat gives the first row other names.
_UFUNCS = """
    arccos arccosh arcsin arcsinh arctan arctan2 arctanh invert left_shift power right_shift
    abs add conj divide equal exp expm1 floor greater isfinite isinf isnan less log log1p log2 maximum minimum
    multiply negative not_equal remainder sign sqrt subtract tanh
"""
PUBLIC = {name: ufunc(getattr(np, name)) for name in _UFUNCS.split()}


def public(function):
    PUBLIC[function.__name__] = function
    return function


def kernel(signature, waits=False):
    @functools.wraps(signature)
    def function(*args, **keywords):
        signature(*args, **keywords)
        if waits:
            machine.wait()
        return wrap(launch(getattr(np, signature.__name__), *args, **keywords))

    return public(function)


def waiting_kernel(signature):
    """The size of its result is read back, or it sorts, which Thrust may do synchronously."""
    return kernel(signature, waits=True)


def view(signature):
    @functools.wraps(signature)
    def function(array, *args, **keywords):
        signature(array, *args, **keywords)
        return wrap(getattr(np, signature.__name__)(array._host, *args, **keywords), array.device.id)

    return public(function)


# Making arrays


@public
def array(obj, dtype=None, copy=True, order="K", subok=False, ndmin=0, *, blocking=False):
    if isinstance(obj, ndarray):
        dtype = obj.dtype if dtype is None else dtype
        return obj.astype(dtype, order, copy=copy) if obj.device.id == getDevice() else obj.copy(order).astype(dtype)
    made = wrap(launch(lambda: np.array(obj, dtype, order=order)))
    if blocking and made.size:
        machine.wait()
    return made


@public
def asarray(a, dtype=None, order=None, *, copy=None, blocking=False):
    return array(a, dtype, copy, order or "K", blocking=blocking)


@public
def asnumpy(a, stream=None, order="C", out=None, *, blocking=True):
    return a.get(stream, order, out, blocking) if isinstance(a, ndarray) else np.asarray(a, order=order)


@public
def empty(shape, dtype=float, order="C"):
    """An element that nothing writes is NaN."""
    return wrap(np.full(shape, np.nan if np.dtype(dtype).kind in "fc" else 99, dtype, order))


@kernel
def arange(start, stop=None, step=1, dtype=None): ...
@kernel
def full(shape, fill_value, dtype=None, order="C"): ...
@kernel
def full_like(a, fill_value, dtype=None, order="K", subok=None, shape=None): ...
@kernel
def ones(shape, dtype=float, order="C"): ...
@kernel
def ones_like(a, dtype=None, order="K", subok=None, shape=None): ...
@kernel
def zeros(shape, dtype=float, order="C"): ...
@kernel
def zeros_like(a, dtype=None, order="K", subok=None, shape=None): ...


# Rearranging


@public
def reshape(a, newshape, order="C"):
    return a.reshape(newshape, order=order)


@public
def real(val):
    return val.real


@public
def imag(val):
    return val.imag


@public
def repeat(a, repeats, axis=None):
    if isinstance(repeats, ndarray):
        machine.wait()
    return wrap(launch(np.repeat, a, repeats, axis))


@public
def take(a, indices, axis=None, out=None):
    return wrap(launch(np.take, a, asarray(indices) if isinstance(indices, np.ndarray) else indices, axis, out))


@view
def broadcast_to(array, shape): ...
@view
def expand_dims(a, axis): ...
@view
def flip(a, axis=None): ...
@view
def swapaxes(a, axis1, axis2): ...
@view
def transpose(a, axes=None): ...
@kernel
def concatenate(tup, axis=0, out=None, *, dtype=None, casting="same_kind"): ...
@kernel
def stack(tup, axis=0, out=None, *, dtype=None, casting="same_kind"): ...
@kernel
def take_along_axis(a, indices, axis): ...
@kernel
def tile(A, reps): ...


# Computing


@kernel
def all(a, axis=None, out=None, keepdims=False): ...
@kernel
def any(a, axis=None, out=None, keepdims=False): ...
@kernel
def argmax(a, axis=None, dtype=None, out=None, keepdims=False): ...
@kernel
def argmin(a, axis=None, dtype=None, out=None, keepdims=False): ...
@kernel
def count_nonzero(a, axis=None): ...
@kernel
def cumsum(a, axis=None, dtype=None, out=None): ...
@kernel
def matmul(x1, x2, /): ...
@kernel
def max(a, axis=None, out=None, keepdims=False): ...
@kernel
def min(a, axis=None, out=None, keepdims=False): ...
@kernel
def round(a, decimals=0, out=None): ...
@kernel
def searchsorted(a, v, side="left", sorter=None): ...
@kernel
def sum(a, axis=None, dtype=None, out=None, keepdims=False): ...
@kernel
def where(condition, x, y): ...
@waiting_kernel
def argsort(a, axis=-1, kind=None): ...
@waiting_kernel
def nonzero(a): ...
@waiting_kernel
def sort(a, axis=-1, kind=None): ...


def lstsq(a, b, rcond="warn"):
    raise NotImplementedError("The stand-in has this name only for array_api_compat to import.")
