"""Whether two structured tensors have the same elements, without expanding either."""

from __future__ import annotations

from .._contract.aliases import Array
from .._dispatch.context import Context
from .expansion import along_axis
from .layout import Layout, renumbered


def _joined(first: Layout, second: Layout) -> Layout:
    """Return the layout of the elements that both store: axes agree if they do in either."""
    classes = list(first.classes)
    for axis, name in enumerate(second.classes):
        old, new = classes[axis], classes[second.classes.index(name)]
        classes = [new if own == old else own for own in classes]
    return Layout(first.dims, renumbered(classes))


def _restricted(context: Context, layout: Layout, payload: Array, joined: Layout) -> Array:
    if layout == joined:
        return payload
    joined_class = dict(zip(layout.classes, joined.classes, strict=True))
    return payload[tuple(along_axis(context, payload, joined.payload_shape, name) for name in joined_class.values())]


def same_elements(context: Context, first: Layout, first_payload: Array, second: Layout, second_payload: Array) -> bool:
    xp, joined = context.xp, _joined(first, second)
    shared = []
    for layout, payload in zip((first, second), context.promote("==", first_payload, second_payload), strict=True):
        shared.append(_restricted(context, layout, payload, joined))
        # What only this one stores must be zero.
        if int(xp.count_nonzero(shared[-1])) != int(xp.count_nonzero(payload)):
            return False
    return bool(xp.all(shared[0] == shared[1]))
