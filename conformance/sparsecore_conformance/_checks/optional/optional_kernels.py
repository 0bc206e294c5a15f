"""Each hook that computes values, under each aspect of the contract.

`bind` and `csr_batched` each stand for many methods, so the cases are fewer than in `kernels.py`: one of
each kind. The same goes for the extremes and softmax, which `aggregation.py` and `softmax.py` also run on every
pattern. The `thorough` hooks get more.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from sparsecore.toolkit import DTYPES, HALF_DTYPES

from ..._engine.calling import Call
from ..._engine.inputs import Handle
from ..._engine.routes import Batched, Bound
from ..._engine.target import Ops
from ..builders import arrays_of, handles_of, with_inputs, with_number
from ..calls import KERNELS, Kernel
from ..cases import WIDTHS, Draw, large_cases, named_cases, small_cases, wide_cases
from ..catalogue import ONCE, REAL, Cases, check
from ..required import kernels, thresholds
from ..required.aliasing import tempting_cases
from .optional_calls import BATCHABLE, PLAIN_ADD, REAL_KERNELS, TAKE_ENTRIES, stacked
from .subsets import INTERSECT, SUBSET_KERNELS


class Hook(NamedTuple):
    name: str
    rules: tuple[int, ...]
    kernels: Sequence[Kernel]
    route: Callable[[Call], Call] | None = None
    """What sends the kernels' calls through the hook, unless they call it themselves."""
    thorough: bool = False


_HOOKS = (
    Hook("csr_plain_add", (35, 20), [PLAIN_ADD], thorough=True),
    Hook("take_entries", (35,), [TAKE_ENTRIES], thorough=True),
    *(Hook(kernel.name, (kernel.rule,), [kernel]) for kernel in REAL_KERNELS.values()),
    *(Hook(kernel.name, (kernel.rule,), [kernel], thorough=True) for kernel in SUBSET_KERNELS),
    Hook("csr_batched", (35, 29), [stacked(kernel, 2) for kernel in BATCHABLE], Batched),
    Hook("bind", (35,), [*KERNELS.values(), TAKE_ENTRIES, *REAL_KERNELS.values()], Bound),
)

Aspect: TypeAlias = Callable[[Hook, Kernel, str], Cases]


def _hook_cases(hook: Hook, aspect: Aspect, dtype: str, backend: Ops) -> Cases:
    for kernel in hook.kernels:
        if dtype in REAL or kernel.name not in REAL_KERNELS:
            for case, base in aspect(hook, kernel, dtype):
                yield (
                    f"{kernel.name}, {case}",
                    base if hook.route is None else replace(base, call=hook.route(base.call)),
                )


def _for_each_hook(
    *rules: int, dtypes: Collection[str] = ONCE, needs_width: bool = False
) -> Callable[[Aspect], Aspect]:
    """Register an aspect as a check of each hook, under these rules and the hook's own."""

    def register(aspect: Aspect) -> Aspect:
        for hook in _HOOKS:
            if needs_width and not any(kernel.has_width for kernel in hook.kernels):
                continue
            taken = [dtype for dtype in dtypes if dtype in REAL or hook.name not in REAL_KERNELS]
            add = check(hook.name, *rules, *hook.rules, aspect=aspect.__name__, dtypes=taken, needs=hook.name)
            add(partial(_hook_cases, hook, aspect))
        return aspect

    return register


def _probes_on(
    hook: Hook, kernel: Kernel, dtype: str, cases: dict[str, Handle], *, width: int = 3, scale: float = 0.0
) -> Cases:
    """Yield the kernel's probes on each case: all for a thorough hook, and otherwise one, taking them in turn."""
    for turn, (name, pattern) in enumerate(cases.items(), start=width):
        probes = list(kernel.probes(pattern, Draw(name, dtype, scale), width))
        for base in probes if hook.thorough else [probes[turn % len(probes)]]:
            yield name, base


