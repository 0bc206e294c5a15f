"""When torch must see its own operations, and not our kernels."""

from __future__ import annotations

import torch
from torch import Tensor


def runs_plainly() -> bool:
    """Tell whether no transform or tracer is at work."""
    return not (
        torch.compiler.is_compiling()
        or torch._C._are_functorch_transforms_active()
        or torch.autograd.forward_ad._current_level >= 0
        or torch._C._len_torch_dispatch_stack()
        # Tracers that work before dispatch are on a stack of their own.
        or torch._C._dispatch_tls_is_dispatch_key_included(torch._C.DispatchKey.PreDispatch)
        or torch._C._is_tracing()
    )


def is_plain_gradient(grad: Tensor) -> bool:
    """A backward pass may be transformed though its forward pass was not, as by `is_grads_batched=True`."""
    return runs_plainly() and not torch._C._functorch.is_legacy_batchedtensor(grad)
