"""The operands of `bmat` and `kron`, which may be dense or SciPy's, as matrices of one backend."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..._contract.aliases import Device, DType, Operation
from ..._contract.protocol import AnyBackend
from ..._pattern.pattern import Parts
from ..._validate.arrays import is_array
from .. import masks
from ..arithmetic import elementwise
from ..converting import formats, native, transfer
from ..converting.inputs import Inputs
from ..tensor import CsrTensor


def as_blocks(
    op: str, items: Sequence[Any], backend: AnyBackend | str | None, device: Device, dtype: DType, operation: Operation
) -> tuple[Inputs, list[Parts]]:
    """A tensor is moved or cast only where a keyword asks for it. The other items follow the first tensor.

    A block may be a mask.
    """
    first = next((item for item in items if isinstance(item, CsrTensor)), None)
    if first is None or backend is not None:
        inputs = Inputs(op, backend, device, dtype, operation, *items)
    else:
        inputs = Inputs(op, first.backend, first.device if device is None else device, dtype, operation)

    def moved(tensor: CsrTensor[Any]) -> Parts:
        parts = tensor._stored
        if backend is not None and tensor.backend != inputs.context.backend:
            parts = transfer.to_backend(*parts, backend, inputs.device)
        elif device is not None:
            parts = transfer.to_device(*parts, inputs.device)
        return parts if dtype is None else elementwise.astype(*parts, dtype, op)

    tensors = {at: moved(item) for at, item in enumerate(items) if isinstance(item, CsrTensor)}

    def converted(item: Any) -> Parts:
        if tensors and isinstance(item, list | tuple):
            like = tensors[min(tensors)]
            item = item if masks.is_mask(*like) else inputs.numbers_like("a block", item, like[1])
        own = Inputs(op, inputs.context.backend, inputs.device, dtype, "none")
        sparse = not is_array(item) and native.is_scipy(item)
        return own.finish(native.from_scipy(own, item) if sparse else formats.from_dense(own, item))

    blocks = [tensors[at] if at in tensors else converted(item) for at, item in enumerate(items)]
    for block, _ in blocks:
        blocks[0][0].check_compatible(op, block)
    return inputs, blocks
