"""The backend's array namespace: that of `array_api_compat`, but for what fails under torch's modes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch
from array_api_compat import torch as _standard
from array_api_compat.torch import *  # noqa: F403
from torch import Tensor


def conj(x: Tensor, /) -> Tensor:
    # `vmap` has no rule for `conj_physical`.
    if not torch.compiler.is_compiling() and torch._C._are_functorch_transforms_active():
        return x.conj().resolve_conj()
    return torch.conj_physical(x)


def _joined(join: Callable[..., Tensor], arrays: Sequence[Tensor], axis: Any) -> Tensor:
    if arrays[0].dtype not in (torch.float16, torch.bfloat16) or arrays[0].is_meta:
        return join(arrays, axis=axis)
    # Autocast refuses to join arrays in the half precision that is not its own.
    with torch.autocast(arrays[0].device.type, enabled=False):
        return join(arrays, axis=axis)


def concat(arrays: Sequence[Tensor], /, *, axis: int | None = 0) -> Tensor:
    return _joined(_standard.concat, arrays, axis)


def stack(arrays: Sequence[Tensor], /, *, axis: int = 0) -> Tensor:
    return _joined(_standard.stack, arrays, axis)
