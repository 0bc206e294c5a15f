"""`CsrTensor` on the backend, against `CsrTensor` on the reference. `groups.py` lists the operands."""

from __future__ import annotations

from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

import sparsecore as sc
from sparsecore.toolkit import HALF_DTYPES, STANDARD_DTYPES, Array, Device

from ..._engine.calling import Namespace, On, Results, Shape, Tensor
from ..._engine.helpers import restored, scribble
from ..._engine.inputs import Dense, Handle, Host, Input
from ..._engine.probing import Probe
from ..._engine.target import Ops
from ..builders import with_inputs
from ..cases import WORKED_EXAMPLE, Draw, wide_cases
from ..catalogue import ONCE, Cases, check
from ..groups import result_group, tensor_probe

building = result_group("CsrTensor building", 27)


@building
def from_csr(indptr: Array, indices: Array, a: Array, shape: Shape, on: On) -> Tensor:
    return sc.CsrTensor.from_csr(indptr, indices, a, shape, **on)


@building
def from_one_based_adjoint(xp: Namespace, indptr: Array, indices: Array, a: Array, shape: Shape, on: On) -> Tensor:
    indptr, indices = xp.add(indptr, 1), xp.add(indices, 1)
    return sc.CsrTensor.from_csr(indptr, indices, a, shape, index_base=1, operation="conjugate_transpose", **on)


@building
def from_coo(rows: Array, indices: Array, a: Array, shape: Shape, on: On) -> Tensor:
    return sc.CsrTensor.from_coo(rows, indices, a, shape, **on)


@building
def from_coo_keeping_duplicates(xp: Namespace, rows: Array, indices: Array, a: Array, shape: Shape, on: On) -> Tensor:
    return sc.CsrTensor.from_coo(xp.flip(rows), xp.flip(indices), a, shape, sum_duplicates=False, **on)


@building
def from_dense(S: Tensor, on: On) -> Tensor:
    return sc.CsrTensor.from_dense(S.to_dense(), **on)


@building
def from_another_tensor(ops: Ops, S: Tensor, a: Array) -> Results:
    handle, values = S.into_parts()
    return S.with_values(ops.xp.add(a, a)), S.to_device(S.device), sc.CsrTensor.from_parts(handle, values, ops)


def from_shuffled_coo(rows: Array, columns: Array, v: Array, shape: Shape, on: On) -> Tensor:
    return sc.CsrTensor.from_coo(rows, columns, v, shape, **on)


@check("CsrTensor building", 7, 27, dtypes=ONCE)
def sorting(dtype: str, backend: Ops) -> Cases:
    draw = Draw("sorting", dtype)
    long_cases = {
        "9,000 entries": draw.pattern((300, 200), 9000),
        "9,000 entries, all apart": Handle(np.arange(9001), np.arange(9000)[::-1], (9000, 9000)),
    }
    for name, pattern in (wide_cases() | long_cases).items():
        order = draw.rng.permutation(pattern.nnz)
        inputs: dict[str, Input] = {
            "rows": Dense(pattern.rows[order]),
            "columns": Dense(pattern.indices[order]),
            "v": draw.dense(pattern.nnz),
            "shape": pattern.shape,
        }
        yield name, Probe(from_shuffled_coo, inputs)


def from_host_arrays(indptr: NDArray[Any], indices: NDArray[Any], v: NDArray[Any], shape: Shape, on: On) -> Tensor:
    return sc.CsrTensor.from_csr(indptr, indices, v, shape, **on)


def from_data(indptr: NDArray[Any], indices: NDArray[Any], v: NDArray[Any], shape: Shape, on: On) -> Tensor:
    return sc.CsrTensor.from_data(sc.CsrData(indptr, indices, v, shape), **on)


def from_handle(
    ops: Ops, device: Device, indptr: NDArray[Any], indices: NDArray[Any], v: NDArray[Any], shape: Shape
) -> Tensor:
    handle = ops.csr_from_data(sc.CsrData(indptr, indices, v, shape), device)
    return sc.CsrTensor.from_handle(handle, ops)


def through_scipy(indptr: NDArray[Any], indices: NDArray[Any], v: NDArray[Any], shape: Shape, on: On) -> Tensor:
    tensor: Tensor = sc.CsrTensor.from_csr(indptr, indices, v, shape, **on)
    return sc.CsrTensor.from_scipy(tensor.to_scipy(), **on)


