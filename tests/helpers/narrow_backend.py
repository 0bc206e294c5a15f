"""A backend whose array library, like JAX by default, silently gives 32 bits when asked for int64."""

import numpy as np

from sparsecore_backends import ArrayApiOps


def _narrowed(result):
    if isinstance(result, tuple):
        return tuple(map(_narrowed, result))
    return result.astype(np.int32) if getattr(result, "dtype", None) == np.int64 else result


class _Namespace:
    def __getattr__(self, name):
        found = getattr(np, name)
        if isinstance(found, type) or not callable(found):
            return found
        return lambda *args, **options: _narrowed(found(*args, **options))


class Narrow(ArrayApiOps):
    name, xp = "narrow", _Namespace()

    def from_host(self, array, device, /):
        return _narrowed(np.asarray(array))

    def to_host(self, array, /):
        return np.asarray(array)

    def scatter_reduce(self, values, index, size, op, /):
        out = np.zeros((size, *values.shape[1:]), values.dtype)
        if op == "max":
            out[index] = values
        (np.add if op == "sum" else np.maximum).at(out, index, values)
        return out
