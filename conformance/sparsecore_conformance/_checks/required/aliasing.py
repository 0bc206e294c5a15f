"""Results have memory of their own, above all where the answer is already in an input."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from sparsecore.toolkit import Array

from ..._engine.calling import Function
from ..._engine.inputs import Dense, Handle, Input
from ..._engine.probing import Probe
from ..._engine.target import Ops
from .. import methods
from ..builders import arrays_of, handles_of, probe, with_inputs
from ..calls import KERNELS, Flags, Kernel
from ..cases import Draw, from_rows, named_cases, small_cases
from ..catalogue import ONCE, Cases, check
from .hooks import scatter_sum

# A conversion that is skipped because the dtype is already right is a common way to return an input.
_DTYPES = ("float32", "float64")

_IDENTITY = small_cases()["diagonal"]
_EMPTY = from_rows(3, [], [], [])
# All are 3x3, so that any two can be added or multiplied.
_SQUARES = {"no entries": _EMPTY, **named_cases("diagonal", "permutation", "full")}


def _with_pattern(base: Probe, draw: Draw, name: str, pattern: Handle) -> Probe:
    """Put `pattern` in place of the handle called `name`, with new values if that has any."""
    changes: dict[str, Input] = {name: replace(pattern, dtype=draw.host_dtype)}
    if (values := arrays_of(base).get(name.lower())) is not None:
        changes[name.lower()] = draw.dense(*values.array.shape[:-1], pattern.nnz)
    return with_inputs(base, changes)


def _with_neutral(base: Probe, draw: Draw, name: str) -> Probe:
    """Make the array called `name` a factor that changes nothing: values of one, or a dense identity matrix."""
    shape = arrays_of(base)[name].array.shape
    is_matrix = name.isupper() and len(shape) > 1
    numbers = np.broadcast_to(np.eye(*shape[-2:]), shape) if is_matrix else np.ones(shape)
    return with_inputs(base, {name: draw.wrap(np.ascontiguousarray(numbers))})


def _sums_that_are_an_operand(base: Probe, draw: Draw, pattern: Handle) -> Cases:
    both = _with_pattern(_with_pattern(base, draw, "A", pattern), draw, "B", pattern)
    for name in ("A", "B"):
        yield f"{name} empty", with_inputs(_with_pattern(both, draw, name, _EMPTY), {"alpha": 1, "beta": 1})
    yield "beta 0", with_inputs(both, {"alpha": 1, "beta": 0})
    yield "alpha 0", with_inputs(both, {"alpha": 0, "beta": 1})


def _products_that_are_a_factor(base: Probe, draw: Draw, pattern: Handle) -> Cases:
    base = with_inputs(base, Flags()._asdict())
    for name in ("P", "L", "R"):
        base = _with_pattern(base, draw, name, pattern)
    for name in ("L", "R"):
        yield f"{name} the identity", _with_neutral(_with_pattern(base, draw, name, _IDENTITY), draw, name.lower())


def _with_each_neutral(probes: list[Probe], draw: Draw) -> Cases:
    for number, base in enumerate(probes):
        arrays = arrays_of(base)
        if len(arrays) == 1:
            yield f"call {number}", base
        else:
            for name in arrays:
                yield f"call {number}, neutral {name}", _with_neutral(base, draw, name)


def tempting_cases(kernel: Kernel, dtype: str, *names: str) -> Cases:
    """Yield the kernel's probes on these of the 3x3 patterns, with operands that make the result equal to an input."""
    for case in names:
        pattern, draw = _SQUARES[case], Draw(case, dtype)
        probes = kernel.probes(pattern, draw, 3)
        first = next(probes)
        if len(handles_of(first)) == 1:
            variants = _with_each_neutral([first, *probes], draw)
        elif "alpha" in first.inputs:
            variants = _sums_that_are_an_operand(first, draw, pattern)
        else:
            variants = _products_that_are_a_factor(first, draw, pattern)
        for how, variant in variants:
            yield f"{case}, {how}", replace(variant, unshared=True)


def _kernel_cases(kernel: Kernel, dtype: str, backend: Ops) -> Cases:
    if dtype == "float32":
        return tempting_cases(kernel, dtype, *_SQUARES)
    return tempting_cases(kernel, dtype, "full" if kernel.dense_result_or_operand else "diagonal")


for _kernel in KERNELS.values():
    check(_kernel.name, 34, _kernel.rule, aspect="aliasing", dtypes=_DTYPES)(partial(_kernel_cases, _kernel))


def scatter_largest(ops: Ops, v: Array, index: Array, size: int) -> Array:
    """Every slot must be reached, as the maximum of an empty one is unspecified."""
    return ops.scatter_reduce(v, index, size, "max")


@check("scatter_reduce", 34, 15, aspect="aliasing", dtypes=_DTYPES)
def scatter_cases(dtype: str, backend: Ops) -> Cases:
    draw = Draw("aliasing", dtype)
    for slots in ([0], [0, 1, 2], [2, 1, 0], [1, 0, 1]):
        count = len(slots)
        for values in (draw.dense(count), draw.dense(count, 2), Dense(np.arange(count) + 5)):
            inputs: dict[str, Input] = {"v": values, "index": Dense(np.array(slots)), "size": max(slots) + 1}
            for function in (scatter_sum, scatter_largest):
                yield f"into slots {slots}", replace(probe(function, draw, inputs), unshared=True)
    inputs = {"v": draw.dense(0), "index": Dense(np.zeros(0, np.int64)), "size": 3}
    yield "no values", replace(probe(scatter_sum, draw, inputs), unshared=True)


def _index_cases(function: Function, dtype: str, backend: Ops) -> Cases:
    """Index arrays may be shared if they are read-only."""
    for case, pattern in _SQUARES.items():
        for other in (pattern, _EMPTY):
            yield case, replace(probe(function, Draw(case, dtype), {"A": pattern, "B": other}), unshared=True)


for _name, _function in (("csr_transpose_with_permutation", methods.transpose), ("csr_add_prepare", methods.union)):
    check(_name, 34, 12, aspect="aliasing", dtypes=ONCE)(partial(_index_cases, _function))