def from_indices_written_later(
    ops: Ops, device: Device, indptr: NDArray[Any], indices: NDArray[Any], v: NDArray[Any], shape: Shape
) -> Tensor:
    # As int32 they need no conversion, so a backend could keep this very array.
    placed = ops.from_host(indices.astype("int32"), device)
    tensor = sc.CsrTensor.from_csr(indptr, placed, v, shape, backend=ops, device=device)
    scribble(ops, placed)
    return tensor


@check("CsrTensor building", 12, 27, dtypes=STANDARD_DTYPES)
def host_input(dtype: str, backend: Ops) -> Cases:
    pattern = WORKED_EXAMPLE
    inputs: dict[str, Input] = {
        "indptr": Host(pattern.indptr),
        "indices": Host(pattern.indices),
        "v": Host(Draw("host", dtype).dense(pattern.nnz).array),
        "shape": pattern.shape,
    }
    for function in (from_host_arrays, from_data, from_handle, through_scipy, from_indices_written_later):
        yield "worked example", Probe(function, inputs, dtype)


other_formats = result_group("CsrTensor other formats", 27)


@other_formats
def from_csc(indptr: Array, indices: Array, a: Array, shape: Shape, on: On) -> Tensor:
    return sc.CsrTensor.from_csc(indptr, indices, a, shape[::-1], **on)


@other_formats
def from_bsr(indptr: Array, indices: Array, K: Array, shape: Shape, on: On) -> Tensor:
    return sc.CsrTensor.from_bsr(indptr, indices, K, (2 * shape[0], 3 * shape[1]), **on)


@other_formats
def from_fortran_bsr(xp: Namespace, indptr: Array, indices: Array, K: Array, shape: Shape, on: On) -> Tensor:
    indptr, indices = xp.add(indptr, 1), xp.add(indices, 1)
    return sc.CsrTensor.from_bsr(indptr, indices, K, (3 * shape[0], 2 * shape[1]), "F", index_base=1, **on)


@other_formats
def from_ell(xp: Namespace, indices: Array, a: Array, shape: Shape, on: On) -> Tensor:
    padding = xp.full_like(indices, -1)
    columns = xp.stack([padding, indices], axis=1)
    values = xp.stack([a, a], axis=1)
    return sc.CsrTensor.from_ell(columns, values, (a.shape[0], shape[1]), **on)


@other_formats
def assembled(rows: Array, indices: Array, a: Array, shape: Shape, on: On) -> Tensor:
    return sc.Assembler(rows, indices, shape, **on).assemble(a)


@other_formats
def eye_and_diag(a: Array, x: Array, shape: Shape, on: On) -> Results:
    return sc.eye(shape[0], dtype=a.dtype, **on), sc.diag(x, **on)


@other_formats
def stacks(S: Tensor, U: Tensor, W: Tensor) -> Results:
    return sc.vstack([S, U]), sc.hstack([S, U, S]), sc.block_diag([S, W])


native = result_group("CsrTensor other formats", 27, aspect="native", dtypes=STANDARD_DTYPES, needs="native_matrix")


@native
def through_native(S: Tensor, on: On) -> Tensor:
    return sc.CsrTensor.from_native(S.to_native(), **on)


reading = result_group("CsrTensor reading", 27)


@reading
def sparse_forms(S: Tensor) -> Results:
    return S.shape, S.nnz, S.is_canonical, S.to_data(index_base=1), S.to_coo(), S.to_csc()


@reading
def dense_forms(S: Tensor) -> Results:
    return S.to_dense(), S.to_dense("F"), S.to_dense(duplicates="last"), S.to_dense("F", "last"), S.scatter_add()


@reading
def copies(ops: Ops, device: Device, S: Tensor) -> Results:
    away: Tensor = S.to_backend("reference")
    back = away.to_backend(ops, device=device).astype(S.dtype)
    return deepcopy(S), restored(ops, S), back


structure = result_group("CsrTensor structure", 27)


@structure
def rearrangements(S: Tensor) -> Results:
    return S.T, S.H, S.T.T, S.coalesce(), -S


@structure
def after_releasing_plans(S: Tensor, Y: Array) -> Results:
    before = S.T
    size_is_an_int = type(S.plan_nbytes) is int
    S.release_plans()
    return before, size_is_an_int, S.T, S.transpose_matmul(Y)


