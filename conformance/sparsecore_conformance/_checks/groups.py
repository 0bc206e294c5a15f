"""Groups of functions on tensors, which all run on the same cases and choose among the same operands.

For a case whose pattern has shape (m, n), a function may have these parameters, beside `ops`, `xp`, `device` and `on`:

| name | value |
|---|---|
| `S`, `a` | a tensor on the pattern, and its values |
| `U` | a tensor on a pattern that overlaps it |
| `W` | a tensor of shape (n, m) |
| `batch`, `H` | two matrices on the pattern, and their values |
| `indptr`, `indices`, `rows`, `shape` | the pattern; `rows` holds the row of each entry |
| `x`, `y` | vectors of lengths n and m |
| `X`, `Y`, `G` | matrices of shapes (n, 3), (m, 3) and (m, n) |
| `Z` | a stack of matrices, of shape (3, 1, n, 2) |
| `K` | a block of shape (2, 3) for each entry |
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import TypeVar

from sparsecore.toolkit import DTYPES, HALF_DTYPES

from .._engine.calling import Call, Function, input_names
from .._engine.combinators import Gradients
from .._engine.inputs import Dense, Handle, Input
from .._engine.probing import Probe
from .._engine.target import Ops
from .builders import probe
from .cases import Draw, named_cases, transposed
from .catalogue import Cases, check

F = TypeVar("F", bound=Function)

_CASES = (
    "one entry",
    "no entries",
    "no rows",
    "no columns",
    "worked example",
    "empty first, middle and last rows",
    "square, unsorted",
)
_GRADIENT_CASES = ("no entries", "worked example", "unsorted rows")
_DIFFERENTIABLE = {"a", "b", "c", "x", "y", "X", "Y", "G", "H", "Z"}


def tensor_probe(call: Call, pattern: Handle, draw: Draw, slack: int = 0) -> Probe:
    """Return a probe with those of the standard operands that `call` needs."""
    m, n = pattern.shape
    # Only what is needed is drawn, in this order. A new operand goes last, so that the others keep their numbers.
    operands: dict[str, Callable[[], Input]] = {
        "B": lambda: draw.near(pattern),
        "C": lambda: transposed(draw.near(pattern)),
        "indptr": lambda: Dense(pattern.indptr),
        "indices": lambda: Dense(pattern.indices),
        "rows": lambda: Dense(pattern.rows),
        "shape": lambda: pattern.shape,
        "x": lambda: draw.dense(n),
        "y": lambda: draw.dense(m),
        "X": lambda: draw.dense(n, 3),
        "Y": lambda: draw.dense(m, 3),
        "K": lambda: draw.dense(pattern.nnz, 2, 3),
        "H": lambda: draw.dense(2, pattern.nnz),
        "Z": lambda: draw.dense(3, 1, n, 2),
        "G": lambda: draw.dense(m, n),
    }
    needed = input_names(call)
    drawn = {name: make() for name, make in operands.items() if name in needed}
    if draw.dtype in HALF_DTYPES:
        # An operation of several steps rounds after each.
        slack = max(slack, 4)
    return probe(call, draw, {"A": pattern, **drawn}, slack=slack)


def gradient_probe(function: Function, pattern: Handle, draw: Draw) -> Probe:
    """Return a probe of the function's gradients, with respect to each of its floating operands."""
    variables = tuple(sorted(input_names(function) & _DIFFERENTIABLE))
    # Differences in double precision are good to about seven digits.
    slack = max(16, round(1e-6 / DTYPES[draw.dtype].epsilon))
    return tensor_probe(Gradients(function, variables), pattern, draw, slack)


def result_cases(functions: Sequence[Function], slack: int, dtype: str, backend: Ops) -> Cases:
    for name, pattern in named_cases(*_CASES).items():
        for function in functions:
            yield name, tensor_probe(function, pattern, Draw(name, dtype), slack)


def gradient_cases(functions: Sequence[Function], dtype: str, backend: Ops) -> Cases:
    for name, pattern in named_cases(*_GRADIENT_CASES).items():
        for function in functions:
            yield name, gradient_probe(function, pattern, Draw(name, dtype))


class Group:
    """A decorator that collects the functions of one check."""

    def __init__(self) -> None:
        self.functions: list[Function] = []

    def __call__(self, function: F) -> F:
        self.functions.append(function)
        return function


def result_group(
    operation: str,
    rule: int,
    aspect: str = "entries",
    dtypes: Collection[str] | None = None,
    needs: str | None = None,
    slack: int = 0,
) -> Group:
    """Register a check of the results of the functions that the returned decorator is put on."""
    group = Group()
    check(operation, rule, aspect=aspect, dtypes=dtypes, needs=needs)(partial(result_cases, group.functions, slack))
    return group


def gradient_group(operation: str, aspect: str, dtypes: Collection[str] | None = None) -> Group:
    """Likewise for gradients, on backends with autodiff. Each function returns one array or one `CsrTensor`."""
    group = Group()
    check(operation, 28, aspect=aspect, dtypes=dtypes, needs="vjp")(partial(gradient_cases, group.functions))
    return group