_AWKWARD = (
    "no entries",
    "no rows",
    "no columns",
    "worked example",
    "sorted duplicates",
    "empty first, middle and last rows",
    "full, descending",
    "more entries than cells",
    "every row length to 35",
)


@_for_each_hook(1, 2, 13)
def patterns(hook: Hook, kernel: Kernel, dtype: str) -> Cases:
    cases = named_cases(*_AWKWARD)
    if hook.thorough:
        cases = small_cases() | cases | named_cases("300 duplicates of a cell")
    yield from _probes_on(hook, kernel, dtype, cases)
    for case, base in _probes_on(hook, kernel, dtype, named_cases("unsorted rows")):
        for origin in ("indices", "transposed"):
            handles = {name: replace(handle, origin=origin) for name, handle in handles_of(base).items()}
            yield f"{case}, from {origin}", with_inputs(base, handles)


@_for_each_hook(needs_width=True)
def widths(hook: Hook, kernel: Kernel, dtype: str) -> Cases:
    if not kernel.has_width:
        return
    for width in WIDTHS if hook.thorough else (0, 1, 2, 7, 8, 16, 17, 33, 64, 65, 128, 257):
        for case, base in _probes_on(hook, kernel, dtype, named_cases("unsorted rows"), width=width):
            yield f"{case}, width {width}", base


@_for_each_hook(3, 4)
def special_numbers(hook: Hook, kernel: Kernel, dtype: str) -> Cases:
    # Without duplicates, so that infinities are allowed.
    cases = named_cases("unsorted rows")
    for width in (3, 64) if kernel.has_width and hook.thorough else (3,):
        for case, base in _probes_on(hook, kernel, dtype, cases, width=width):
            yield from kernels.with_non_finite(kernel, f"{case}, width {width}", base, places=2 if hook.thorough else 1)
            for name in arrays_of(base):
                yield f"{case}, zeros in {name}", with_number(base, name, np.s_[::2], 0)
    if kernel.name in ("csr_add", "csr_plain_add"):
        yield from _special_coefficients(kernel, dtype)
    if kernel.name == "csr_softmax":
        for case, base in _probes_on(hook, kernel, dtype, cases):
            for score in (-np.inf, -1e4, 1e4):
                yield f"{case}, a row of {score}", with_number(base, "a", np.s_[:2], score)


def _special_coefficients(kernel: Kernel, dtype: str) -> Cases:
    base = next(kernel.probes(small_cases()["full"], Draw("coefficients", dtype), 1))
    for coefficient, values in (("alpha", "a"), ("beta", "b")):
        yield f"{coefficient} 0, NaN in {values}", with_number(with_inputs(base, {coefficient: 0}), values, 0, np.nan)
    yield "minus itself", with_inputs(base, {"B": base.inputs["A"], "b": base.inputs["a"], "alpha": 1, "beta": -1})


@_for_each_hook(6, dtypes=DTYPES)
def rounding(hook: Hook, kernel: Kernel, dtype: str) -> Cases:
    """Every dtype, with all of its bits in use."""
    yield from _probes_on(hook, kernel, dtype, named_cases("square, unsorted"), scale=1.0)
    if dtype in HALF_DTYPES and len(hook.kernels) == 1:
        yield from itertools.islice(kernels.long_sums_of_ones(kernel, dtype), 1)


@_for_each_hook(5)
def layouts(hook: Hook, kernel: Kernel, dtype: str) -> Cases:
    for case, base in _probes_on(hook, kernel, dtype, named_cases("full")):
        variants = {name: list(kernels.in_other_layouts(item)) for name, item in arrays_of(base).items()}
        if hook.thorough:
            # A hook may decline for the sake of one array, so each also gets its layouts alone.
            for name, items in variants.items():
                for item in items:
                    yield f"{case}, {item.layout} {name}", with_inputs(base, {name: item})
        for alike in itertools.zip_longest(*variants.values()):
            together = {name: item for name, item in zip(variants, alike, strict=True) if item is not None}
            yield f"{case}, {next(iter(together.values())).layout} {', '.join(together)}", with_inputs(base, together)


