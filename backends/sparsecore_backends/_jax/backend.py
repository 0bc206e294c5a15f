"""`JaxBackend`."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import Any, Literal, TypeVar

import jax
import numpy as np
from numpy.typing import NDArray

from sparsecore import CsrTensor, StructuredTensor
from sparsecore.extensions import NativeArrays, Primitive, split
from sparsecore.toolkit import HALF_DTYPES, STANDARD_DTYPES, Device, Shape, check_choice

from .._base.cpu import CpuOps
from . import host, primitive
from .namespace import Namespace

T = TypeVar("T")


def _flatten(tensor: Any) -> tuple[tuple[Any], Any]:
    leaf, skeleton = split(tensor)
    return (leaf,), skeleton


for _kind in (CsrTensor, StructuredTensor):
    jax.tree_util.register_pytree_node(_kind, _flatten, lambda skeleton, leaves: skeleton.fill(*leaves))


class JaxBackend(CpuOps[jax.Array]):
    """Operations on JAX arrays that every transform sees through. A tensor is a pytree, whose leaf is its values.

    Parameters
    ----------
    kernels
        With "auto", the CPU runs the tuned kernels, and other devices run JAX's own operations. With "xla", the
        CPU runs those too.

    Examples
    --------
    >>> import jax.numpy as jnp
    >>> A = sc.CsrTensor.from_dense(jnp.array([[0.0, 2.0]]))
    >>> jax.jit(jax.grad(lambda A, x: (A @ x)[0]))(A, jnp.array([10.0, 20.0])).values
    Array([20.], dtype=float32)
    """

    name: str = "jax"
    xp: Any = Namespace()
    array_type = jax.Array
    takes_numpy = True
    complex_gradients = "transpose"
    compiles_each_shape = True

    def __init__(self, kernels: Literal["auto", "xla"] = "auto") -> None:
        check_choice("JaxBackend", "kernels", kernels, ("auto", "xla"))
        self._tuned = kernels == "auto"

    @property
    def options(self) -> dict[str, Any]:
        return {} if self._tuned else {"kernels": "xla"}

    @property
    def dtypes(self) -> Collection[str]:  # type: ignore[override]
        return (*HALF_DTYPES, *(STANDARD_DTYPES if jax.enable_x64.value else ("float32", "complex64")))

    def from_host(self, array: NDArray[Any], device: Device, /) -> Any:
        array, device = host.narrowed(np.asarray(array)), host.find_device(device)
        # JAX may share the memory, which its owner could still write.
        return host.tagged(array, device) if host.is_on_host() else host.placed(array.copy(), device)

    def to_host(self, array: jax.Array, /) -> NDArray[Any]:
        view = host.viewed(array)
        return view.astype(np.float32) if view.dtype == self.xp.bfloat16 else view

    def array_device(self, array: Any, /) -> Device | None:
        # That of an array which lies on several is its sharding.
        device = None if isinstance(array, jax.core.Tracer | np.ndarray) else array.device
        return device if isinstance(device, jax.Device) else None

    def is_weak(self, array: Any, /) -> bool:
        return bool(getattr(array, "weak_type", False))

    def scatter_reduce(self, values: jax.Array, index: jax.Array, size: int, op: Literal["sum", "max"], /) -> jax.Array:
        devices = [self.array_device(array) for array in (values, index)]
        if host.is_on_host() or (self._tuned and all(device and device.platform == "cpu" for device in devices)):
            return super().scatter_reduce(values, index, size, op)
        return (jax.ops.segment_sum if op == "sum" else jax.ops.segment_max)(values, index, size)

    def csr_to_device(self, handle: Any, device: Device, /) -> Any:
        return self.csr_from_data(self.csr_to_data(handle, self.csr_values(handle)), device)

    def differentiate(self, context: Any, record: Primitive, /, *args: Any) -> Any:
        return primitive.apply(context, record, args, self._tuned)

    def eagerly(self, work: Callable[..., T], /, *args: Any) -> T:
        with jax.ensure_compile_time_eval():
            return host.on_host(work, *args)

    def stop_gradient(self, array: Any, /) -> Any:
        return jax.lax.stop_gradient(array) if isinstance(array, jax.core.Tracer) else array

    def vjp(self, function: Callable[..., Any], primals: tuple[Any, ...], cotangent: Any, /) -> tuple[Any, ...]:
        return tuple(jax.vjp(function, *primals)[1](cotangent))

    def native_arrays(self, matrix: Any, /) -> NativeArrays[Any]:
        from . import native

        return native.arrays_of(matrix)

    def native_matrix(self, indptr: jax.Array, indices: jax.Array, values: jax.Array, shape: Shape, /) -> Any:
        from . import native

        return native.matrix_of(indptr, indices, values, shape)

    def native_coo(self, matrix: Any, /) -> Any:
        return matrix.to_bcoo()
