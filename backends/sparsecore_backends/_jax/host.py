"""Work on the host: on patterns, and in the CPU kernels.

XLA would compile each step of that work for each size, which takes far longer than the work. So inside `on_host` the
backend's arrays are NumPy's, and only values ever reach XLA.
"""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, TypeVar

import jax
import numpy as np
from numpy.typing import NDArray

from sparsecore import DTypeError, SizeError, UnsupportedError

T = TypeVar("T")

_ON_HOST = ContextVar("on_host", default=False)
is_on_host = _ON_HOST.get


class HostArray(np.ndarray[Any, Any]):
    """A NumPy array that reports the JAX device which it belongs to."""

    device: Any = None

    def __array_finalize__(self, source: Any, /) -> None:
        self.device = source.device if isinstance(source, HostArray) else None


def find_device(device: Any) -> Any:
    """Return the JAX device for a device, for a name such as "cpu" or "gpu:1", or for None."""
    if device is None:
        device = jax.default_device.value or jax.local_devices()[0]
    if isinstance(device, jax.Device):
        return device
    platform, _, number = device.partition(":")
    return jax.local_devices(backend=platform)[int(number or 0)]


def viewed(array: Any) -> NDArray[Any]:
    """Return an array as NumPy's, which on the CPU copies nothing. A tracer must know its numbers."""
    if isinstance(array, jax.core.Tracer) and (array := array.to_concrete_value()) is None:
        raise UnsupportedError(
            "This needs the numbers of a traced JAX array, as a pattern cannot depend on a tracer. Build the pattern "
            "outside jit, vmap and scan, or from NumPy arrays, and give it traced values with A.with_values(values). "
            "To multiply by a graph that changes, sc.spmm(rows, cols, vals, size, mat) takes traced indices. "
            "To drop entries by their values, set those to zero, as in A.map(lambda v: jnp.where(v > 1, v, 0))."
        )
    # If XLA has yet to find that it has no memory for an array, a view of it aborts the process, and a wait raises.
    return np.asarray(array.block_until_ready() if isinstance(array, jax.Array) else array)


def tagged(array: Any, device: Any) -> HostArray:
    result = np.asarray(array).view(HostArray)
    result.device = device
    return result


def narrowed(array: NDArray[Any]) -> NDArray[Any]:
    """Return an array in a dtype that JAX has now. Floats round, as in JAX, but no integer may wrap."""
    if array.dtype.char in "gGOSUMm":
        raise DTypeError(f"JAX has no dtype for NumPy's {array.dtype}.")
    dtype = jax.dtypes.canonicalize_dtype(array.dtype.newbyteorder("="))
    if dtype == array.dtype:
        return array
    result = array.astype(dtype)
    if dtype.kind in "iu" and not np.array_equal(result, array):
        raise SizeError(f"The integer {array[result != array][0]} does not fit {dtype}. Turn on jax_enable_x64.")
    return result


def placed(array: Any, device: Any) -> jax.Array:
    """Return an array that nobody will write as JAX's, and no tracer. JAX stays free to move it off the default."""
    with jax.core.eval_context():
        result: jax.Array = jax.device_put(array, None if device in (None, find_device(None)) else device)
    return result


def for_host(argument: Any) -> Any:
    """Replace the JAX arrays in an argument with views."""
    if type(argument) in (tuple, list):
        return type(argument)(map(for_host, argument))
    if not isinstance(argument, jax.Array):
        return argument
    device = getattr(argument, "device", None)
    return tagged(viewed(argument), device if isinstance(device, jax.Device) else find_device(None))


def on_host(work: Callable[..., T], *args: Any) -> T:
    """Return `work(*args)`, with NumPy in the place of `jax.numpy`."""
    outside = _ON_HOST.set(True)
    try:
        # JAX reports no overflow or NaN.
        with np.errstate(all="ignore"):
            return work(*for_host(args))
    finally:
        _ON_HOST.reset(outside)
