"""Bad input, and what the validators accept."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from sparsecore._dtypes import ITEM_SIZES
from sparsecore._registry import AnyBackend

from .._cases import WORKED_EXAMPLE, Draw, from_rows, small_cases
from .._inputs import Dense, Handle, Host
from ..probe import Probe
from .calls import KERNELS, Kernel, arrays_of, probe, with_inputs
from .catalogue import ONCE, Cases, check

# Values of the wrong length are both an operand that does not fit and a bad array length.
_MISFIT = ("ShapeError", "FormatError")


def _undeclared(backend: AnyBackend) -> list[str]:
    floats = [name for name in ITEM_SIZES if name not in backend.dtypes and hasattr(backend.xp, name)]
    return ["int32", "int64", "bool", *(name for name in floats if name != "bfloat16")]


def _misshapen(item: Dense) -> Iterator[tuple[str, Dense]]:
    shape = item.array.shape
    shapes = [(*shape, 1), (1, *shape), shape[1:]]
    for axis, size in enumerate(shape):
        shapes += [(*shape[:axis], other, *shape[axis + 1 :]) for other in {size + 1, size - 1, 1, 0} - {size, -1}]
    for other in shapes:
        yield f"shape {other}", replace(item, array=np.ones(other, item.array.dtype))


def _spoiled(call: Probe, dtype: str, backend: AnyBackend, free_axis: bool = False) -> Cases:
    """Spoil each array in turn, then all of them at once."""
    arrays = arrays_of(call)
    for name, item in arrays:
        for how, wrong in _misshapen(item):
            if not (free_axis and wrong.array.ndim == item.array.ndim == 2 and len(wrong.array) == len(item.array)):
                errors = _MISFIT if item.array.ndim == 1 else ("ShapeError",)
                yield f"{name} of {how}", replace(with_inputs(call, **{name: wrong}), raises=errors)
        for other in sorted(set(backend.dtypes) - {dtype}) if len(arrays) > 1 else ():
            mixed = with_inputs(call, **{name: Draw(name, other).dense(*item.array.shape)})
            yield f"{name} alone in {other}", replace(mixed, raises=("DTypeError",))
    for other in _undeclared(backend):
        cast = {name: Dense(np.ones(item.array.shape, other)) for name, item in arrays}
        yield f"undeclared dtype {other}", replace(with_inputs(call, **cast), raises=("DTypeError",))


def _kernel_errors(kernel: Kernel, dtype: str, backend: AnyBackend) -> Cases:
    # With no entries there is nothing to compute, and the arguments must be checked all the same.
    for case in ("worked example", "no entries"):
        for call in list(kernel.calls(small_cases()[case], Draw(case, dtype), 5)):
            for how, bad in _spoiled(call, dtype, backend, free_axis=kernel.name == "csr_matmul"):
                yield f"{case}, {how}", bad
            if kernel.name == "csr_sampled_sparse_matmul":
                yield from _resized(call)


def _resized(call: Probe, free: tuple[str, ...] = ()) -> Cases:
    """Give each handle one more row, and one more column, except along the axes named as `free`."""
    for name, item in call.inputs.items():
        if isinstance(item, Handle):
            rows, columns = item.shape
            taller = replace(item, indptr=np.append(item.indptr, item.nnz), shape=(rows + 1, columns))
            for axis, larger in (("row", taller), ("column", replace(item, shape=(rows, columns + 1)))):
                if f"{name} {axis}" not in free:
                    yield (
                        f"{name} with another {axis}",
                        replace(with_inputs(call, **{name: larger}), raises=("ShapeError",)),
                    )


for _kernel in KERNELS:
    check(_kernel.name, 6, 10, aspect="errors", dtypes=("float32", "complex128"))(partial(_kernel_errors, _kernel))


@check("csr_add_prepare", 10, aspect="errors", dtypes=ONCE)
def union_errors(dtype: str, backend: AnyBackend) -> Cases:
    for a in (WORKED_EXAMPLE, small_cases()["no entries"]):
        yield from _resized(Probe("ops.csr_add_prepare(A, B)", {"A": a, "B": a}))


@check("csr_product_pattern", 10, aspect="errors", dtypes=ONCE)
def product_errors(dtype: str, backend: AnyBackend) -> Cases:
    for b in (small_cases()["full"], from_rows(3, [], [], [])):
        yield from _resized(
            Probe("ops.csr_product_pattern(A, B)", {"A": WORKED_EXAMPLE, "B": b}), ("A row", "B column")
        )


@check("csr_to_data", 10, aspect="errors", dtypes=ONCE)
def to_data_errors(dtype: str, backend: AnyBackend) -> Cases:
    return _spoiled(probe("ops.csr_to_data(A, a)", Draw("to_data", dtype), A=WORKED_EXAMPLE), dtype, backend)


@check("csr_from_data", 6, 10, aspect="errors", dtypes=ONCE)
def from_data_errors(dtype: str, backend: AnyBackend) -> Cases:
    expression = "ops.csr_from_data(sc.CsrData([0, 1], [0], values, (1, 1)), device)"
    yield "an integer that rounds", Probe(expression, {"values": Host(np.array([2**53 + 1]))}, raises=("DTypeError",))
    for other in _undeclared(backend)[3:]:
        yield (
            f"undeclared dtype {other}",
            Probe(expression, {"values": Host(np.ones(1, other))}, raises=("DTypeError",)),
        )
    yield "unknown device", Probe(expression.replace("device", "'nowhere'"), {"values": None}, raises=("DeviceError",))


@check("csr_to_device", 10, aspect="errors", dtypes=ONCE)
def to_device_errors(dtype: str, backend: AnyBackend) -> Cases:
    yield "unknown device", Probe("ops.csr_to_device(A, 'nowhere')", {"A": WORKED_EXAMPLE}, raises=("DeviceError",))


def _accepts_and_refuses(call: Probe, dtype: str, backend: AnyBackend) -> Cases:
    ((name, item),) = arrays_of(call)
    for layout in ("C", "F", "strided", "read-only"):
        yield f"a fitting {layout} array", with_inputs(call, **{name: replace(item, layout=layout)})
    yield "NaN", with_inputs(call, **{name: replace(item, array=item.array * np.nan)})
    yield from _spoiled(call, dtype, backend)


@check("csr_validate_values", 10, 17, aspect="errors")
def validate_values(dtype: str, backend: AnyBackend) -> Cases:
    for a in (WORKED_EXAMPLE, small_cases()["no entries"]):
        call = Probe("ops.csr_validate_values(A, a)", {"A": a, "a": Draw("validate", dtype).dense(a.nnz)})
        yield from _accepts_and_refuses(call, dtype, backend)


@check("csr_validate_operand", 10, 17, aspect="errors")
def validate_operand(dtype: str, backend: AnyBackend) -> Cases:
    draw, expression = Draw("validate", dtype), "ops.csr_validate_operand(A, X, X.device, shape)"
    for shape in ((3, 5), (2, 3), (3, 0)):
        call = Probe(expression, {"A": WORKED_EXAMPLE, "X": draw.dense(*shape), "shape": shape})
        yield from _accepts_and_refuses(call, dtype, backend)
        yield "transposed", replace(with_inputs(call, X=draw.dense(*shape[::-1])), raises=("ShapeError",))
    yield (
        "another device",
        replace(call, expression=expression.replace("X.device", "'nowhere'"), raises=("DeviceError",)),
    )
