"""Sparse linear algebra with one contract across array libraries."""

from ._checked import checked
from ._data import CsrData
from ._errors import (
    BackendError,
    DeviceError,
    DTypeError,
    FormatError,
    ShapeError,
    SizeError,
    SparseError,
    SparseIndexError,
    UnsupportedError,
)
from ._io.files import load
from ._protocol import Backend, CsrAddition, SparseOps
from ._registry import available_backends, get_backend, register_backend
from ._tensor import CsrTensor
from ._threads import set_num_threads

__version__ = "0.1.0"

__all__ = [
    "Backend",
    "BackendError",
    "CsrAddition",
    "CsrData",
    "CsrTensor",
    "DTypeError",
    "DeviceError",
    "FormatError",
    "ShapeError",
    "SizeError",
    "SparseError",
    "SparseIndexError",
    "SparseOps",
    "UnsupportedError",
    "available_backends",
    "checked",
    "get_backend",
    "load",
    "register_backend",
    "set_num_threads",
]

# Tracebacks then show the public path.
for _name in __all__:
    if _name.endswith("Error"):
        globals()[_name].__module__ = __name__
del _name
