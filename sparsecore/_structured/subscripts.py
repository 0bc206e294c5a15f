"""The subscripts of `einsum`, read against the operands' layouts."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from .._contract.errors import FormatError, ShapeError
from .layout import Layout, renumbered

# A letter, or an axis under an ellipsis, counted from its end.
Label = str | int


class Network(NamedTuple):
    """A contraction of payloads, over numbered indices. One stands for all the labels that classes tie together."""

    inputs: list[tuple[int, ...]]
    """The index on each axis of each payload. It may repeat."""
    output: tuple[int, ...]
    """The index on each axis of the result's payload."""
    sizes: dict[int, int]
    layout: Layout


def _labels(term: str, ellipsis_axes: int) -> list[Label]:
    before, ellipsis, after = term.partition("...")
    return [*before, *range(-ellipsis_axes if ellipsis else 0, 0), *after]


def _terms(subscripts: object, count: int) -> tuple[list[str], str | None]:
    if not isinstance(subscripts, str):
        raise FormatError(f"einsum: subscripts must be a string such as 'ij,jk->ik'; got {type(subscripts).__name__}.")
    inputs, arrow, output = re.sub(r"\s", "", subscripts).partition("->")
    terms = inputs.split(",")
    for term in (*terms, output):
        if stray := [sign for sign in term.replace("...", "", 1) if sign.isascii() and not sign.isalpha()]:
            raise FormatError(
                f"einsum: {stray[0]!r} is out of place in the subscripts {subscripts!r}. A term is letters and at "
                "most one '...'; commas part the operands, and one '->' comes before the output."
            )
    if len(terms) != count:
        raise ShapeError(f"einsum: the subscripts {subscripts!r} have {len(terms)} operands; got {count}.")
    return terms, output if arrow else None


def _output_labels(output: str | None, inputs: list[list[Label]]) -> list[Label]:
    counts = Counter(label for labels in inputs for label in labels)
    spread = sorted(label for label in counts if isinstance(label, int))
    if output is None:
        return [*spread, *sorted(label for label, count in counts.items() if count == 1 and isinstance(label, str))]
    if spread and "..." not in output:
        raise FormatError(f"einsum: the operands have axes under '...', so the output {output!r} needs one too.")
    labels = _labels(output, len(spread))
    for label, count in Counter(labels).items():
        if count > 1 or label not in counts:
            problem = "is repeated" if count > 1 else "is in no operand"
            raise FormatError(f"einsum: the output's subscript {label!r} {problem}.")
    return labels


def _label_sizes(inputs: list[list[Label]], layouts: Sequence[Layout]) -> dict[Label, int]:
    """As in NumPy, a size of 1 broadcasts against another operand's, but not within one operand."""
    found: dict[Label, tuple[int, int]] = {}
    for operand, (labels, layout) in enumerate(zip(inputs, layouts, strict=True)):
        own: dict[Label, int] = {}
        for label, size in zip(labels, layout.dims, strict=True):
            known, owner = found.setdefault(label, (size, operand))
            if own.setdefault(label, size) != size:
                known, owner = own[label], operand
            elif known == size or 1 in (known, size):
                found[label] = (size, operand) if known == 1 else (known, owner)
                continue
            name = f"subscript {label!r}" if isinstance(label, str) else f"axis {label} under '...'"
            raise ShapeError(f"einsum: {name} has size {known} in operand {owner} and {size} in operand {operand}.")
    return {label: size for label, (size, _) in found.items()}


def network(subscripts: object, layouts: Sequence[Layout]) -> Network:
    terms, output = _terms(subscripts, len(layouts))
    inputs = []
    for operand, (term, layout) in enumerate(zip(terms, layouts, strict=True)):
        inputs.append(_labels(term, len(layout.dims) - len(term) + 3))
        if len(inputs[-1]) != len(layout.dims):
            raise ShapeError(f"einsum: the subscripts {term!r} do not fit operand {operand}, of shape {layout.dims}.")
    outputs, sizes = _output_labels(output, inputs), _label_sizes(inputs, layouts)

    # Union-find over the labels and the operands' classes. A class that broadcasts joins no label, and is summed.
    parents: dict[Hashable, Hashable] = {}

    def root(node: Hashable) -> Hashable:
        while (parent := parents.setdefault(node, node)) != node:
            parents[node], node = parents[parent], parent
        return node

    for operand, (labels, layout) in enumerate(zip(inputs, layouts, strict=True)):
        for label, size, name in zip(labels, layout.dims, layout.classes, strict=True):
            if size == sizes[label]:
                parents[root(label)] = root((operand, name))

    numbers: dict[Hashable, int] = {}
    indices = [
        tuple(numbers.setdefault(root((operand, name)), len(numbers)) for name in range(len(layout.payload_shape)))
        for operand, layout in enumerate(layouts)
    ]
    kept = [numbers[root(label)] for label in outputs]
    shapes = (zip(own, layout.payload_shape, strict=True) for own, layout in zip(indices, layouts, strict=True))
    layout = Layout(tuple(sizes[label] for label in outputs), renumbered(kept))
    return Network(indices, tuple(dict.fromkeys(kept)), dict(pair for shape in shapes for pair in shape), layout)
