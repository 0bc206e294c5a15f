"""The members of `Backend`, and the optional kernels."""

from __future__ import annotations

import itertools
from dataclasses import replace

import numpy as np

from sparsecore._dtypes import ITEM_SIZES, STANDARD_DTYPES
from sparsecore._registry import AnyBackend

from .._cases import Draw
from .._inputs import Dense, Host, Layout
from ..probe import Probe
from .calls import probe
from .catalogue import ONCE, Cases, check


@check("dtypes", 6, dtypes=ONCE)
def standard(dtype: str, backend: AnyBackend) -> Cases:
    for name in STANDARD_DTYPES:
        yield name, Probe(f"{name!r} in ops.dtypes")
    yield "no other names", Probe(f"sorted(set(ops.dtypes) - set({list(ITEM_SIZES)}))")


@check("from_host", 5, 14, dtypes=(*STANDARD_DTYPES, "float16"))
def round_trip(dtype: str, backend: AnyBackend) -> Cases:
    views = ("x", "x.T", "x[::-1, ::2]", "np.broadcast_to(x, (2, 3, 4))", "x[:0]", "x[0, 0, ...]")
    for host, view in itertools.product(
        (
            Draw("host", dtype, 1.0).dense(3, 4).array,
            np.full((3, 4), 2**62 + 1),
            np.eye(3, 4, dtype=np.int32),
            np.eye(3, 4, dtype=bool),
        ),
        views,
    ):
        expression = (
            f"(y := ops.from_host({view}, device), type(ops.to_host(y)) is np.ndarray, ops.to_host(y).dtype == x.dtype)"
        )
        yield f"{host.dtype} {view}", Probe(expression, {"x": Host(host)}, dtype)


@check("scatter_reduce", 15, dtypes=STANDARD_DTYPES)
def slots(dtype: str, backend: AnyBackend) -> Cases:
    # The maximum of an empty slot is unspecified, so only slots that are reached are read.
    largest = "xp.take(ops.scatter_reduce(v, index, size, 'max'), index, axis=0)"
    for (count, size), trailing, width in itertools.product(
        ((0, 0), (0, 2), (1, 1), (5, 4), (300, 7)), ((), (1,), (3,), (2, 2), (0,)), ("int64", "int32")
    ):
        draw = Draw(f"slots {count}", dtype)
        index = Dense(draw.rng.integers(0, max(size - 1, 1), count).astype(width))
        values = draw.dense(count, *trailing)
        poisoned = values.array.copy()
        poisoned.reshape(-1)[2::5], poisoned.reshape(-1)[1::7] = np.nan, -np.inf
        integers = Dense(draw.rng.integers(-9, 2, values.array.shape) + np.int64(2**53) * draw.rng.choice([-1, 1]))
        for v in (
            values,
            replace(values, array=-np.abs(values.array.real).astype(dtype), layout="strided"),
            Dense(poisoned),
            integers,
        ):
            name = f"{count} {v.array.dtype} values of shape {trailing} into {size} slots"
            yield name, probe("ops.scatter_reduce(v, index, size, 'sum')", draw, v=v, index=index, size=size)
            if v.array.dtype.kind != "c":
                yield name, probe(largest, draw, v=v, index=index, size=size)
    draw = Draw("rounding", dtype, 1.0)
    yield (
        "full precision",
        probe("ops.scatter_reduce(v, index, 2, 'sum')", draw, 9, v=draw.dense(9), index=Dense(np.arange(9) % 2)),
    )


@check("take_entries", 27, needs="take_entries")
def indices(dtype: str, backend: AnyBackend) -> Cases:
    layouts: tuple[Layout, ...] = ("C", "strided")
    for count, layout in itertools.product((0, 3, 9000), layouts):
        draw = Draw("take", dtype)
        index = Dense(draw.rng.integers(0, 50, count), layout)
        yield (
            f"{count} {layout} indices",
            probe(
                "getattr(ops, 'take_entries', xp.take)(v, index)",
                draw,
                v=replace(draw.dense(50), layout=layout),
                index=index,
            ),
        )
