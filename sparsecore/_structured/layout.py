"""`Layout`: a tensor's logical sizes, and the classes of its axes."""

from __future__ import annotations

import operator
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, NamedTuple

from .._contract.errors import ShapeError


class Layout(NamedTuple):
    dims: tuple[int, ...]
    classes: tuple[int, ...]
    """Numbered by first appearance, which is the order of the payload's axes."""

    @property
    def payload_shape(self) -> tuple[int, ...]:
        return tuple(dict(zip(self.classes, self.dims, strict=True)).values())

    def __str__(self) -> str:
        return f"logical_dims {self.dims} and axis_classes {self.classes}"


def dense_layout(shape: Sequence[int]) -> Layout:
    return Layout(tuple(shape), tuple(range(len(shape))))


def renumbered(names: Iterable[Hashable]) -> tuple[int, ...]:
    numbers: dict[Hashable, int] = {}
    return tuple(numbers.setdefault(name, len(numbers)) for name in names)


def integers(op: str, name: str, given: Any) -> tuple[int, ...]:
    try:
        return tuple(map(operator.index, given))
    except TypeError:
        raise ShapeError(f"{op}: {name} must be a sequence of integers; got {given!r}.") from None


def checked_layout(op: str, logical_dims: Any, axis_classes: Any) -> Layout:
    dims, classes = integers(op, "logical_dims", logical_dims), integers(op, "axis_classes", axis_classes)
    if len(dims) != len(classes):
        raise ShapeError(
            f"{op}: logical_dims {dims} has {len(dims)} axes, but axis_classes {classes} has {len(classes)}."
        )
    first_axes: dict[int, int] = {}
    for axis, (size, name) in enumerate(zip(dims, classes, strict=True)):
        if size < 0:
            raise ShapeError(f"{op}: a size cannot be negative; got logical_dims {dims}.")
        if dims[first := first_axes.setdefault(name, axis)] != size:
            raise ShapeError(
                f"{op}: axes {first} and {axis} are both in class {name}, so they need one size; "
                f"got {dims[first]} and {size}."
            )
    return Layout(dims, renumbered(classes))


def check_payload(op: str, layout: Layout, shape: tuple[int, ...]) -> None:
    if tuple(shape) != layout.payload_shape:
        raise ShapeError(
            f"{op}: {layout} need a payload of shape {layout.payload_shape}, with one axis for each class "
            f"in order of first appearance; got shape {tuple(shape)}."
        )


def permuted(layout: Layout, perm: Any) -> tuple[Layout, tuple[int, ...]]:
    """Return the new layout, and the permutation of the payload's axes."""
    op, rank = "permute_logical", len(layout.dims)
    axes = integers(op, "perm", perm)
    if sorted(axis + rank if axis < 0 else axis for axis in axes) != list(range(rank)):
        raise ShapeError(f"{op}: perm must be a permutation of the tensor's {rank} axes; got {axes}.")
    classes = [layout.classes[axis] for axis in axes]
    return Layout(tuple(layout.dims[axis] for axis in axes), renumbered(classes)), tuple(dict.fromkeys(classes))