@_for_each_hook(9)
def repeatability(hook: Hook, kernel: Kernel, dtype: str) -> Cases:
    cases = {"400 entries": Draw("repeat", dtype).pattern((20, 15), 400)}
    for case, base in _probes_on(hook, kernel, dtype, cases, scale=1.0):
        yield case, replace(base, repeatable=True)


@_for_each_hook(11)
def reuse(hook: Hook, kernel: Kernel, dtype: str) -> Cases:
    for case, base in _probes_on(hook, kernel, dtype, named_cases("full")):
        yield from kernels.called_twice(kernel, case, base, Draw("reuse", dtype))
        # A cache may be keyed on all the arrays but one.
        for name in arrays_of(base) if len(arrays_of(base)) > 1 else ():
            yield from kernels.called_twice(kernel, f"{case}, only {name}", base, Draw("reuse", dtype), [name])
    for case, base in _probes_on(hook, kernel, dtype, named_cases("permutation")):
        yield from kernels.on_twins(case, base)


@_for_each_hook(34)
def aliasing(hook: Hook, kernel: Kernel, dtype: str) -> Cases:
    if len(hook.kernels) == 1:
        return tempting_cases(kernel, dtype, "no entries", "diagonal", "permutation", "full")
    return tempting_cases(kernel, dtype, "full" if kernel.dense_result_or_operand else "diagonal")


# These are likely to form an offset or a key from a row and a column. A batch of them would take too long.
_MULTIPLY_INDICES = ("csr_matmul", "csr_sampled_matmul", "csr_plain_add", "csr_cells")
# These get a row that is too long for a 16-bit count. The reference is slow on it, so the rest get 4,200 entries.
_COUNT_ENTRIES = ("take_entries", "csr_extreme_entries", "csr_softmax", "csr_take_rows", "csr_filter", "csr_line_sum")
# No operand of these is as long as a row of the matrix.
_TAKE_WIDE_PATTERNS = (
    "csr_add",
    "csr_plain_add",
    "csr_softmax",
    "csr_softmax_derivative",
    "csr_take_rows",
    "csr_take_columns",
    "csr_filter",
    "csr_cells",
)


@_for_each_hook(7)
def large(hook: Hook, kernel: Kernel, dtype: str) -> Cases:
    names = []
    if kernel.name in _MULTIPLY_INDICES and hook.name != "csr_batched":
        names.append("rows times columns past 2**32")
    if hook.name in _COUNT_ENTRIES:
        names.append("a row of 70,001 entries")
    cases = {name: large_cases()[name] for name in names}
    if hook.name not in _COUNT_ENTRIES:
        cases |= named_cases("one very long row")
    if kernel.name in _TAKE_WIDE_PATTERNS:
        cases = wide_cases() | cases
    for name, pattern in cases.items():
        yield name, next(kernel.probes(pattern, Draw(name, dtype), 2))


@_for_each_hook(*thresholds.RULES)
def past_thresholds(hook: Hook, kernel: Kernel, dtype: str) -> Cases:
    cases = thresholds.large_calls(kernel, dtype, thorough=hook.name == "csr_plain_add")
    # A hook that stands for many methods gets each at one size.
    return cases if len(hook.kernels) == 1 else itertools.islice(cases, 2)


@check(INTERSECT.name, INTERSECT.rule, 7, 34, aspect="patterns", dtypes=ONCE, needs=INTERSECT.name)
def intersections(dtype: str, backend: Ops) -> Cases:
    """It takes no values, so most aspects do not apply."""
    for name, pattern in (small_cases() | named_cases("one very long row") | wide_cases() | large_cases()).items():
        for base in INTERSECT.probes(pattern, Draw(name, dtype), 1):
            yield name, replace(base, unshared=name == "full")
