"""`sparsecore bench`: the main operations on every backend, checked and timed beside SciPy."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable
from functools import partial
from operator import add, matmul
from typing import Any, NamedTuple

import numpy as np

from .._contract.protocol import AnyBackend
from .._csr.tensor import CsrTensor
from .._dispatch.context import context_of
from .._dispatch.registry import available_backends, compiled, get_backend
from .._io.files import load
from .._validate.sizes import host_memory, require_memory
from .graphs import power_law_graph
from .table import format_table
from .timing import best_time, format_seconds

_BUDGET = 0.2
_MOST_STEPS = 200_000_000
_MOST_REFERENCE_STEPS = 500_000
_BYTES_PER_STEP = 48
"""A step may make an entry of the result, of which SciPy, a backend and their comparison hold copies."""


class Case(NamedTuple):
    name: str
    steps: int
    operands: tuple[Any, ...]
    ours: Callable[..., Any]
    scipy: Callable[..., Any]


def _sorted(matrix: Any) -> Any:
    matrix.sort_indices()
    return matrix


def _sampled(a: Any, lhs: Any, rhs: Any) -> Any:
    rows, values = np.repeat(np.arange(a.shape[0]), np.diff(a.indptr)), np.empty_like(a.data)
    for start in range(0, a.nnz, 4096):
        chunk = slice(start, start + 4096)
        values[chunk] = np.einsum("ek,ek->e", lhs[rows[chunk]], rhs.T[a.indices[chunk]])
    return type(a)((values, a.indices, a.indptr), a.shape)


def _cases(a: Any) -> list[Case]:
    """Positive values everywhere, so that nothing cancels and SciPy keeps the same entries as we do."""
    rng, (rows, columns) = np.random.default_rng(0), a.shape
    require_memory("bench", f"a product with {max(a.shape)} dense rows", 5 * 256 * max(a.shape), host_memory())

    def random(*shape: int) -> Any:
        return 1 - rng.random(shape, np.float32)

    a = type(a)((random(a.nnz), a.indices, a.indptr), a.shape)
    right, name = (a, "A") if rows == columns else (a.T.tocsr(), "A.T")
    shifted = _sorted(type(a)((a.data.copy(), (a.indices + 1) % max(columns, 1), a.indptr), a.shape))
    terms = int(np.diff(right.indptr)[a.indices].sum(dtype=np.int64))
    x, y = random(columns, 64), random(rows, 64)
    cases = [
        Case("A @ x", a.nnz, (a, random(columns)), matmul, matmul),
        Case("A @ X, 16 columns", a.nnz, (a, random(columns, 16)), matmul, matmul),
        Case("A @ X, 64 columns", a.nnz, (a, x), matmul, matmul),
        Case("A.T @ X, 64 columns", a.nnz, (a, y), CsrTensor.transpose_matmul, lambda a, y: a.T @ y),
        Case("sampled X @ Y.T, 64 columns", a.nnz, (a, y, x.T), CsrTensor.sampled_matmul, _sampled),
        Case("A.T", a.nnz, (a,), CsrTensor.transpose, lambda a: a.T.tocsr()),
        Case("A + B", a.nnz, (a, shifted), add, add),
        Case(f"A @ {name}", terms, (a, right), matmul, lambda a, b: _sorted(a @ b)),
    ]
    if rows == columns:
        masked = Case("A @ A at A's entries", terms, (a,), lambda a: a.sampled_sparse_matmul(a, a), _masked)
        cases.append(masked)
    return cases


def _masked(a: Any) -> Any:
    return (a @ a).multiply(a != 0)


def _agrees(backend: AnyBackend, got: Any, expected: Any, tolerance: float) -> bool:
    got = got.to_scipy() if isinstance(got, CsrTensor) else backend.to_host(got)
    if got.shape != expected.shape:
        return False
    if isinstance(expected, np.ndarray):
        return bool(np.allclose(got, expected, rtol=tolerance, atol=0))
    got.eliminate_zeros()
    expected = _sorted(expected.tocsr())
    same_pattern = np.array_equal(got.indptr, expected.indptr) and np.array_equal(got.indices, expected.indices)
    return same_pattern and bool(np.allclose(got.data, expected.data, rtol=tolerance, atol=0))


def _finished(backend: AnyBackend, run: Callable[..., Any], *operands: Any) -> Any:
    result = run(*operands)
    context_of(backend).synchronize(result.device)
    return result


def _timed(run: Callable[[], Any], repeat: bool) -> tuple[Any, float]:
    start = time.perf_counter()
    result = run()
    seconds = time.perf_counter() - start
    return result, min(seconds, best_time(run, _BUDGET)) if repeat or seconds < _BUDGET else seconds


def _row(case: Case, place: str, backends: dict[str, AnyBackend], tolerance: float) -> list[str]:
    if case.steps > min(_MOST_STEPS, host_memory() // _BYTES_PER_STEP):
        return [case.name, *["skipped"] * (1 + len(backends))]
    expected, baseline = _timed(partial(case.scipy, *case.operands), repeat=False)
    row = [case.name, format_seconds(baseline)]
    for name, backend in backends.items():
        if name == "reference" and case.steps > _MOST_REFERENCE_STEPS:
            row.append("skipped")
            continue
        print(f"  [{place}] {case.name} on {name} ...", end="", file=sys.stderr, flush=True)
        started = time.perf_counter()
        operands = [
            backend.from_host(x, None) if isinstance(x, np.ndarray) else CsrTensor.from_scipy(x, backend=backend)
            for x in case.operands
        ]
        got, seconds = _timed(partial(_finished, backend, case.ours, *operands), repeat=name != "reference")
        right = _agrees(backend, got, expected, tolerance)
        print(f" {'ok' if right else 'WRONG'} ({time.perf_counter() - started:.1f} s)", file=sys.stderr)
        row.append(f"{format_seconds(seconds):>7} {baseline / seconds:7.3g}x" if right else "WRONG")
    return row


def run(file: str | None, names: list[str] | None) -> int:
    # The reference is an oracle in plain Python, and its speed tells nothing.
    names = names or [name for name in available_backends() if name != "reference"]
    backends = {name: compiled(get_backend(name)) for name in names}
    a = (power_law_graph(10_000, 50_000) if file is None else load(file, dtype="complex128")).to_scipy()
    cases = _cases(a)
    print("Checking and timing. A kernel's first use compiles it, which is cached for later runs.", file=sys.stderr)
    longest = max(np.diff(a.indptr).max(initial=0), np.bincount(a.indices).max(initial=0))
    tolerance = 2 * (64 + int(longest)) * float(np.finfo(np.float32).eps)
    rows = [_row(case, f"{at}/{len(cases)}", backends, tolerance) for at, case in enumerate(cases, 1)]
    print(f"\n{file or 'power-law graph'}: {a.shape[0]}x{a.shape[1]}, {a.nnz} entries, random float32 values")
    print("Best time with plans cached. Under each of our backends: its time, and SciPy's time over that.\n")
    print(format_table([["operation", "SciPy", *backends], *rows]))
    if any("skipped" in row for row in rows):
        print("\nskipped: it would take too long, or too much memory.")
    wrong = any("WRONG" in row for row in rows)
    print("\nSome results differ from SciPy's." if wrong else "\nAll results agree with SciPy's.")
    return int(wrong)
