"""Operations that a backend may fuse: `attention`, and `topk` of a matrix or a product."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from sparsecore.toolkit import DTYPES, HALF_DTYPES, Array

from ..._engine.calling import Results, Tensor
from ..._engine.combinators import Gradients
from ..._engine.inputs import Handle, Input
from ..._engine.target import Ops
from ..builders import probe, with_number
from ..cases import Draw, from_cells, named_cases, small_cases, transposed
from ..catalogue import ONCE, REAL, Cases, check

_AWKWARD = "no entries", "no rows", "no columns", "sorted duplicates", "unsorted rows", "every row length to 35"


def attention(S: Tensor, X: Array, Y: Array, Z: Array) -> Array:
    return S.attention(X, Y, Z, 0.125)


def _window(rows: int, reach: int) -> Handle:
    """Neighbouring rows share most columns, so a kernel may tile them."""
    within = np.tri(rows, rows + 3, dtype=bool) & ~np.tri(rows, rows + 3, -reach, dtype=bool)
    cells = np.nonzero(within)
    return from_cells(cells[0], cells[1], (rows, rows + 3))


def _operands(pattern: Handle, draw: Draw, heads: int) -> dict[str, Input]:
    rows, columns = pattern.shape
    shapes = {"X": (heads, rows, 3), "Y": (heads, columns, 3), "Z": (heads, columns, 2)}
    return {"A": pattern, **{name: draw.dense(*shape) for name, shape in shapes.items()}}


@check("CsrTensor attention", 44, aspect="entries", dtypes=REAL)
def attended(dtype: str, backend: Ops) -> Cases:
    slack = 2 if dtype in HALF_DTYPES else 64
    for name, pattern in named_cases(*_AWKWARD).items():
        yield name, probe(attention, Draw(name, dtype), _operands(pattern, Draw(name, dtype), 4), slack=slack)
    if dtype in ONCE:
        draw = Draw("window", dtype)
        base = probe(attention, draw, _operands(_window(37, 25), draw, 2), slack=slack)
        yield "a window", base
        for name in "YZ":
            for number in (np.nan, np.inf):
                yield f"a window, {number} in {name}", with_number(base, name, 3 * 20, number)
        yield "a long window", probe(attention, draw, _operands(_window(180, 60), draw, 1), slack=slack)


@check("CsrTensor gradients", 28, 44, aspect="attention", dtypes=ONCE, needs="vjp")
def attention_gradients(dtype: str, backend: Ops) -> Cases:
    slack = max(256, round(1e-6 / DTYPES[dtype].epsilon))
    for name, pattern, heads in (
        ("worked example", small_cases()["worked example"], 4),
        ("a window", _window(16, 16), 1),
    ):
        draw = Draw(name, dtype)
        yield name, probe(Gradients(attention, ("X", "Y", "Z")), draw, _operands(pattern, draw, heads), slack=slack)


def largest(S: Tensor, W: Tensor, k: int) -> Results:
    return S.topk(k), S.topk(k, -2), S.sparse_matmul(W, topk=k)


def _patterns_to_rank(draw: Draw) -> Iterator[tuple[str, Handle, Handle]]:
    for name, pattern in named_cases(*_AWKWARD).items():
        yield name, pattern, transposed(pattern)
    if draw.dtype in ONCE:
        yield "9,000 entries", draw.pattern((60, 700), 10_000), draw.pattern((700, 900), 400)


@check("CsrTensor topk", 45, aspect="entries", dtypes=("float32", "float64"))
def ranked(dtype: str, backend: Ops) -> Cases:
    """The numbers are small integers, so there are many ties, and no rounding to break them."""
    draw = Draw("topk", dtype)
    for name, left, right in _patterns_to_rank(draw):
        for k in (0, 3, 40) if left.nnz < 1000 else (3,):
            yield f"{name}, k={k}", probe(largest, draw, {"A": left, "C": right, "k": k})
