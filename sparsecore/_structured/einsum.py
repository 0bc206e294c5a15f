"""`einsum`."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._contract.aliases import Array, Device
from .._contract.dtypes import HALF_DTYPES
from .._contract.errors import BackendError, DeviceError, DTypeError
from .._contract.indices import host_array
from .._csr.tensor import B
from .._dispatch.context import Context, context_for
from .._validate.arrays import is_array, require_one_backend, require_one_device, type_name
from .._validate.values import as_scalar
from .contraction import Contraction
from .layout import Layout, dense_layout
from .storage import Storage
from .subscripts import network
from .tensor import StructuredTensor, build


def _home(tensors: list[StructuredTensor[Any]], operands: tuple[Any, ...]) -> Context:
    for tensor in tensors[1:]:
        require_one_backend("einsum", tensors[0].backend, tensor.backend, "Build them on one.")
    return context_for("einsum", tensors[0].backend if tensors else None, *operands)


def _preferred(tensors: list[StructuredTensor[Any]]) -> Device:
    wishes = [device for tensor in tensors if (device := tensor.preferred_compute_device) is not None]
    for wish in wishes:
        if wish != wishes[0]:
            raise DeviceError(f"einsum: the operands prefer different compute devices, {wishes[0]} and {wish}.")
    return wishes[0] if wishes else None


def _storage(home: Context, position: int, operand: Any) -> Storage:
    if isinstance(operand, StructuredTensor):
        return operand._storage
    if not is_array(operand):
        raise DTypeError(
            f"einsum: operand {position} must be a StructuredTensor, a dense array or a number; "
            f"got {type_name(operand)}."
        )
    is_own_subclass = home.array_type is not np.ndarray and isinstance(operand, home.array_type)
    if isinstance(operand, np.ndarray) and not is_own_subclass:
        operand = home.adopted(host_array("einsum", f"operand {position}", operand), None)
    # NumPy's arrays are the host memory of a backend that has none of its own.
    keeps_numpy_arrays = home.capabilities.offers("start_copy") and not home.differentiates
    on_host = isinstance(operand, np.ndarray) and keeps_numpy_arrays
    if not isinstance(operand, home.array_type) and not on_host:
        raise BackendError(
            f"einsum: the operands are on backend {home.backend.name!r}, so operand {position} must be one of its "
            f"arrays; got {type_name(operand)}. Convert it first."
        )
    return Storage(home, operand)


def _layout(operand: Any) -> Layout:
    if isinstance(operand, StructuredTensor):
        return operand._layout
    return dense_layout(operand.shape if is_array(operand) else ())


def _payloads(context: Context, arrays: list[Array], numbers: list[complex]) -> list[Array]:
    """Return the arrays in one dtype, and then the numbers as arrays."""
    device = next((found for array in arrays if (found := context.device_of(array)) is not None), None)
    for array in arrays:
        fix = "Move them to one, or call set_preferred_compute_device on one of them."
        require_one_device("einsum", device, context.device_of(array), fix)
    xp, complex_ = context.xp, any(isinstance(number, complex) for number in numbers)
    if all(xp.isdtype(array.dtype, ("integral", "bool")) for array in arrays):
        arrays = [context.default_floats("einsum", array) for array in arrays]
    arrays = context.promote("einsum", *arrays, complex_=complex_)
    arrays = [context.capabilities.autodiff.autocast(array) for array in arrays]
    # Half precision might not hold a number, and is widened before anything is multiplied.
    dtype = xp.float32 if context.names[arrays[0].dtype] in HALF_DTYPES else arrays[0].dtype
    return [*arrays, *(xp.asarray(number, dtype=dtype, device=device) for number in numbers)]


def einsum(subscripts: str, /, *operands: StructuredTensor[B] | Any) -> StructuredTensor[B]:
    """Contract structured tensors without expanding them. Axes of the result that must agree share a class.

    Parameters
    ----------
    subscripts
        As for `numpy.einsum`: with or without `->`, with repeated letters for traces, and with `...`.
        Any character outside ASCII is a letter too.
    operands
        StructuredTensors, dense arrays of their backend, or numbers. If one has a preferred compute
        device, all are copied there, and the result stays there.

    Raises
    ------
    SizeError
        At once, if the result's payload or a step on the way would not fit the device.

    Examples
    --------
    >>> d = sc.StructuredTensor.from_diagonal([1.0, 2.0], rank=3)
    >>> product = sc.einsum("ijk,klm->ijlm", d, d)
    >>> product.axis_classes, product.payload
    ((0, 0, 0, 0), array([1., 4.]))
    """
    tensors = [operand for operand in operands if isinstance(operand, StructuredTensor)]
    home, device = _home(tensors, operands), _preferred(tensors)
    numbers = {at: number for at, operand in enumerate(operands) if (number := as_scalar(operand)) is not None}
    stored = {at: _storage(home, at, operand) for at, operand in enumerate(operands) if at not in numbers}
    plan = network(subscripts, [_layout(operand) for operand in operands])
    if not stored:
        stored = {0: Storage(home, np.asarray(numbers.pop(0)))}
    storages = [storage if device is None else storage.on_device(device) for storage in stored.values()]
    context = storages[0].context()
    payloads = _payloads(context, [storage.array() for storage in storages], list(numbers.values()))
    plan = plan._replace(inputs=[plan.inputs[at] for at in (*stored, *numbers)])
    return build(plan.layout, Storage(home, context.beside(Contraction(context, plan).run, payloads)), device)
