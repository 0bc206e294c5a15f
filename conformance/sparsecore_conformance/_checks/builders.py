"""Making a probe from seeded numbers, and variants of a probe."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .._engine.calling import Call, input_names
from .._engine.inputs import OTHER_LAYOUTS, Dense, Handle, Input
from .._engine.probing import Probe
from .cases import Draw
from .catalogue import Cases


def probe(call: Call, draw: Draw, inputs: Mapping[str, Input], *, terms: int | None = None, slack: int = 0) -> Probe:
    """Return a probe in the dtype of `draw`, with those of `inputs` that `call` needs.

    If `call` needs `a`, the values of handle `A`, and they are not given, they are drawn. `terms` is the
    length of the longest sum, if `call` sums. It gives a tolerance only if `draw` makes numbers that round.
    """
    needed = input_names(call)
    offered = dict(inputs)
    for name, item in inputs.items():
        if isinstance(item, Handle):
            offered[name] = replace(item, dtype=draw.host_dtype)
            values = name.lower()
            if values in needed and values not in offered:
                offered[values] = draw.dense(item.nnz)
    kept = {name: item for name, item in offered.items() if name in needed}
    rounded_terms = max(terms, 1) if terms is not None and draw.scale else 0
    return Probe(call, kept, draw.dtype, terms=rounded_terms, slack=slack)


def stored_values_probe(call: Call, pattern: Handle, dtype: str) -> Probe:
    """Return a probe of the values that handle `A` stores. They come from the host, which has no bfloat16."""
    stored = "float32" if dtype == "bfloat16" else dtype
    return Probe(call, {"A": replace(pattern, dtype=stored)}, stored)


def arrays_of(base: Probe) -> dict[str, Dense]:
    return {name: item for name, item in base.inputs.items() if isinstance(item, Dense)}


def handles_of(base: Probe) -> dict[str, Handle]:
    return {name: item for name, item in base.inputs.items() if isinstance(item, Handle)}


def with_inputs(base: Probe, changes: Mapping[str, Input]) -> Probe:
    return replace(base, inputs={**base.inputs, **changes})


def with_number(base: Probe, name: str, where: Any, number: complex) -> Probe:
    """Put `number` into the array called `name`, at an index or a slice of its flattened elements."""
    item = arrays_of(base)[name]
    array = item.array.copy()
    array.reshape(-1)[where] = number
    return with_inputs(base, {name: replace(item, array=array)})


def raising(base: Probe, *errors: str) -> Probe:
    """Expect one of these `sparsecore` errors, and no result."""
    return replace(base, raises=errors)


def special_variants(base: Probe, numbers: Sequence[float]) -> Cases:
    """For each array, put each number in each of its first places and then in many; and vary its layout."""
    draw = Draw("", base.dtype)
    for name, item in arrays_of(base).items():
        places: list[Any] = [*range(min(item.array.size, 6)), np.s_[:3], np.s_[:]]
        for number, place in itertools.product(numbers, places):
            array = item.array.copy()
            array.reshape(-1)[place] = number
            # Wrapping rounds the number to bfloat16, if that is the dtype.
            yield f"{number} in {name}", with_inputs(base, {name: draw.wrap(array)})
        for layout in OTHER_LAYOUTS:
            yield f"{layout} {name}", with_inputs(base, {name: replace(item, layout=layout)})
