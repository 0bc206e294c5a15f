"""A Matrix Market coordinate file, with every value exact."""

from __future__ import annotations

from typing import BinaryIO

import numpy as np

from .._contract.data import CsrData
from .mtx_text import BOOLEAN_MARK

_BLOCK_ENTRIES = 1 << 16


def write_mtx(stream: BinaryIO, data: CsrData) -> None:
    is_complex = data.values.dtype.kind == "c"
    banner = f"%%MatrixMarket matrix coordinate {'complex' if is_complex else 'real'} general"
    values = data.values
    if values.dtype == bool:
        banner, values = f"{banner.replace('real', 'integer')}\n{BOOLEAN_MARK}", values.view(np.uint8)
    stream.write(f"{banner}\n{data.shape[0]} {data.shape[1]} {len(data.indices)}\n".encode())
    parts = [values.real, values.imag] if is_complex else [values]
    # The format has no dtypes. `repr` gives the shortest text for the double that equals each value.
    line = " ".join(["%r"] * (2 + len(parts))) + "\n"
    for start in range(0, len(data.indices), _BLOCK_ENTRIES):
        stop = min(start + _BLOCK_ENTRIES, len(data.indices))
        # Counted from 1, an entry's row is the number of rows that start at or before it.
        rows = np.searchsorted(data.indptr, np.arange(start, stop, dtype=data.indptr.dtype), side="right")
        columns = [rows, data.indices[start:stop] + np.int64(1), *(part[start:stop] for part in parts)]
        block = zip(*(column.tolist() for column in columns), strict=True)
        stream.write("".join(map(line.__mod__, block)).encode())
