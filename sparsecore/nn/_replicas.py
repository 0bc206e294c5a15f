"""DDP copies rank 0's parameters to the others, but not patterns. So they are compared as it wraps a model."""

from __future__ import annotations

import weakref
from typing import Any

import torch
from torch.nn.parallel import DistributedDataParallel

from ._agreement import require_equal_patterns

living: weakref.WeakSet[Any] = weakref.WeakSet()
"""Every `CsrParameter`. torch's `replicate` hands DDP a bare list of parameters, whose modules must be found."""

_shared_by: weakref.WeakKeyDictionary[DistributedDataParallel, list[Any]] = weakref.WeakKeyDictionary()


def is_replicated(module: torch.nn.Module) -> bool:
    return any(module in shared for shared in _shared_by.values())


def _owners(model: torch.nn.Module, local: set[str]) -> list[Any]:
    """Return the `CsrParameter` of each parameter that has one, in an order that all ranks agree on."""
    inside = [module for module in model.modules() if module in living]
    # One that is still being built, or whose constructor raised, has no pattern.
    modules = inside or [module for module in list(living) if "_pattern" in vars(module)]
    owners: dict[int, list[Any]] = {}
    for module in modules:
        for parameter in module.parameters():
            owners.setdefault(id(parameter), []).append(module)
    shared = [parameter for name, parameter in model.named_parameters() if name not in local]
    return [module for parameter in shared for module in owners.get(id(parameter), [])]


def _on_wrapping(wrapper: Any, attribute: str, model: Any) -> None:
    if not isinstance(wrapper, DistributedDataParallel) or attribute != "module":
        return
    names = {module: name for name, module in model.named_modules() if module in living}
    # DDP leaves these to each rank.
    local = wrapper.parameters_to_ignore
    # It would otherwise broadcast the fingerprints before each call, and a rank that evaluates alone would wait.
    local.update(f"{name}._fingerprint".lstrip(".") for name in names.values())
    if shared := _owners(model, local):
        where = f"DistributedDataParallel: among the CsrParameters {[names.get(module, module) for module in shared]}"
        require_equal_patterns(where, [module._pattern for module in shared], shared[0].device, wrapper.process_group)
        _shared_by[wrapper] = shared


def watch_replicas() -> None:
    """torch calls the hook whenever a module is given a child, and DDP has no other."""
    torch.nn.modules.module.register_module_module_registration_hook(_on_wrapping)
