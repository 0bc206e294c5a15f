"""Helpers for writing a backend. The built-in backends and the conformance suite use no others.

Validators
    `Validator` raises the errors that the contract asks of each method. `check_choice`, `resolve_device` and
    `type_name` serve a backend's own options and messages.
Size guards
    `require_memory` raises `SizeError`, and `host_memory` is the limit on the host.
Dtypes
    `DTYPES` describes each value dtype by name; `STANDARD_DTYPES` and `HALF_DTYPES` are its two kinds.
    `dtype_names` maps a library's dtypes to those names, and `index_dtype` chooses the width of indices.
Threads
    `thread_limit` is how many a kernel may use, and `limited_threads` lowers that for a while.
Index arrays
    `IndexOps` is the arithmetic of patterns, on any array-API namespace. `read_only` locks a NumPy array.
Accuracy
    `rounding_bound` is the error that the contract allows, and `first_difference` applies it.
Pickles
    `by_public_name` keeps a private module's name out of a pickle.
Types
    `Array`, `Device` and `Namespace` name what the array API has no static type for. `Shape` is `(rows, columns)`.
"""

from ._contract.aliases import Array, Device, Namespace, Shape
from ._contract.data import read_only
from ._contract.dtypes import DTYPES, HALF_DTYPES, STANDARD_DTYPES, dtype_names, index_dtype
from ._contract.pickling import by_public_name
from ._dispatch.threads import limited_threads, thread_limit
from ._pattern.index_ops import IndexOps
from ._validate.agreement import first_difference, rounding_bound
from ._validate.arrays import resolve_device, type_name
from ._validate.options import check_choice
from ._validate.sizes import host_memory, require_memory
from ._validate.validator import Validator

__all__ = [
    "DTYPES",
    "HALF_DTYPES",
    "STANDARD_DTYPES",
    "Array",
    "Device",
    "IndexOps",
    "Namespace",
    "Shape",
    "Validator",
    "by_public_name",
    "check_choice",
    "dtype_names",
    "first_difference",
    "host_memory",
    "index_dtype",
    "limited_threads",
    "read_only",
    "require_memory",
    "resolve_device",
    "rounding_bound",
    "thread_limit",
    "type_name",
]
