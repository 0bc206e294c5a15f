"""Building handles, and reading them back."""

from __future__ import annotations

import itertools
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

import sparsecore as sc
from sparsecore.toolkit import STANDARD_DTYPES, Array, Device

from ..._engine.calling import Call, Namespace, Pattern, Results, Shape
from ..._engine.combinators import Piped
from ..._engine.helpers import pattern_parts, scribble
from ..._engine.inputs import Dense, Handle, Host, Input, Layout
from ..._engine.probing import Probe
from ..._engine.target import Ops
from .. import methods
from ..builders import probe, stored_values_probe, with_inputs
from ..cases import WORKED_EXAMPLE, Draw, from_rows, medium_cases, small_cases, wide_cases
from ..catalogue import ONCE, Cases, check


def _all_cases() -> dict[str, Handle]:
    return small_cases() | medium_cases() | wide_cases()


def from_data(
    ops: Ops, device: Device, indptr: NDArray[Any], indices: NDArray[Any], values: NDArray[Any], shape: Shape, base: int
) -> Results:
    handle = ops.csr_from_data(sc.CsrData(indptr, indices, values, shape, base), device)
    return pattern_parts(ops, handle), ops.csr_values(handle)


@check("csr_from_data", 1, 16, aspect="entries", dtypes=(*STANDARD_DTYPES, "float16"))
def from_data_cases(dtype: str, backend: Ops) -> Cases:
    for name, pattern in _all_cases().items():
        values = Draw(name, dtype, scale=1.0).dense(pattern.nnz).array
        values[1::3] = 0
        values[4::7] = np.nan
        for base in (0, 1):
            inputs: dict[str, Input] = {
                "indptr": Host(pattern.indptr + base),
                "indices": Host(pattern.indices + base),
                "values": Host(values),
                "shape": pattern.shape,
                "base": base,
            }
            yield f"{name}, index base {base}", Probe(from_data, inputs, dtype)


def from_integer_data(ops: Ops, xp: Namespace, device: Device, values: NDArray[Any]) -> Results:
    handle = ops.csr_from_data(sc.CsrData([0, 2], [1, 0], values, (1, 2)), device)
    stored = ops.csr_values(handle)
    has_default_dtype = stored.dtype == xp.asarray(0.0).dtype
    return has_default_dtype, xp.astype(stored, xp.float32)


@check("csr_from_data", 16, dtypes=ONCE)
def integers(dtype: str, backend: Ops) -> Cases:
    for host in (np.array([3, -4]), np.array([True, False])):
        yield f"{host.dtype} values", Probe(from_integer_data, {"values": Host(host)})


def from_indices(ops: Ops, indptr: Array, indices: Array, shape: Shape) -> dict[str, Any]:
    return pattern_parts(ops, ops.csr_from_indices(indptr, indices, shape))


@check("csr_from_indices", 1, 7, 16, aspect="entries", dtypes=ONCE)
def from_indices_cases(dtype: str, backend: Ops) -> Cases:
    layouts: tuple[Layout, ...] = ("C", "strided")
    for name, pattern in _all_cases().items():
        widths = ("int64", "int32") if pattern.shape[1] < 2**31 else ("int64",)
        for width, layout in itertools.product(widths, layouts):
            inputs: dict[str, Input] = {
                "indptr": Dense(pattern.indptr.astype(width), layout),
                "indices": Dense(pattern.indices.astype(width), layout),
                "shape": pattern.shape,
            }
            yield f"{name}, {layout} {width}", Probe(from_indices, inputs)


def index_bits(ops: Ops, xp: Namespace, A: Pattern) -> object:
    _, indices = ops.csr_indices(A)
    return xp.iinfo(indices.dtype).bits


def union_with_itself(ops: Ops, A: Pattern) -> Pattern:
    return ops.csr_add_prepare(A, A).output


def product_with_itself(ops: Ops, A: Pattern) -> Pattern:
    return ops.csr_product_pattern(A, A)


def selected_rows(ops: Ops, A: Pattern, B: Pattern) -> Pattern:
    return ops.csr_product_pattern(B, A)


@check("csr_indices", 7, dtypes=ONCE)
def index_width(dtype: str, backend: Ops) -> Cases:
    for name, pattern in ({"worked example": WORKED_EXAMPLE} | wide_cases()).items():
        calls: list[Call] = [
            index_bits,
            Piped(union_with_itself, "A", index_bits),
            Piped(selected_rows, "A", index_bits),
        ]
        # The transpose of a wide pattern has too many rows to store.
        if pattern is WORKED_EXAMPLE:
            calls.append(Piped(methods.transposed_handle, "A", index_bits))
        first_row = from_rows(pattern.shape[0], [0])
        for call in calls:
            for origin in ("data", "indices"):
                yield name, Probe(call, {"A": replace(pattern, origin=origin), "B": first_row})


