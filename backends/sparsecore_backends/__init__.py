"""The built-in backends, and the base class for new ones. Each is imported on first use."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ._base.array_api import ArrayApiOps
    from ._cupy.backend import CupyBackend
    from ._numpy import NumpyBackend
    from ._reference import ReferenceBackend
    from ._scipy import ScipyBackend
    from ._torch.backend import TorchBackend

__all__ = ["ArrayApiOps", "CupyBackend", "NumpyBackend", "ReferenceBackend", "ScipyBackend", "TorchBackend"]

_MODULES = {
    "ArrayApiOps": "_base.array_api",
    "CupyBackend": "_cupy.backend",
    "NumpyBackend": "_numpy",
    "ReferenceBackend": "_reference",
    "ScipyBackend": "_scipy",
    "TorchBackend": "_torch.backend",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
