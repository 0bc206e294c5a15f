"""Bad input, and what the validators accept."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

import sparsecore as sc
from sparsecore.toolkit import DTYPES, Array, Device

from ..._engine.calling import Pattern, Shape
from ..._engine.inputs import Dense, Host
from ..._engine.narrow import SINGLE_OF, is_narrow
from ..._engine.probing import Probe
from ..._engine.target import Ops
from .. import methods
from ..builders import arrays_of, handles_of, probe, raising, with_inputs
from ..calls import KERNELS, Kernel
from ..cases import WORKED_EXAMPLE, Draw, from_rows, named_cases, small_cases
from ..catalogue import ONCE, Cases, check

# With no entries there is nothing to compute, and the arguments must be checked all the same.
_CASES = ("worked example", "no entries")


def _undeclared_floats(backend: Ops) -> list[str]:
    """Return the floating dtypes that both the host and the namespace have, but the backend does not declare."""
    # A narrow backend rounds double precision as it arrives.
    absent = {"bfloat16", *(SINGLE_OF if is_narrow(backend) else ())}
    on_the_host = [name for name in DTYPES if name not in absent]
    return [name for name in on_the_host if name not in backend.dtypes and hasattr(backend.xp, name)]


def _other_shapes(shape: tuple[int, ...]) -> Iterator[tuple[int, ...]]:
    """Yield shapes of another rank, and then those that differ along one axis."""
    yield from ((*shape, 1), (1, *shape), shape[1:])
    for axis, size in enumerate(shape):
        for other in {size + 1, size - 1, 1, 0} - {size, -1}:
            yield (*shape[:axis], other, *shape[axis + 1 :])


def _misshapen(base: Probe, name: str, any_width: bool) -> Cases:
    item = arrays_of(base)[name]
    shape = item.array.shape
    # Values of the wrong length are both an operand that does not fit and a bad array length.
    errors = ("ShapeError", "FormatError") if len(shape) == 1 else ("ShapeError",)
    for other in _other_shapes(shape):
        only_the_width_differs = len(other) == len(shape) == 2 and other[0] == shape[0]
        if not (any_width and only_the_width_differs):
            wrong = replace(item, array=np.ones(other, item.array.dtype))
            yield f"{name} of shape {other}", raising(with_inputs(base, {name: wrong}), *errors)


def _spoiled(base: Probe, dtype: str, backend: Ops, any_width: bool = False) -> Cases:
    """Spoil each array in turn, then all of them at once. With `any_width`, a matrix may have any number of columns."""
    arrays = arrays_of(base)
    # One array alone cannot mix dtypes.
    other_dtypes = sorted(set(backend.dtypes) - {dtype}) if len(arrays) > 1 else []
    for name, item in arrays.items():
        yield from _misshapen(base, name, any_width)
        for other in other_dtypes:
            mixed = with_inputs(base, {name: Draw(name, other).dense(*item.array.shape)})
            yield f"{name} alone in {other}", raising(mixed, "DTypeError")
    for other in ("int32", "int64", "bool", *_undeclared_floats(backend)):
        cast = {name: Dense(np.ones(item.array.shape, other)) for name, item in arrays.items()}
        yield f"undeclared dtype {other}", raising(with_inputs(base, cast), "DTypeError")


def _resized(base: Probe, free: tuple[str, ...] = ()) -> Cases:
    """Give each handle one more row, and one more column, except along the `free` axes, such as "A row"."""
    for name, handle in handles_of(base).items():
        rows, columns = handle.shape
        taller = replace(handle, indptr=np.append(handle.indptr, handle.nnz), shape=(rows + 1, columns))
        wider = replace(handle, shape=(rows, columns + 1))
        for axis, larger in (("row", taller), ("column", wider)):
            if f"{name} {axis}" not in free:
                yield f"{name} with another {axis}", raising(with_inputs(base, {name: larger}), "ShapeError")


def _kernel_errors(kernel: Kernel, dtype: str, backend: Ops) -> Cases:
    for case, pattern in named_cases(*_CASES).items():
        for base in kernel.probes(pattern, Draw(case, dtype), 5):
            for how, spoiled in _spoiled(base, dtype, backend, any_width=kernel.name == "csr_matmul"):
                yield f"{case}, {how}", spoiled
            if kernel.name == "csr_sampled_sparse_matmul":
                yield from _resized(base)


for _kernel in KERNELS.values():
    check(_kernel.name, 6, 10, aspect="errors", dtypes=("float32", "complex128"))(partial(_kernel_errors, _kernel))


@check("csr_add_prepare", 10, aspect="errors", dtypes=ONCE)
def union_errors(dtype: str, backend: Ops) -> Cases:
    for pattern in named_cases(*_CASES).values():
        yield from _resized(Probe(methods.add_prepare, {"A": pattern, "B": pattern}))


def product_handle(ops: Ops, A: Pattern, B: Pattern) -> Pattern:
    return ops.csr_product_pattern(A, B)


@check("csr_product_pattern", 10, aspect="errors", dtypes=ONCE)
def product_errors(dtype: str, backend: Ops) -> Cases:
    for right in (small_cases()["full"], from_rows(3, [], [], [])):
        base = Probe(product_handle, {"A": WORKED_EXAMPLE, "B": right})
        yield from _resized(base, free=("A row", "B column"))


@check("csr_to_data", 10, aspect="errors", dtypes=ONCE)
def to_data_errors(dtype: str, backend: Ops) -> Cases:
    base = probe(methods.to_data, Draw("to_data", dtype), {"A": WORKED_EXAMPLE})
    return _spoiled(base, dtype, backend)


def from_one_value(ops: Ops, device: Device, values: NDArray[Any] | None) -> Pattern:
    return ops.csr_from_data(sc.CsrData([0, 1], [0], values, (1, 1)), device)


@check("csr_from_data", 6, 10, aspect="errors", dtypes=ONCE)
def from_data_errors(dtype: str, backend: Ops) -> Cases:
    bad_values = {"an integer that rounds": np.array([2 ** (24 if is_narrow(backend) else 53) + 1])}
    bad_values |= {f"undeclared dtype {other}": np.ones(1, other) for other in _undeclared_floats(backend)}
    for case, values in bad_values.items():
        yield case, Probe(from_one_value, {"values": Host(values)}, raises=("DTypeError",))
    yield "unknown device", Probe(from_one_value, {"values": None, "device": "nowhere"}, raises=("DeviceError",))


def to_an_unknown_device(ops: Ops, A: Pattern) -> Pattern:
    return ops.csr_to_device(A, "nowhere")


@check("csr_to_device", 10, aspect="errors", dtypes=ONCE)
def to_device_errors(dtype: str, backend: Ops) -> Cases:
    yield "unknown device", Probe(to_an_unknown_device, {"A": WORKED_EXAMPLE}, raises=("DeviceError",))


def _accepts_and_refuses(base: Probe, name: str, dtype: str, backend: Ops) -> Cases:
    """Vary the array called `name`: first in ways that a validator must accept, then in those that it must refuse."""
    item = arrays_of(base)[name]
    for layout in ("C", "F", "strided", "read-only"):
        yield f"a fitting {layout} array", with_inputs(base, {name: replace(item, layout=layout)})
    yield "NaN", with_inputs(base, {name: replace(item, array=item.array * np.nan)})
    yield from _spoiled(base, dtype, backend)


@check("csr_validate_values", 10, 17, aspect="errors")
def validate_values_cases(dtype: str, backend: Ops) -> Cases:
    for pattern in named_cases(*_CASES).values():
        values = Draw("validate", dtype).dense(pattern.nnz)
        base = Probe(methods.validate_values, {"A": pattern, "a": values})
        yield from _accepts_and_refuses(base, "a", dtype, backend)


def validate_operand(ops: Any, A: Pattern, X: Array, shape: Shape) -> object:
    # The result is compared too: it must be None.
    return ops.csr_validate_operand(A, X, X.device, shape)


def validate_operand_on_an_unknown_device(ops: Ops, A: Pattern, X: Array, shape: Shape) -> None:
    ops.csr_validate_operand(A, X, "nowhere", shape)


@check("csr_validate_operand", 10, 17, aspect="errors")
def validate_operand_cases(dtype: str, backend: Ops) -> Cases:
    draw = Draw("validate", dtype)
    for rows, columns in ((3, 5), (2, 3), (3, 0)):
        base = Probe(validate_operand, {"A": WORKED_EXAMPLE, "X": draw.dense(rows, columns), "shape": (rows, columns)})
        yield from _accepts_and_refuses(base, "X", dtype, backend)
        yield "transposed", raising(with_inputs(base, {"X": draw.dense(columns, rows)}), "ShapeError")
    yield "another device", Probe(validate_operand_on_an_unknown_device, base.inputs, raises=("DeviceError",))
