"""The shapes that each operation's operands must have."""

from __future__ import annotations

from collections.abc import Sequence

from .._contract.aliases import Shape
from .._contract.errors import ShapeError
from .._contract.shapes import dims, oriented


def _described(name: str, shape: Shape, transpose: bool) -> str:
    return f"{name}{'.T' if transpose else ''} is {dims(oriented(shape, transpose))}"


def check_matmul(op: str, shape: Shape, rhs: Sequence[int], transpose: bool) -> None:
    inner = shape[0 if transpose else 1]
    if len(rhs) == 0 or rhs[-2 if len(rhs) > 1 else 0] != inner:
        hint = " Did you mean rhs.T?" if len(rhs) > 1 and rhs[-1] == inner else ""
        raise ShapeError(
            f"{op}: {_described('A', shape, transpose)}, so rhs needs {inner} rows; got shape {tuple(rhs)}.{hint}"
        )


def check_sampled_matmul(op: str, shape: Shape, lhs: Sequence[int], rhs: Sequence[int]) -> None:
    matrices = len(lhs) > 1 and len(rhs) > 1
    if not matrices or (lhs[-2], rhs[-1]) != shape or lhs[-1] != rhs[-2]:
        hint = " Did you mean rhs.mT?" if matrices and (rhs[-2], rhs[-1]) == (shape[1], lhs[-1]) else ""
        raise ShapeError(
            f"{op}: A is {dims(shape)}, so lhs must be {shape[0]}xK and rhs Kx{shape[1]}; "
            f"got shapes {tuple(lhs)} and {tuple(rhs)}.{hint}"
        )


def check_same_shape(op: str, shape: Shape, other: Sequence[int], name: str, fix: str = "") -> None:
    if tuple(other[-2:]) != shape:
        raise ShapeError(f"{op}: A is {dims(shape)}, so {name} must be too; got shape {tuple(other)}.{fix}")


def check_product(
    op: str,
    left: Shape,
    right: Shape,
    pattern: Shape | None = None,
    transpose_left: bool = False,
    transpose_right: bool = False,
) -> None:
    rows, inner = oriented(left, transpose_left)
    other, columns = oriented(right, transpose_right)
    if inner != other:
        problem = f"their inner sizes, {inner} and {other}, must agree"
    elif pattern is not None and pattern != (rows, columns):
        problem = f"the pattern must be {dims((rows, columns))}; got {dims(pattern)}"
    else:
        return
    raise ShapeError(
        f"{op}: {_described('left', left, transpose_left)} and "
        f"{_described('right', right, transpose_right)}, so {problem}."
    )
