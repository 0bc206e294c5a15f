"""`CsrTensor` on the backend, against `CsrTensor` on the reference."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from sparsecore._dtypes import HALF_DTYPES, STANDARD_DTYPES
from sparsecore._registry import AnyBackend

from .._cases import WORKED_EXAMPLE, Draw, small_cases, transposed, wide_cases
from .._inputs import Dense, Handle, Host, Input
from ..probe import Probe
from .calls import probe, used_names
from .catalogue import ONCE, Cases, check

# `S`, `U` and `W` are tensors: on the case's pattern, on one that overlaps it, and on one of the transposed shape.
GROUPS = {
    "building": [
        "T.from_csr(indptr, indices, a, shape, **on)",
        "T.from_csr(indptr + 1, indices + 1, a, shape, index_base=1, operation='conjugate_transpose', **on)",
        "T.from_coo(rows, indices, a, shape, **on)",
        "T.from_coo(xp.flip(rows), xp.flip(indices), a, shape, sum_duplicates=False, **on)",
        "T.from_dense(S.to_dense(), **on)",
        "(S.with_values(a + a), S.to_device(S.device), T.from_parts(*S.into_parts(), ops))",
    ],
    "other formats": [
        "T.from_csc(indptr, indices, a, shape[::-1], **on)",
        "T.from_bsr(indptr, indices, K, (2 * shape[0], 3 * shape[1]), **on)",
        "T.from_bsr(indptr + 1, indices + 1, K, (3 * shape[0], 2 * shape[1]), 'F', index_base=1, **on)",
        "T.from_ell(xp.stack([-xp.ones_like(indices), indices], axis=1), xp.stack([a, a], axis=1), "
        "(a.shape[0], shape[1]), **on)",
        "sc.Assembler(rows, indices, shape, **on).assemble(a)",
        "(sc.eye(shape[0], dtype=a.dtype, **on), sc.diag(x, **on))",
        "(sc.vstack([S, U]), sc.hstack([S, U, S]), sc.block_diag([S, W]))",
    ],
    "reading": [
        "(S.shape, S.nnz, S.is_canonical, S.to_data(1), S.to_coo(), S.to_csc())",
        "(S.to_dense(), S.to_dense('F'), S.scatter_add())",
        "(deepcopy(S), restored(S), S.to_backend('reference').to_backend(ops, device=device).astype(S.dtype))",
    ],
    "structure": [
        "(S.T, S.H, S.T.T, S.coalesce(), -S)",
        "((t := S).T, type(t.plan_nbytes) is int, t.release_plans(), t.T, t.transpose_matmul(Y))",
        "(S.tril(), S.triu(1), S.tril(-9), S.filter(indices % 2 == 0))",
    ],
    "indexing": [
        "(S[1:], S[::-2, 1::2], S[:, ::-1], S[rows])",
        "(S[:, xp.flip(indices)], S[xp.arange(shape[0], device=S.device) > 0])",
        "(S[rows, xp.flip(indices)], S[rows[:, None] - shape[0], indices])",
        "(S[-1], S[:, 0], S[0, -1], S[0, [0, 0]]) if all(shape) else None",
    ],
    "reductions": ["(S.sum(), S.sum(0), S.sum(-1), S.diagonal())"],
    "dense products": [
        "(S @ X, S @ x, S.__rmatmul__(Y.mT), S.transpose_matmul(Y), S.rmatvec(y))",
        "S.sampled_matmul(Y, X.mT)",
    ],
    "sparse products": ["(S @ W, W @ S)", "(S @ W).sampled_sparse_matmul(U, W)"],
    "sums": ["(S + U, S - S)", "S.add_scaled(U, 2, -0.5, plan=S.with_values(-a).add_prepare(U))"],
    "elementwise": [
        "(S.gather(G), S.mul_dense(G), S.mul_dense(G != 1))",
        "(S * 2, S / -4, S * x, S * y[:, None], S * x[None, :], S * G, S.mul_nnz(a), S.mul_nnz(a, 'csc'))",
        "(S * U, S.mul(W, grow=True))",
        "((t := S).T, t.mul_(x).T, t.mul_nnz_(a).transpose_matmul(Y))",
    ],
}
_CASES = (
    "one entry",
    "no entries",
    "no rows",
    "no columns",
    "worked example",
    "empty first, middle and last rows",
    "square, unsorted",
)


def with_tensors(expression: str) -> str:
    """Spell out `S`, `U` and `W` in terms of handles and values."""
    handles = {"S": "A", "U": "B", "W": "C"}
    return re.sub(r"\b[SUW]\b", lambda name: f"tensor({handles[name[0]]}, {handles[name[0]].lower()})", expression)


def tensor_probe(expression: str, a: Handle, draw: Draw, slack: int = 0) -> Probe:
    """Offer the expression a standard set of operands, and keep those that it uses."""
    m, n = a.shape
    offered: dict[str, Callable[[], Input]] = {
        "A": lambda: a,
        "B": lambda: draw.near(a),
        "C": lambda: transposed(draw.near(a)),
        "indptr": lambda: Dense(a.indptr),
        "indices": lambda: Dense(a.indices),
        "rows": lambda: Dense(a.rows),
        "shape": lambda: a.shape,
        "x": lambda: draw.dense(n),
        "y": lambda: draw.dense(m),
        "X": lambda: draw.dense(n, 3),
        "Y": lambda: draw.dense(m, 3),
        "K": lambda: draw.dense(a.nnz, 2, 3),
        "H": lambda: draw.dense(2, a.nnz),
        "Z": lambda: draw.dense(3, 1, n, 2),
        "G": lambda: draw.dense(m, n),
    }
    expression = with_tensors(expression)
    used = used_names(expression) | {"A"}
    call = probe(expression, draw, 0, **{name: make() for name, make in offered.items() if name in used})
    return replace(call, slack=max(slack, 4 * (draw.dtype in HALF_DTYPES)))


def group(expressions: list[str], dtype: str, backend: AnyBackend) -> Cases:
    for name in _CASES:
        for expression in expressions:
            yield name, tensor_probe(expression, small_cases()[name], Draw(name, dtype))


for _name, _expressions in GROUPS.items():
    check(f"CsrTensor {_name}", 27, aspect="entries")(partial(group, _expressions))


@check("CsrTensor building", 7, 27, dtypes=ONCE)
def sorting(dtype: str, backend: AnyBackend) -> Cases:
    draw = Draw("sorting", dtype)
    many = draw.pattern((300, 200), 9000)
    for name, a in (
        wide_cases()
        | {
            "9,000 entries": many,
            "9,000 entries, all apart": Handle(np.arange(9001), np.arange(9000)[::-1], (9000, 9000)),
        }
    ).items():
        order = draw.rng.permutation(a.nnz)
        inputs: dict[str, Input] = {
            "rows": Dense(a.rows[order]),
            "columns": Dense(a.indices[order]),
            "v": draw.dense(a.nnz),
            "shape": a.shape,
        }
        yield name, Probe("T.from_coo(rows, columns, v, shape, **on)", inputs)


@check("CsrTensor building", 12, 27, dtypes=STANDARD_DTYPES)
def host_input(dtype: str, backend: AnyBackend) -> Cases:
    a, draw = WORKED_EXAMPLE, Draw("host", dtype)
    inputs: dict[str, Input] = {
        "indptr": Host(a.indptr),
        "indices": Host(a.indices),
        "v": Host(draw.dense(a.nnz).array),
        "shape": a.shape,
    }
    built = "T.from_csr(indptr, indices, v, shape, **on)"
    for expression in (
        built,
        "T.from_data(sc.CsrData(indptr, indices, v, shape), **on)",
        "T.from_handle(ops.csr_from_data(sc.CsrData(indptr, indices, v, shape), device), ops)",
        f"T.from_scipy({built}.to_scipy(), **on)",
        "(T.from_csr(indptr, i := ops.from_host(indices.astype('int32'), device), v, shape, **on), scribble(i))",
    ):
        yield "worked example", Probe(expression, inputs, dtype)


@check("CsrTensor dense products", 6, 27)
def promotion(dtype: str, backend: AnyBackend) -> Cases:
    call = tensor_probe("S @ X", WORKED_EXAMPLE, Draw("promotion", dtype))
    others = {
        "int32": dtype,
        "bool": dtype,
        "complex128": "complex128",
        "float32": "float32" if dtype in HALF_DTYPES else dtype,
    }
    for other, result in others.items():
        if result in backend.dtypes:
            yield (
                f"with {other}",
                replace(call, inputs={**call.inputs, "X": Dense(np.eye(3, dtype=other))}, dtype=result),
            )


@check("CsrTensor other formats", 27, dtypes=STANDARD_DTYPES, needs="native_matrix")
def native(dtype: str, backend: AnyBackend) -> Cases:
    return group(["T.from_native(S.to_native(), **on)"], dtype, backend)
