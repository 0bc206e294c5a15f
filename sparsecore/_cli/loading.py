"""How `info` and `convert` read their file."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._contract.errors import DTypeError
from .._csr.tensor import CsrTensor
from .._io.files import load


def load_matrix(command: str, file: str, dtype: str | None) -> CsrTensor[Any]:
    with np.errstate(over="raise"):
        try:
            # SciPy's kernels need no compiling, which would take longer than the whole job.
            return load(file, "scipy", dtype=dtype)
        except FloatingPointError:
            raise DTypeError(f"{command}: {file} has a value too large for {dtype or 'its dtype'}.") from None
