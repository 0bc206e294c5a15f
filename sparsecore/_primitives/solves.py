"""`solve(values, rhs, system, transpose, vectors, is_derivative)`: the `x` for which `op(A) @ x == rhs`.

Its derivatives are solves with the same system and the same values, so they find the factors of the forward pass.
`solve_from` has a guess as its third operand, which the result does not depend on.
"""

from __future__ import annotations

from typing import Any, NamedTuple, Protocol

from .._contract.aliases import Array
from .._contract.primitive import Derivative, Primitive
from .._dispatch.context import Context
from .._pattern.pattern import Pattern
from .casts import conjugate
from .products import matmul, sampled_matmul


class Request(NamedTuple):
    """The flags of a solve."""

    transpose: bool
    vectors: bool = False
    """Whether the user's right-hand sides were vectors, so that the user's own functions expect one at a time."""
    is_derivative: bool = False
    """Whether the right-hand side is a gradient or a tangent, whose scale says nothing of the user's."""


class Factors(Protocol):
    """A solver, and what it has made of the values that it last saw."""

    solver: Any

    def solve(self, a: Pattern, values: Array, rhs: Array, request: Request, x0: Array | None, /) -> Array:
        """All operands may have leading axes."""

    def logdet(self, a: Pattern, values: Array, /) -> Array: ...

    def selected_inverse(self, a: Pattern, values: Array, /) -> Array: ...


class System(Pattern):
    """A pattern with the factors of one call. Nothing that the pattern holds refers to it."""

    def __init__(self, pattern: Pattern, factors: Factors) -> None:
        self.pattern, self.factors = pattern, factors
        super().__init__(pattern.shape, pattern.nnz, pattern.handle)
        self.attach(pattern.context, pattern.device)


def _solve(context: Context, values: Array, rhs: Array, system: System, *flags: bool) -> Array:
    return system.factors.solve(system.pattern, values, rhs, Request(*flags), None)


def _solve_from(context: Context, values: Array, rhs: Array, x0: Array, system: System, *flags: bool) -> Array:
    return system.factors.solve(system.pattern, values, rhs, Request(*flags), x0)


def _rhs_tangent(
    context: Context, change: Array, values: Array, x: Any, system: System, transpose: bool, vectors: bool, _: bool
) -> Array:
    return context.call(solve, values, change, system, transpose, vectors, True)


def _rhs_gradient(
    context: Context, grad: Array, values: Array, x: Any, system: System, transpose: bool, *flags: bool
) -> Array:
    return conjugate(context, _rhs_tangent(context, conjugate(context, grad), values, x, system, not transpose, *flags))


def _values_gradient(
    context: Context, rhs_grad: Array, values: Array, x: Array, system: System, transpose: bool, *flags: bool
) -> Array:
    factors = -rhs_grad, conjugate(context, x)
    by_row, by_column = factors[::-1] if transpose else factors
    return context.call(sampled_matmul, by_row, by_column.mT, system)


def _residual_tangent(
    context: Context, tangent: Array, values: Array, x: Array, system: System, transpose: bool, *flags: bool
) -> Array:
    return context.call(matmul, tangent, x, system, transpose)


_DERIVATIVE = Derivative("implicit", (_values_gradient, _rhs_gradient), (_residual_tangent, _rhs_tangent))

solve: Primitive = Primitive(
    "solve",
    ranks=(1, 2),
    operand_shapes=lambda values, rhs, a, *flags: ((a.nnz,), (a.shape[0], rhs.shape[-1])),
    core_shape=lambda values, rhs, a, *flags: (a.shape[0], rhs.shape[-1]),
    kernel=_solve,
    traceable=None,
    elementwise=True,
    derivative=_DERIVATIVE,
)

solve_from: Primitive = Primitive(
    "solve_from",
    ranks=(1, 2, 2),
    operand_shapes=lambda values, rhs, x0, a, *flags: ((a.nnz,), *[(a.shape[0], rhs.shape[-1])] * 2),
    core_shape=lambda values, rhs, x0, a, *flags: (a.shape[0], rhs.shape[-1]),
    kernel=_solve_from,
    traceable=None,
    elementwise=True,
    derivative=_DERIVATIVE,
)
