"""Sparse linear algebra with one contract across array libraries."""

from ._checked import checked
from ._coo import Assembler, spmm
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
from ._io.files import load, save
from ._memory_space import MemorySpace
from ._protocol import Backend, CsrAddition, SparseOps
from ._registry import available_backends, get_backend, register_backend
from ._stacking import block_diag, diag, eye, hstack, vstack
from ._structured.einsum import einsum
from ._structured.tensor import StructuredTensor
from ._tensor import CsrTensor
from ._threads import set_num_threads

__version__ = "0.1.0"

__all__ = [
    "Assembler",
    "Backend",
    "BackendError",
    "CsrAddition",
    "CsrData",
    "CsrTensor",
    "DTypeError",
    "DeviceError",
    "FormatError",
    "MemorySpace",
    "ShapeError",
    "SizeError",
    "SparseError",
    "SparseIndexError",
    "SparseOps",
    "StructuredTensor",
    "UnsupportedError",
    "available_backends",
    "block_diag",
    "checked",
    "diag",
    "einsum",
    "eye",
    "get_backend",
    "hstack",
    "load",
    "register_backend",
    "save",
    "set_num_threads",
    "spmm",
    "vstack",
]

# Tracebacks and pickles then name the public path. Methods follow their class, or doctest would skip them.
for _member in (
    *(member for kind in (CsrTensor, StructuredTensor) for member in (kind, *vars(kind).values())),
    *(globals()[name] for name in __all__ if name.endswith("Error")),
):
    _member = getattr(_member, "__func__", _member)
    if callable(_member):
        _member.__module__ = __name__
del _member
