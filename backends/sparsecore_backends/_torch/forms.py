"""What a bound call may take on trust about tensors. This runs on every call, so each test in it counts."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import torch
from torch import _C
from torch.autograd import forward_ad
from torch.compiler import is_dynamo_compiling

from .native import reach

_PLAIN = torch.Tensor, torch.nn.Parameter
_PRE_DISPATCH = _C.DispatchKey.PreDispatch
_frame_watcher = _C._dynamo.eval_frame.get_eval_frame_callback


def layout_of(tensor: Any) -> Hashable | None:
    """Return the strides, or True if they are C's. None unless the numbers lie in memory as they are, and all there."""
    if type(tensor) not in _PLAIN:
        return None
    try:
        address = tensor.data_ptr()
    except RuntimeError:
        # It is sparse, or a transform's.
        return None
    size, is_packed = tensor.itemsize, tensor.is_contiguous()
    if tensor.is_neg() or (size > 4 and tensor.is_conj()):
        return None
    # Sharding tools shrink a parameter's storage between uses.
    needed = tensor.storage_offset() * size + (tensor.nbytes if is_packed else reach(tensor) * size)
    if not address or address % size or tensor.untyped_storage().nbytes() < needed:
        return None
    return is_packed or tensor.stride()  # type: ignore[no-any-return]


def form_of(*operands: Any) -> Hashable | None:
    """There is none while anything watches torch's operations, as it would not see a kernel."""
    if (
        is_dynamo_compiling()
        or _frame_watcher()
        or _C._len_torch_dispatch_stack()
        or _C._dispatch_tls_is_dispatch_key_included(_PRE_DISPATCH)
        or _C._are_functorch_transforms_active()
        or _C._is_tracing()
        or forward_ad._current_level >= 0
        or _C._is_any_autocast_enabled()
    ):
        return None
    form: tuple[Any, ...] = ()
    for tensor in operands:
        if (layout := layout_of(tensor)) is None or not ((is_cpu := tensor.is_cpu) or tensor.is_cuda):
            return None
        is_recorded = tensor.requires_grad and torch.is_grad_enabled()
        # What is derived from such a tensor, even a view, may not be recorded.
        if is_recorded and (tensor.is_inference() or torch.is_inference_mode_enabled()):
            return None
        form += tensor.dtype, tensor.shape, layout, "cpu" if is_cpu else tensor.get_device(), is_recorded
    return form