@structure
def selections(xp: Namespace, S: Tensor, indices: Array) -> Results:
    return S.tril(), S.triu(1), S.tril(-9), S.filter(xp.equal(xp.remainder(indices, 2), 0))


indexing = result_group("CsrTensor indexing", 27)


@indexing
def slices_and_rows(S: Tensor, rows: Array) -> Results:
    return S[1:], S[::-2, 1::2], S[:, ::-1], S[rows]


@indexing
def columns_and_mask(xp: Namespace, S: Tensor, indices: Array, shape: Shape) -> Results:
    all_but_the_first = xp.greater(xp.arange(shape[0], device=S.device), 0)
    return S[:, xp.flip(indices)], S[all_but_the_first]


@indexing
def two_index_arrays(xp: Namespace, S: Tensor, rows: Array, indices: Array, shape: Shape) -> Results:
    negative_rows = xp.subtract(rows[:, None], shape[0])
    return S[rows, xp.flip(indices)], S[negative_rows, indices]


@indexing
def integer_indices(S: Tensor, shape: Shape) -> Results | None:
    if 0 in shape:
        return None
    return S[-1], S[:, 0], S[0, -1], S[0, [0, 0]]


reductions = result_group("CsrTensor reductions", 27)


@reductions
def sums_and_diagonal(S: Tensor) -> Results:
    return S.sum(), S.sum(0), S.sum(-1), S.diagonal()


dense_products = result_group("CsrTensor dense products", 27)


@dense_products
def products_on_both_sides(S: Tensor, x: Array, y: Array, X: Array, Y: Array) -> Results:
    # Not `Y.mT @ S`: an array library need not defer to its right operand.
    return S @ X, S @ x, S.__rmatmul__(Y.mT), S.transpose_matmul(Y), S.rmatvec(y)


@dense_products
def sampled_matmul(S: Tensor, X: Array, Y: Array) -> Tensor:
    return S.sampled_matmul(Y, X.mT)


def matmul(S: Tensor, X: Array) -> Array:
    return S @ X


@check("CsrTensor dense products", 6, 27)
def promotion(dtype: str, backend: Ops) -> Cases:
    base = tensor_probe(matmul, WORKED_EXAMPLE, Draw("promotion", dtype))
    promoted = {
        "int32": dtype,
        "bool": dtype,
        "complex128": "complex128",
        "float32": "float32" if dtype in HALF_DTYPES else dtype,
    }
    for other, result in promoted.items():
        if result in backend.dtypes:
            mixed = with_inputs(base, {"X": Dense(np.eye(3, dtype=other))})
            yield f"with {other}", replace(mixed, dtype=result)


sparse_products = result_group("CsrTensor sparse products", 27)


@sparse_products
def sparse_matmuls(S: Tensor, W: Tensor) -> Results:
    return S @ W, W @ S


@sparse_products
def sampled_sparse_matmul(S: Tensor, U: Tensor, W: Tensor) -> Tensor:
    return (S @ W).sampled_sparse_matmul(U, W)


sums = result_group("CsrTensor sums", 27)


@sums
def sum_and_difference(S: Tensor, U: Tensor) -> Results:
    return S + U, S - S


@sums
def add_scaled_by_plan(xp: Namespace, S: Tensor, U: Tensor, a: Array) -> Tensor:
    plan = S.with_values(xp.negative(a)).add_prepare(U)
    return S.add_scaled(U, 2, -0.5, plan=plan)


elementwise = result_group("CsrTensor elementwise", 27)


@elementwise
def against_a_dense_matrix(xp: Namespace, S: Tensor, G: Array) -> Results:
    return S.gather(G), S.mul_dense(G), S.mul_dense(xp.not_equal(G, 1))


@elementwise
def scalings(S: Tensor, a: Array, x: Array, y: Array, G: Array) -> Results:
    return S * 2, S / -4, S * x, S * y[:, None], S * x[None, :], S * G, S.mul_nnz(a), S.mul_nnz(a, "csc")


@elementwise
def against_a_tensor(S: Tensor, U: Tensor, W: Tensor) -> Results:
    return S * U, S.mul(W, grow=True)


@elementwise
def scalings_in_place(S: Tensor, a: Array, x: Array, Y: Array) -> Results:
    """What was worked out for the first transpose must not bring back the old values."""
    before = S.T
    after = S.mul_(x).T
    return before, after, S.mul_nnz_(a).transpose_matmul(Y)
