"""`Storage`: a payload in some memory space, or on its way to one."""

from __future__ import annotations

from .._contract.aliases import Array, Device
from .._contract.errors import DeviceError
from .._contract.memory_space import MemorySpace
from .._contract.optional import Transfer
from .._dispatch.context import Context, context_for
from .._validate.arrays import are_apart, type_name


class Storage:
    """`home` is the tensor's backend. One whose arrays exist only on GPUs uses NumPy's for host memory."""

    def __init__(self, home: Context, array: Array) -> None:
        self.home, self._array = home, array

    def array(self) -> Array:
        """Return the payload, safe to use now."""
        return self._array

    def context(self) -> Context:
        """Return the context that computes on the payload where it is."""
        array = self.array()
        return self.home if self.home.is_own(array) else context_for("StructuredTensor", None, array)

    def device(self) -> Device | None:
        return self.context().device_of(self.array())

    def space(self) -> MemorySpace:
        return self.home.capabilities.devices.memory_space(self._array)

    def is_ready(self) -> bool:
        return True

    def wait(self) -> None:
        pass

    def moving_to(self, space: MemorySpace) -> Storage:
        op = "to_memory_space_async"
        if not isinstance(space, MemorySpace):
            raise DeviceError(f"{op}: expected a MemorySpace, such as sc.MemorySpace.gpu(0); got {type_name(space)}.")
        if space == self.space():
            return self
        return Arriving(self.home, self.home.capabilities.devices.start_copy(self.array(), space), space)

    def on_device(self, device: Device) -> Storage:
        array = self.array()
        if not isinstance(array, self.home.array_type):
            return Storage(self.home, self.home.backend.from_host(array, device))
        return Storage(self.home, self.home.moved(array, device)) if are_apart(self.device(), device) else self


class Arriving(Storage):
    def __init__(self, home: Context, transfer: Transfer[Array], space: MemorySpace) -> None:
        self.home, self._transfer, self._space = home, transfer, space

    def array(self) -> Array:
        return self._transfer.result()

    def space(self) -> MemorySpace:
        return self._space

    def is_ready(self) -> bool:
        return self._transfer.is_ready()

    def wait(self) -> None:
        self._transfer.wait()
