"""`Primitive`: the one record of a kernel call.

Batching, autodiff, tracing, `checked` and the support table all read these records, and keep no list of their own.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, NamedTuple

from .aliases import Array
from .errors import BackendError
from .protocol import SparseOps
from .shapes import broadcast


class Derivative(NamedTuple):
    """A primitive's derivatives. They call only primitives, so they can be differentiated again.

    `adjoints[i](context, grad, *args)` is the gradient of operand `i`, before it is summed to that operand's shape.
    As in torch, an adjoint is the conjugate transpose of the derivative.

    A "linear" primitive is linear in all its operands together, and a "bilinear" one in each of its first two, so
    their tangents follow. The other kinds give `tangents`, which are called as the adjoints are. A rule of the kind
    "of result" gets the primitive's result in place of its first operand.

    An "implicit" primitive inverts a linear map that its first operand describes, and applies that to its second.
    Its rules get the result in place of the second operand. The first operand's adjoint gets the second's gradient
    as `grad`, and its tangent gives the change in the map's value at the result. The second operand's tangent
    gets its own change less that one. Further operands are hints: their gradients are zero, and no rule gets them.

    A "joint" primitive has one rule of each sort for all its operands. `adjoints[0](context, wanted, grad, *args)`
    returns their gradients, and `tangents[0](context, tangents, *args)` gets their tangents, with zeros filled in.

    `nearby(context, *args)` may give a primitive and its arguments that equal this one near these operands, which
    come first there too. Its adjoints then share the work of finding those arguments.
    """

    kind: Literal["linear", "bilinear", "general", "of result", "implicit", "joint"]
    adjoints: tuple[Callable[..., Array], ...]
    tangents: tuple[Callable[..., Array], ...] = ()
    nearby: Callable[..., tuple[Primitive, tuple[Any, ...]]] | None = None


class Rounding(NamedTuple):
    """How far a backend's result may lie from the reference's. Each function gets the method's arguments last."""

    terms: Callable[..., int] = lambda longest_line, handle, *rest: longest_line(handle)
    """The most terms in any sum; 0 for a method that only moves numbers."""
    magnitude: Callable[..., Any] | None = None
    """The size of those terms, from the expected result. By default, the method's result on absolute values."""
    measure: Callable[..., Any] | None = None
    """Where several results are right: what they have in common, from the reference backend and one result."""


EXACT = Rounding(terms=lambda *arguments: 0)


class Method(NamedTuple):
    """The backend's method for a primitive: one of `SparseOps`, or one that a backend may offer."""

    name: str
    arguments: Callable[..., tuple[Any, ...] | None] | None = None
    """Maps the primitive's arguments to the method's, or to None where the method does not apply.

    By default the pattern's handle comes first, then the operands, and then the rest.
    """
    batched: bool = False
    """Whether `csr_batched` may be asked for it."""
    rounding: Rounding = Rounding()
    oracle: Callable[..., Array] | None = None
    """Gives its result from its arguments, if it has `arguments` of its own and the reference backend lacks it."""

    @property
    def is_optional(self) -> bool:
        return self.name not in vars(SparseOps)


def _default(*args: Any) -> Array:
    """Stands for the function that a primitive gets if it is given none."""


@dataclass(frozen=True, eq=False)
class Primitive:
    """A raw kernel, with its shapes and its derivatives.

    Its arguments are its operands, which are arrays, and then patterns, index arrays and Python numbers.

    Attributes
    ----------
    name
        Its name at every layer.
    kernel
        `kernel(context, *args)` works on any backend. By default it calls the method, which is one of `SparseOps`.
    ranks
        The rank of each operand, without leading axes.
    core_shape, operand_shapes
        Map the arguments to the shape of the result, and to those that the operands must have, without leading axes.
    elementwise
        Whether `kernel` takes leading axes itself.
    integer
        Whether the result is int64, and so has no derivative. Otherwise it has the first operand's dtype.
    columnwise
        Whether each column of the result comes from that column of the second operand alone, so that a stack of
        those can go side by side. The pattern is the third argument.
    integer_operands
        The positions of the operands that are int64. Where there is a method, the others have one dtype.
    by_columns
        The positions of the operands that kernels read fastest in Fortran order.
    traceable
        Like `kernel`, on nothing but the namespace and `scatter_reduce`, and with no look at the operands' numbers.
        By default it is `kernel`; None if there can be no such kernel. `trace` calls it.
    listed
        Whether it enters itself in `PRIMITIVES`, and so is part of the contract.
    """

    name: str
    _: KW_ONLY
    ranks: tuple[int, ...]
    operand_shapes: Callable[..., tuple[tuple[int, ...], ...]] | None
    core_shape: Callable[..., tuple[int, ...]]
    kernel: Callable[..., Array] = _default
    elementwise: bool = False
    integer: bool = False
    columnwise: bool = False
    integer_operands: tuple[int, ...] = ()
    by_columns: tuple[int, ...] = ()
    traceable: Callable[..., Array] | None = _default
    method: Method | None = None
    derivative: Derivative | None = None
    listed: bool = True

    def __post_init__(self) -> None:
        if self.traceable is _default:
            object.__setattr__(self, "traceable", self.kernel)
        if self.kernel is _default:
            object.__setattr__(self, "kernel", self._call_method)
        if self.listed:
            PRIMITIVES[self.name] = self

    def _call_method(self, context: Any, *args: Any) -> Array:
        assert self.method is not None
        result = getattr(context.backend, self.method.name)(*self.method_arguments(args))
        if result is NotImplemented:
            raise BackendError(f"{self.name}: backend {context.backend.name!r} declined a method that it must have.")
        return result

    def leading_shapes(self, args: tuple[Any, ...]) -> list[tuple[int, ...]]:
        return [tuple(array.shape[:-rank]) for array, rank in zip(args, self.ranks, strict=False)]

    def shape(self, *args: Any) -> tuple[int, ...]:
        """Return the shape of the result."""
        return (*broadcast(self.name, *self.leading_shapes(args)), *self.core_shape(*args))

    def run(self, context: Any, *args: Any) -> Array:
        """Return the result, with leading axes broadcast. Nothing is recorded for differentiation."""
        return context.bound(self, args, False)(*args)

    def trace(self, context: Any, *args: Any) -> Array:
        """Like `run`, but by operations that a compiler can follow. Its temporaries are not bounded."""
        return self.run(context.for_tracing, *args)

    def method_arguments(self, args: tuple[Any, ...]) -> Any:
        """Return the arguments of the backend's method, or None where none applies."""
        if self.method is None:
            return None
        if self.method.arguments is not None:
            return self.method.arguments(*args)
        count = len(self.ranks)
        return args[count].handle, *args[:count], *args[count + 1 :]


PRIMITIVES: dict[str, Primitive] = {}
"""Every primitive, by name."""


def adjoint_is(other: Callable[[], Primitive]) -> Derivative:
    """The derivative of a linear primitive whose adjoint is `other()`, with the same further arguments."""
    return Derivative("linear", (lambda context, grad, operand, *rest: context.call(other(), grad, *rest),))


def methods() -> dict[str, Method]:
    """Return the method of each primitive that has one, by the method's name."""
    return {primitive.method.name: primitive.method for primitive in PRIMITIVES.values() if primitive.method}
