"""Building handles, and reading them back."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from sparsecore._dtypes import STANDARD_DTYPES
from sparsecore._registry import AnyBackend

from .._cases import WORKED_EXAMPLE, Draw, medium_cases, small_cases, wide_cases
from .._inputs import Dense, Handle, Host, Input
from ..probe import Probe
from .calls import probe, with_inputs
from .catalogue import ONCE, Cases, check


def _cases() -> dict[str, Handle]:
    return small_cases() | medium_cases() | wide_cases()


@check("csr_from_data", 1, 16, dtypes=(*STANDARD_DTYPES, "float16"))
def entries(dtype: str, backend: AnyBackend) -> Cases:
    built = "ops.csr_from_data(sc.CsrData(indptr, indices, values, shape, base), device)"
    for name, a in _cases().items():
        values = Draw(name, dtype, 1.0).dense(a.nnz).array
        values[1::3], values[4::7] = 0, np.nan
        for base in (0, 1):
            inputs: dict[str, Input] = {
                "indptr": Host(a.indptr + base),
                "indices": Host(a.indices + base),
                "values": Host(values),
                "shape": a.shape,
                "base": base,
            }
            yield f"{name}, index base {base}", Probe(f"(pattern(h := {built}), ops.csr_values(h))", inputs, dtype)


@check("csr_from_data", 16, dtypes=ONCE)
def integers(dtype: str, backend: AnyBackend) -> Cases:
    values = "ops.csr_values(ops.csr_from_data(sc.CsrData([0, 2], [1, 0], values, (1, 2)), device))"
    expression = f"((v := {values}).dtype == xp.asarray(0.0).dtype, xp.astype(v, xp.float32))"
    for host in (np.array([3, -4]), np.array([True, False])):
        yield f"{host.dtype} values", Probe(expression, {"values": Host(host)})


@check("csr_from_indices", 1, 7, 16, aspect="entries", dtypes=ONCE)
def from_indices(dtype: str, backend: AnyBackend) -> Cases:
    expression = "pattern(ops.csr_from_indices(indptr, indices, shape))"
    for name, a in _cases().items():
        for width in ("int64", "int32") if a.shape[1] < 2**31 else ("int64",):
            for layout in ("C", "strided"):
                arrays = {key: Dense(getattr(a, key).astype(width), layout) for key in ("indptr", "indices")}
                yield f"{name}, {layout} {width}", Probe(expression, {**arrays, "shape": a.shape})


@check("csr_indices", 7, dtypes=ONCE)
def index_width(dtype: str, backend: AnyBackend) -> Cases:
    handles = ["A", "ops.csr_add_prepare(A, A).output", "ops.csr_product_pattern(B, A)"]
    for name, a in ({"worked example": WORKED_EXAMPLE} | wide_cases()).items():
        selector = Handle(np.array([0, 1]), np.array([0]), (1, a.shape[0]))
        for handle in [*handles, *["ops.csr_transpose_with_permutation(A)[0]"] * (a is WORKED_EXAMPLE)]:
            for origin in ("data", "indices"):
                yield (
                    name,
                    Probe(f"bits(ops.csr_indices({handle})[1])", {"A": replace(a, origin=origin), "B": selector}),
                )


@check("csr_indices", 12, dtypes=ONCE)
def ownership(dtype: str, backend: AnyBackend) -> Cases:
    transpose = "ops.csr_transpose_with_permutation(A)"
    for case, expression in {
        "writing what csr_indices returns": "(scribble(*ops.csr_indices(A)), pattern(A))",
        "writing a permutation": f"(scribble({transpose}[1]), {transpose}[1], pattern({transpose}[0]))",
        "writing a plan": "(scribble(ops.csr_add_prepare(A, A).left_entries), ops.csr_add_prepare(A, A).left_entries)",
    }.items():
        yield case, Probe(expression, {"A": WORKED_EXAMPLE})


@check("csr_shape", 16, aspect="entries", dtypes=ONCE)
def shape(dtype: str, backend: AnyBackend) -> Cases:
    return ((name, Probe("(s := ops.csr_shape(A), isinstance(s, tuple))", {"A": a})) for name, a in _cases().items())


@check("csr_nnz", 1, 16, aspect="entries", dtypes=ONCE)
def nnz(dtype: str, backend: AnyBackend) -> Cases:
    return ((name, Probe("ops.csr_nnz(A)", {"A": a})) for name, a in _cases().items())


@check("csr_values", 16, aspect="entries")
def values(dtype: str, backend: AnyBackend) -> Cases:
    draw = Draw("values", dtype)
    for name, a in small_cases().items():
        yield name, replace(probe("ops.csr_values(A)", draw, A=a), dtype=draw.host_dtype)


@check("csr_values", 16, dtypes=ONCE)
def derived(dtype: str, backend: AnyBackend) -> Cases:
    """Zeros, in any supported dtype."""
    square, bare = small_cases()["square, unsorted"], replace(WORKED_EXAMPLE, origin="indices")
    for handle in (
        "B",
        "ops.csr_transpose_with_permutation(B)[0]",
        "ops.csr_add_prepare(A, A).output",
        "ops.csr_product_pattern(A, A)",
    ):
        expression = f"(ops.csr_validate_values(h := {handle}, ops.csr_values(h)), ops.csr_values(h) == 0)"
        yield handle, Probe(expression, {"A": square, "B": bare})


@check("csr_to_data", 1, 11, 16, aspect="entries")
def to_data(dtype: str, backend: AnyBackend) -> Cases:
    for name, a in _cases().items():
        draw = Draw(name, dtype, 1.0)
        numbers = draw.dense(a.nnz)
        numbers.array[1::3], numbers.array[4::7] = 0, np.inf
        expression = "(data := ops.csr_to_data(A, a), data.values.dtype == ops.to_host(a).dtype)"
        call = replace(probe(expression, draw, A=a, a=numbers), terms=0)
        yield name, call
        yield f"{name}, strided", with_inputs(call, a=replace(numbers, layout="strided"))
    one_based = "ops.csr_from_data(sc.CsrData([1, 3], [2, 1], None, (1, 2), 1), device)"
    yield "one-based input", Probe(f"ops.csr_to_data({one_based}, v)", {"v": Draw("v", dtype).dense(2)}, dtype)


@check("csr_to_device", 1, 16, aspect="entries")
def to_device(dtype: str, backend: AnyBackend) -> Cases:
    draw = Draw("to_device", dtype)
    for name, a in _cases().items():
        call = probe("(pattern(h := ops.csr_to_device(A, ops.csr_values(A).device)), ops.csr_values(h))", draw, A=a)
        yield name, replace(call, dtype=draw.host_dtype)
