"""What sparsecore cannot work out about an array library. Each method's body is its default."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any, Literal, Protocol, TypeVar

from .._contract.aliases import Device
from .._contract.errors import DeviceError, UnsupportedError
from .._contract.memory_space import MemorySpace
from .._contract.optional import NativeArrays, Transfer
from .._contract.primitive import Primitive
from .._validate.sizes import host_memory

A = TypeVar("A")
T = TypeVar("T")


class Autodiff(Protocol[A]):
    """Differentiation, tracing and mixed precision. The rules are sparsecore's; the backend only wires them in."""

    complex_gradients: Literal["conjugate transpose", "transpose"] = "conjugate transpose"
    """Whether `vjp` applies the derivative's "conjugate transpose", as in torch, or its "transpose"."""
    compiles_each_shape: bool = False
    """Whether the library compiles each operation for each shape. The conformance suite then tries fewer shapes."""

    def differentiate(self, context: Any, primitive: Primitive, /, *args: Any) -> A:
        """Return `primitive.run(context, *args)`, recorded for differentiation.

        The first `len(primitive.ranks)` arguments are the operands. `adjoint` and `tangent` give the
        derivatives, and `reads` says which operands `adjoint` needs; pass the others as `Unsaved`. `adjoints` gives
        several gradients at once, and shares work between them.
        The result of an `integer` primitive has no derivative.
        """
        result: A = primitive.run(context, *args)
        return result

    def form_of(self, /, *operands: Any) -> Hashable | None:
        """Return all that a bound call takes on trust about these objects, or None to have them checked each time.

        Calls with a form go round `differentiate` and `autocast`. So there is none under a transform or autocast.
        """
        return None

    def record(self, context: Any, primitive: Primitive, kernel: Callable[..., A], /, *args: Any) -> Callable[..., A]:
        """Return `kernel`, which takes the primitive's arguments, recorded as operands of this form need."""
        return kernel

    def eagerly(self, work: Callable[..., T], /, *args: Any) -> T:
        """Return `work(*args)`, run outside any transform, trace or inference mode. Its results get cached.

        If an argument's numbers are not known, raise `UnsupportedError`. A backend that `takes_numpy` may
        compute on NumPy's arrays here, and return them.
        """
        return work(*args)

    def stop_gradient(self, array: A, /) -> A:
        """Return the same numbers as a constant. Without this method, their gradient is worked out, and is zero."""
        return array

    def vjp(self, function: Callable[..., A], primals: tuple[A, ...], cotangent: A, /) -> tuple[A, ...]:
        """Return the gradients of `function` at `primals`. The conformance suite checks through this.

        `function` may itself call `vjp`, which gives second derivatives. If that does not work even on plain
        array arithmetic, the suite checks first derivatives only.
        """
        raise UnsupportedError("This backend has no vjp.")

    def autocast(self, operand: A, /) -> A:
        """Return a product's operand in the dtype that the library's own matmul would use now."""
        return operand

    def make_token(self, target: object, /) -> Any:
        """Return an array that stands for `target` and keeps it alive, for a compiler that passes only arrays."""
        return None


class Devices(Protocol[A]):
    """Where arrays lie, and how work reaches them."""

    def array_device(self, array: Any, /) -> Device | None:
        """Return the array's device, or None for one, such as a tracer, that goes wherever it is needed."""
        return array.device

    def total_memory(self, device: Device, /) -> int:
        """Return the device's whole memory, in bytes: the limit behind `SizeError`."""
        return host_memory()

    def synchronize(self, device: Device, /) -> None:
        """Wait for the device's current stream. Cached work is waited for once, so that any stream may use it."""
        return

    def beside(self, work: Callable[..., T], /, *args: Any) -> T:
        """Return `work(*args)`, run on the first device among the arguments and their `device` attributes.

        It is for a library whose operators run on a current device. Every operation then runs through it, and arrays
        go to another device through `xp.asarray(array, device=...)`.
        """
        return work(*args)

    def memory_space(self, array: A, /) -> MemorySpace:
        """Return where the array is. A library whose arrays cannot live on the host has NumPy's there."""
        return MemorySpace.main()

    def start_copy(self, array: A, space: MemorySpace, /) -> Transfer[A]:
        """Start a copy to another space, or raise `DeviceError` if there is no such space."""
        raise DeviceError(f"to_memory_space_async: this backend has only main memory; got {space}.")


class Interop(Protocol[A]):
    """The library's own types."""

    array_type: type[Any]
    """The base class of its arrays. By default, the type of what `from_host` gives."""
    takes_numpy: bool = False
    """Whether a NumPy array may stand for one of its own, on any device."""

    def is_weak(self, array: Any, /) -> bool:
        """Tell whether the array takes the precision of what it is combined with, as a Python number does."""
        return False

    def lazy_copy(self, array: A, /) -> A | None:
        """Return a copy that shares the array's memory until either is written. None makes `A.indices` copy."""
        return None

    def native_arrays(self, matrix: Any, /) -> NativeArrays[A] | None:
        """Return the arrays of a native matrix, which need not be valid, or raise `DTypeError`. None means SciPy's."""
        return None

    def native_matrix(self, indptr: A, indices: A, values: A, shape: tuple[int, int], /) -> Any:
        """Return a native matrix that holds a copy of these canonical CSR arrays. It may leave autograd."""
        raise UnsupportedError("to_native: this backend has no csr type of its own. Use to_scipy.")

    def native_coo(self, matrix: Any, /) -> Any:
        """Return a result of `native_matrix` in the library's coordinate format."""
        raise UnsupportedError("to_native: this backend has no coo type of its own. Use to_scipy.")