def after_writing_indices(ops: Ops, A: Pattern) -> dict[str, Any]:
    scribble(ops, *ops.csr_indices(A))
    return pattern_parts(ops, A)


def after_writing_a_permutation(ops: Ops, A: Pattern) -> Results:
    _, written = ops.csr_transpose_with_permutation(A)
    scribble(ops, written)
    _, permutation = ops.csr_transpose_with_permutation(A)
    handle, _ = ops.csr_transpose_with_permutation(A)
    return permutation, pattern_parts(ops, handle)


def after_writing_a_plan(ops: Ops, A: Pattern) -> Array:
    scribble(ops, ops.csr_add_prepare(A, A).left_entries)
    return ops.csr_add_prepare(A, A).left_entries


@check("csr_indices", 12, dtypes=ONCE)
def ownership(dtype: str, backend: Ops) -> Cases:
    yield "writing what csr_indices returns", Probe(after_writing_indices, {"A": WORKED_EXAMPLE})
    yield "writing a permutation", Probe(after_writing_a_permutation, {"A": WORKED_EXAMPLE})
    yield "writing a plan", Probe(after_writing_a_plan, {"A": WORKED_EXAMPLE})


def shape_as_a_tuple(ops: Ops, A: Pattern) -> Results:
    shape = ops.csr_shape(A)
    return shape, isinstance(shape, tuple)


@check("csr_shape", 16, aspect="entries", dtypes=ONCE)
def shape_cases(dtype: str, backend: Ops) -> Cases:
    for name, pattern in _all_cases().items():
        yield name, Probe(shape_as_a_tuple, {"A": pattern})


def nnz(ops: Ops, A: Pattern) -> int:
    return ops.csr_nnz(A)


@check("csr_nnz", 1, 16, aspect="entries", dtypes=ONCE)
def nnz_cases(dtype: str, backend: Ops) -> Cases:
    for name, pattern in _all_cases().items():
        yield name, Probe(nnz, {"A": pattern})


@check("csr_values", 16, aspect="entries")
def values_cases(dtype: str, backend: Ops) -> Cases:
    for name, pattern in small_cases().items():
        yield name, stored_values_probe(methods.stored_values, pattern, dtype)


def holds_valid_zeros(ops: Ops, A: Pattern) -> Results:
    """The zeros may have any supported dtype."""
    return methods.validate_values(ops, A, ops.csr_values(A)), ops.xp.equal(ops.csr_values(A), 0)


@check("csr_values", 16, dtypes=ONCE)
def derived(dtype: str, backend: Ops) -> Cases:
    """A handle that was not built from values reports zeros."""
    bare = replace(WORKED_EXAMPLE, origin="indices")
    square = small_cases()["square, unsorted"]
    yield "from indices", Probe(holds_valid_zeros, {"A": bare})
    yield "from indices, transposed", Probe(Piped(methods.transposed_handle, "A", holds_valid_zeros), {"A": bare})
    yield "a union", Probe(Piped(union_with_itself, "A", holds_valid_zeros), {"A": square})
    yield "a product", Probe(Piped(product_with_itself, "A", holds_valid_zeros), {"A": square})


def to_data_keeping_the_dtype(ops: Ops, A: Pattern, a: Array) -> Results:
    data = ops.csr_to_data(A, a)
    return data, data.values.dtype == ops.to_host(a).dtype


def one_based_to_data(ops: Ops, device: Device, v: Array) -> sc.CsrData:
    handle = ops.csr_from_data(sc.CsrData([1, 3], [2, 1], None, (1, 2), index_base=1), device)
    return ops.csr_to_data(handle, v)


@check("csr_to_data", 1, 11, 16, aspect="entries")
def to_data_cases(dtype: str, backend: Ops) -> Cases:
    for name, pattern in _all_cases().items():
        draw = Draw(name, dtype, scale=1.0)
        values = draw.dense(pattern.nnz)
        values.array[1::3] = 0
        values.array[4::7] = np.inf
        base = probe(to_data_keeping_the_dtype, draw, {"A": pattern, "a": values})
        yield name, base
        yield f"{name}, strided", with_inputs(base, {"a": replace(values, layout="strided")})
    yield "one-based input", Probe(one_based_to_data, {"v": Draw("v", dtype).dense(2)}, dtype)


def to_its_own_device(ops: Ops, A: Pattern) -> Results:
    moved = ops.csr_to_device(A, ops.csr_values(A).device)
    return pattern_parts(ops, moved), ops.csr_values(moved)


@check("csr_to_device", 1, 16, aspect="entries")
def to_device_cases(dtype: str, backend: Ops) -> Cases:
    for name, pattern in _all_cases().items():
        yield name, stored_values_probe(to_its_own_device, pattern, dtype)
