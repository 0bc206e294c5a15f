"""Sparse linear algebra with one contract across array libraries."""

from typing import TYPE_CHECKING as _TYPE_CHECKING

from . import linalg as linalg
from ._contract import public_names as _public_names
from ._contract.data import CsrData
from ._contract.errors import (
    BackendError,
    DeviceError,
    DTypeError,
    FormatError,
    OptionError,
    ShapeError,
    SizeError,
    SolveError,
    SparseError,
    SparseIndexError,
    UnsupportedError,
)
from ._contract.memory_space import MemorySpace
from ._contract.protocol import Backend, CsrAddition, SparseOps
from ._csr import hints as _hints
from ._csr.building.assembler import Assembler
from ._csr.building.diagonals import diag, diags, eye
from ._csr.building.kronecker import kron
from ._csr.building.sampling import random
from ._csr.building.spmm import spmm
from ._csr.building.stacking import block_diag, bmat, hstack, vstack
from ._csr.tensor import CsrTensor
from ._dispatch.registry import available_backends, get_backend, register_backend
from ._dispatch.threads import set_num_threads
from ._io.files import load, save
from ._primitives.checked.backend import checked
from ._structured.einsum import einsum
from ._structured.tensor import StructuredTensor

__version__ = "0.3.0"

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
    "OptionError",
    "ShapeError",
    "SizeError",
    "SolveError",
    "SparseError",
    "SparseIndexError",
    "SparseOps",
    "StructuredTensor",
    "UnsupportedError",
    "available_backends",
    "block_diag",
    "bmat",
    "checked",
    "diag",
    "diags",
    "einsum",
    "eye",
    "get_backend",
    "hstack",
    "kron",
    "load",
    "random",
    "register_backend",
    "save",
    "set_num_threads",
    "spmm",
    "vstack",
]

_public_names.adopt(__name__, [globals()[name] for name in __all__], [Assembler, CsrTensor, StructuredTensor])
_public_names.keep_released_paths(__name__)

if not _TYPE_CHECKING:
    # A type checker would take every misspelt name for an attribute.
    def __getattr__(name: str) -> object:
        raise _hints.missing_function(__name__, name)
