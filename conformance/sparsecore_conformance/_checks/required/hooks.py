"""The members of `Backend`, and the optional kernels."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsecore.extensions import capabilities_of
from sparsecore.toolkit import DTYPES, STANDARD_DTYPES, Array, Device

from ..._engine.calling import Namespace, Results
from ..._engine.inputs import Dense, Host, Input, Layout
from ..._engine.narrow import SINGLE_OF, is_narrow
from ..._engine.probing import Probe
from ..._engine.target import Ops
from ..builders import probe
from ..cases import Draw
from ..catalogue import ONCE, Cases, check


def declares(ops: Ops, name: str) -> bool:
    return name in ops.dtypes


def unknown_dtypes(ops: Ops) -> list[str]:
    return sorted(set(ops.dtypes) - set(DTYPES))


@check("dtypes", 6, dtypes=ONCE)
def standard(dtype: str, backend: Ops) -> Cases:
    for name in STANDARD_DTYPES:
        if not (is_narrow(backend) and name in SINGLE_OF):
            yield name, Probe(declares, {"name": name})
    yield "no other names", Probe(unknown_dtypes)


def _views(x: NDArray[Any]) -> dict[str, NDArray[Any]]:
    return {
        "whole": x,
        "transposed": x.T,
        "reversed and strided": x[::-1, ::2],
        "broadcast": np.broadcast_to(x, (2, *x.shape)),
        "empty": x[:0],
        "of rank 0": x[0, 0, ...],
    }


def there_and_back(ops: Ops, device: Device, x: NDArray[Any], view: str) -> Results:
    placed = ops.from_host(_views(x)[view], device)
    back = ops.to_host(placed)
    return placed, type(back) is np.ndarray, back.dtype == x.dtype


@check("from_host", 5, 14, dtypes=(*STANDARD_DTYPES, "float16"))
def round_trip(dtype: str, backend: Ops) -> Cases:
    hosts = (
        Draw("host", dtype, scale=1.0).dense(3, 4).array,
        np.full((3, 4), 2**62 + 1),
        np.eye(3, 4, dtype=np.int32),
        np.eye(3, 4, dtype=bool),
    )
    for host in hosts:
        # A narrow backend refuses these integers, and gives an empty view of them back as int32.
        for view in ("whole",) if is_narrow(backend) and host.dtype == np.int64 else _views(host):
            yield f"{host.dtype}, {view}", Probe(there_and_back, {"x": Host(host), "view": view}, dtype)


def scatter_sum(ops: Ops, v: Array, index: Array, size: int) -> Array:
    return ops.scatter_reduce(v, index, size, "sum")


def scatter_max(ops: Ops, xp: Namespace, v: Array, index: Array, size: int) -> Array:
    largest = ops.scatter_reduce(v, index, size, "max")
    # The maximum of an empty slot is unspecified, so only slots that are reached are read.
    return xp.take(largest, index, axis=0)


def _values_to_scatter(draw: Draw, shape: tuple[int, ...], backend: Ops) -> Iterator[Dense]:
    """Yield plain values, negative ones, non-finite ones, and integers that the widest float cannot hold."""
    values = draw.dense(*shape)
    yield values
    yield replace(values, array=-np.abs(values.array.real).astype(draw.dtype), layout="strided")
    poisoned = values.array.copy()
    poisoned.reshape(-1)[2::5] = np.nan
    poisoned.reshape(-1)[1::7] = -np.inf
    yield Dense(poisoned)
    small = draw.rng.integers(-9, 2, shape)
    # At most 127 of the narrow ones can be summed.
    offset = 2**53 if not is_narrow(backend) else 2**24 if shape[0] < 128 else 0
    yield Dense(small + np.int64(offset) * draw.rng.choice([-1, 1]))


@check("scatter_reduce", 15, dtypes=STANDARD_DTYPES)
def slots(dtype: str, backend: Ops) -> Cases:
    counts_and_sizes = ((0, 0), (0, 2), (1, 1), (5, 4), (300, 7))
    trailing_shapes = ((), (1,), (3,), (2, 2), (0,))
    for (count, size), trailing, width in itertools.product(counts_and_sizes, trailing_shapes, ("int64", "int32")):
        draw = Draw(f"slots {count}", dtype)
        # The last of several slots stays empty.
        index = Dense(draw.rng.integers(0, max(size - 1, 1), count).astype(width))
        for values in _values_to_scatter(draw, (count, *trailing), backend):
            name = f"{count} {values.array.dtype} values of shape {trailing} into {size} slots"
            inputs: dict[str, Input] = {"v": values, "index": index, "size": size}
            yield name, probe(scatter_sum, draw, inputs)
            if values.array.dtype.kind != "c":
                yield name, probe(scatter_max, draw, inputs)
    draw = Draw("rounding", dtype, scale=1.0)
    inputs = {"v": draw.dense(9), "index": Dense(np.arange(9) % 2), "size": 2}
    yield "full precision", probe(scatter_sum, draw, inputs, terms=9)


def take_entries(ops: Any, xp: Namespace, v: Array, index: Array) -> Array:
    # The reference runs this too, and need not have the method.
    if capabilities_of(ops).offers("take_entries"):
        return ops.take_entries(v, index)
    return xp.take(v, index)


@check("take_entries", 27, needs="take_entries")
def indices(dtype: str, backend: Ops) -> Cases:
    layouts: tuple[Layout, ...] = ("C", "strided")
    for count, layout in itertools.product((0, 3, 9000), layouts):
        draw = Draw("take", dtype)
        index = Dense(draw.rng.integers(0, 50, count), layout)
        values = replace(draw.dense(50), layout=layout)
        yield f"{count} {layout} indices", probe(take_entries, draw, {"v": values, "index": index})
