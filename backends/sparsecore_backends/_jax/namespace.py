"""The backend's array namespace: `jax.numpy`, or NumPy inside `on_host`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from sparsecore.toolkit import HALF_DTYPES

from .host import HostArray, find_device, for_host, is_on_host, narrowed, placed, tagged

_ABOUT_DTYPES = ("can_cast", "finfo", "iinfo", "isdtype", "result_type")


def _by_numpy(name: str, args: tuple[Any, ...], options: dict[str, Any], device: Any) -> Any:
    args = for_host(args)
    result = getattr(np, name)(*args, **options)
    if device is None:
        arrays = args[0] if isinstance(args[0], list | tuple) else args
        device = next((array.device for array in arrays if isinstance(array, HostArray)), None)
    device = find_device(device)
    if isinstance(result, tuple):
        return tuple(tagged(part, device) for part in result)
    result = np.asarray(result)
    return tagged(narrowed(result) if result.dtype.kind in "fc" else result, device)


def _ones(shape: Any, dtype: Any = None) -> Any:
    """These are the values of each graph without weights, and `jnp.ones` compiles a program for each new size."""
    return jax.device_put(np.broadcast_to(np.ones((), dtype or jnp.result_type(float)), shape))


def _by_jax(name: str, args: tuple[Any, ...], options: dict[str, Any], device: Any) -> Any:
    if name == "sum" and args[0].dtype.name in HALF_DTYPES and options.get("dtype") == args[0].dtype:
        # Only by default does JAX sum half precision in float32.
        del options["dtype"]
    result = (_ones if name == "ones" else getattr(jnp, name))(*args, **options)
    return result if device is None or isinstance(result, jax.core.Tracer) else placed(result, device)


def _function(name: str) -> Callable[..., Any]:
    def call(*args: Any, device: Any = None, **options: Any) -> Any:
        if options.get("dtype") is not None:
            options["dtype"] = jax.dtypes.canonicalize_dtype(options["dtype"])
        if is_on_host():
            return _by_numpy(name, args, options, device)
        return _by_jax(name, args, options, None if device is None else find_device(device))

    return call


class Namespace:
    """Without x64, a 64-bit dtype means its 32-bit one, as in JAX, and nothing warns of that."""

    def __getattr__(self, name: str) -> Any:
        found = getattr(jnp, name)
        if isinstance(getattr(found, "dtype", None), np.dtype):
            found = found.dtype
        elif callable(found) and name not in _ABOUT_DTYPES:
            found = _function(name)
        return vars(self).setdefault(name, found)

    @property
    def int64(self) -> Any:
        return jax.dtypes.canonicalize_dtype(np.int64)

    def astype(self, array: Any, dtype: Any, /, *, copy: bool = True) -> Any:
        """What is not traced stays so, and may still decide a pattern."""
        dtype = jax.dtypes.canonicalize_dtype(dtype)
        if is_on_host():
            return _by_numpy("astype", (array, dtype), {"copy": copy}, None)
        if isinstance(array, np.ndarray):
            return placed(narrowed(array).astype(dtype), array.device if isinstance(array, HostArray) else None)
        with jax.ensure_compile_time_eval():
            return jnp.astype(array, dtype, copy=copy)
