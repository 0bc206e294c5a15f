"""The builds of our CUDA sources."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from sparsecore.toolkit import DTYPES, STANDARD_DTYPES

SOURCES = Path(__file__).with_name("source")
VECTOR_BYTES = 16
SDDMM_ENTRIES = 4
SIGNS = {"sum": 0, "max": 1, "min": -1}

_VALUE_TYPES = {
    "float16": "Half",
    "bfloat16": "BFloat16",
    "float32": "float",
    "float64": "double",
    "complex64": "Complex<float>",
    "complex128": "Complex<double>",
}


class Program(NamedTuple):
    """A source file for one dtype and index width, with its other macros."""

    file: str
    dtype: str
    wide_indices: bool
    macros: tuple[tuple[str, int], ...] = ()

    def text(self) -> str:
        """Return the whole translation unit, which includes nothing."""
        macros = [("VALUE", _VALUE_TYPES[self.dtype]), ("INDEX", "Size" if self.wide_indices else "int"), *self.macros]
        common, own = ((SOURCES / name).read_text(encoding="utf-8") for name in ("common.cuh", self.file))
        included = f'#line 1 "common.cuh"\n{common}#line 1 "{self.file}"\n' + own.replace('#include "common.cuh"', "")
        return "".join(f"#define {name} {value}\n" for name, value in macros) + included


def vector_length(dtype: str, width: int) -> int:
    """Return how many elements of a dense row a thread moves at once."""
    full = VECTOR_BYTES // DTYPES[dtype].item_size
    return 1 if width % full else full


def matmul(dtype: str, wide_indices: bool, vector: int, op: str) -> Program:
    return Program("matmul.cu", dtype, wide_indices, (("VECTOR", vector), ("SIGN", SIGNS[op])))


def sddmm(dtype: str, wide_indices: bool, vector: int) -> Program:
    return Program("sddmm.cu", dtype, wide_indices, (("VECTOR", vector), ("ENTRIES", SDDMM_ENTRIES)))


def sampled_sparse_matmul(dtype: str, wide_indices: bool) -> Program:
    return Program("sampled_sparse_matmul.cu", dtype, wide_indices)


def add(dtype: str, wide_indices: bool) -> Program:
    return Program("add.cu", dtype, wide_indices)


def softmax(dtype: str, wide_indices: bool, derivative: bool) -> Program:
    return Program("softmax.cu", dtype, wide_indices, (("DERIVATIVE", int(derivative)),))


def every_program() -> Iterator[Program]:
    for dtype, wide in itertools.product(_VALUE_TYPES, (False, True)):
        real = not dtype.startswith("complex")
        for vector in sorted({1, VECTOR_BYTES // DTYPES[dtype].item_size}):
            yield from (matmul(dtype, wide, vector, op) for op in (SIGNS if real else ["sum"]))
            yield sddmm(dtype, wide, vector)
        yield add(dtype, wide)
        # Duplicates are summed before a masked product, so half precision reaches it as float32.
        if dtype in STANDARD_DTYPES:
            yield sampled_sparse_matmul(dtype, wide)
        if real:
            yield from (softmax(dtype, wide, derivative) for derivative in (False, True))
