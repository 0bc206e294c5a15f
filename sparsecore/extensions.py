"""What a backend may implement beside `SparseOps`, and the primitives that those Protocols work with.

Each method is optional on its own. Without a kernel, a generic one runs. `Autodiff`, `Devices` and `Interop` tell
sparsecore what it cannot work out, and their methods' bodies are the defaults.

The methods are looked up once, when a backend is first used. `capabilities_of` shows what was found.

The frontend is the package `sparsecore`, which calls the backend. A context is its object for one backend: a hook
passes it on, and may read its `xp` and `backend`.
"""

from ._contract.optional import Extremes, Krylov, Lines, NativeArrays, Plans, Routes, Softmax, Sort, Subsets, Transfer
from ._contract.primitive import PRIMITIVES, Derivative, Primitive
from ._dispatch.context import capabilities_of
from ._dispatch.library import Autodiff, Devices, Interop
from ._io.constants import dump_constant, load_constant
from ._pattern.pattern import Pattern
from ._primitives.derivatives import Unsaved, adjoint, adjoints, reads, tangent
from ._structured.skeleton import Skeleton, split

__all__ = [
    "PRIMITIVES",
    "Autodiff",
    "Derivative",
    "Devices",
    "Extremes",
    "Interop",
    "Krylov",
    "Lines",
    "NativeArrays",
    "Pattern",
    "Plans",
    "Primitive",
    "Routes",
    "Skeleton",
    "Softmax",
    "Sort",
    "Subsets",
    "Transfer",
    "Unsaved",
    "adjoint",
    "adjoints",
    "capabilities_of",
    "dump_constant",
    "load_constant",
    "reads",
    "split",
    "tangent",
]
