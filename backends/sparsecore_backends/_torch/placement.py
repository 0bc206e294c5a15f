"""Tensors in main, pinned and GPU memory. Every copy is differentiable."""

from __future__ import annotations

import torch
from torch import Tensor

from sparsecore import MemorySpace

from .._kernels.cuda.copies import QueuedCopy, require_space


def memory_space(tensor: Tensor) -> MemorySpace:
    if tensor.device.type != "cpu":
        return MemorySpace.gpu(tensor.device.index or 0)
    return MemorySpace.pinned() if torch.cuda.is_available() and tensor.is_pinned() else MemorySpace.main()


def _pageable(tensor: Tensor) -> Tensor:
    # This may run later, in another mode than the copy that it completes.
    with torch.inference_mode(False), torch.enable_grad():
        return tensor.clone()


def start_copy(tensor: Tensor, space: MemorySpace) -> QueuedCopy:
    require_space("torch", space, torch.cuda.device_count())
    # torch would apply a pending conjugation on the host, before the copy has ended.
    tensor = tensor.resolve_conj().resolve_neg()
    if space.index is not None:
        # The device copies by itself only from pinned memory.
        source = tensor.contiguous().pin_memory() if tensor.device.type == "cpu" else tensor
        device = torch.device("cuda", space.index)
        copy, event = source.to(device, non_blocking=True), _event(device)
        return QueuedCopy(
            source,
            copy,
            event.query,
            event.synchronize,
            order=lambda: torch.cuda.current_stream(device).wait_event(event),
        )
    if not tensor.is_cuda:
        return QueuedCopy(
            None, tensor.cpu().contiguous().pin_memory() if space.kind == "pinned" else tensor.cpu().clone()
        )
    # Without blocking, torch copies into pinned memory.
    copy, event = tensor.to("cpu", non_blocking=True), _event(tensor.device)
    return QueuedCopy(tensor, copy, event.query, event.synchronize, finish=_pageable if space.kind == "main" else None)


def _event(device: torch.device) -> torch.cuda.Event:
    event: torch.cuda.Event = torch.cuda.current_stream(device).record_event()
    return event
