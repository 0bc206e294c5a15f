"""The contract again, on large inputs. Past some size a backend may take another route: a pool of buffers, threads,
a vendor's kernel, or less precision.

The reference is slow here, so each probe tests several rules at once.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from ..._engine.calling import Function
from ..._engine.inputs import Dense, Handle, Input
from ..._engine.probing import Probe
from ..._engine.target import Ops
from .. import methods
from ..builders import arrays_of, probe, with_inputs, with_number
from ..calls import KERNELS, Kernel
from ..cases import Draw
from ..catalogue import ONCE, Cases, check
from . import kernels
from .hooks import scatter_sum

RULES = (4, 5, 6, 9, 11, 34)

_MANY_ENTRIES, _WIDE = 2**16 + 1, 1000


def _sizes(kernel: Kernel) -> Iterator[tuple[str, Handle, int]]:
    """Yield patterns, each with a width. The first has dense arrays of a million elements, where there are any."""
    draw = Draw("thresholds", "float32")
    if kernel.has_width or kernel.dense_result_or_operand:
        yield "a million elements", draw.pattern((1100, 1050), 2000), _WIDE
    yield "65,537 entries", draw.pattern((1100, 1050), _MANY_ENTRIES), 8


def _with_surprises(base: Probe) -> Probe:
    """Put zeros in every other place of the values, and a few NaNs in what they multiply. Make all arrays strided."""
    names = sorted(arrays_of(base), key=str.isupper)
    base = with_number(with_number(base, names[0], np.s_[::2], 0), names[-1], np.s_[::2003], np.nan)
    return with_inputs(base, {name: replace(item, layout="strided") for name, item in arrays_of(base).items()})


def large_calls(kernel: Kernel, dtype: str, thorough: bool) -> Cases:
    """Unless it is `thorough`, look only at what needs no more than one answer of the reference."""
    for name, pattern, width in _sizes(kernel):
        draw = Draw(name, dtype)
        # Only a product's two directions are likely to take different routes.
        bases = list(itertools.islice(kernel.probes(pattern, draw, width), 2 if kernel.name == "csr_matmul" else 1))
        for base in bases if thorough else bases[:1]:
            yield f"{name}, with zeros and NaN", replace(_with_surprises(base), repeatable=True)
            yield name, replace(base, unshared=True)
        if thorough:
            rounding = next(kernel.probes(pattern, draw.rescaled(1.0), width))
            yield f"{name}, with all bits in use", replace(rounding, repeatable=True)
            *_, rewritten = kernels.called_twice(kernel, name, bases[0], draw)
            yield rewritten
            yield next(iter(kernels.on_twins(name, bases[0])))


def _of_kernel(kernel: Kernel, dtype: str, backend: Ops) -> Cases:
    if dtype == "float32":
        return large_calls(kernel, dtype, thorough=True)
    return itertools.islice(large_calls(kernel, dtype, thorough=False), 2)


for _kernel in KERNELS.values():
    _register = check(_kernel.name, *RULES, _kernel.rule, aspect="thresholds", dtypes=("float32", "float64"))
    _register(partial(_of_kernel, _kernel))


def _of_patterns(function: Function, dtype: str, backend: Ops) -> Cases:
    draw = Draw("thresholds", dtype)
    inputs: dict[str, Input] = {name: draw.pattern((_MANY_ENTRIES,) * 2, _MANY_ENTRIES) for name in "AB"}
    yield "65,537 entries", replace(probe(function, draw, inputs), unshared=True)


for _name, _function in (("csr_transpose_with_permutation", methods.transpose), ("csr_add_prepare", methods.union)):
    check(_name, 12, 34, aspect="thresholds", dtypes=ONCE)(partial(_of_patterns, _function))


@check("scatter_reduce", 9, 15, 34, aspect="thresholds", dtypes=ONCE)
def _of_scatter(dtype: str, backend: Ops) -> Cases:
    draw = Draw("thresholds", dtype)
    for count, shape, size in ((_MANY_ENTRIES, (), _MANY_ENTRIES), (2000, (_WIDE,), 1100)):
        inputs: dict[str, Input] = {"v": draw.dense(count, *shape), "index": Dense(draw.rng.integers(0, size, count))}
        yield (
            f"{count} values",
            replace(probe(scatter_sum, draw, inputs | {"size": size}), unshared=True, repeatable=True),
        )
