"""A Matrix Market coordinate file, with every value exact."""

from __future__ import annotations

from typing import BinaryIO

import numpy as np

from .._contract.data import CsrData
from .._pattern.index_ops import IndexOps

_BLOCK_ENTRIES = 1 << 16


def write_mtx(stream: BinaryIO, data: CsrData) -> None:
    is_complex = data.values.dtype.kind == "c"
    banner = f"%%MatrixMarket matrix coordinate {'complex' if is_complex else 'real'} general"
    stream.write(f"{banner}\n{data.shape[0]} {data.shape[1]} {len(data.indices)}\n".encode())
    parts = [data.values.real, data.values.imag] if is_complex else [data.values]
    columns = [IndexOps(np).entry_rows(data.indptr) + 1, data.indices + np.int64(1), *parts]
    # The format has no dtypes. `repr` gives the shortest text for the double that equals each value.
    line = " ".join(["%r"] * len(columns)) + "\n"
    for start in range(0, len(data.indices), _BLOCK_ENTRIES):
        block = zip(*(column[start : start + _BLOCK_ENTRIES].tolist() for column in columns), strict=True)
        stream.write("".join(map(line.__mod__, block)).encode())
