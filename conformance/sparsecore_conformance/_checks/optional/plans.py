"""What a pattern keeps, and the methods of `Plans`."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

import sparsecore as sc
from sparsecore.extensions import capabilities_of
from sparsecore.toolkit import Array

from ..._engine.calling import Function, Pattern, Results, Tensor
from ..._engine.inputs import Handle, Input
from ..._engine.target import Ops
from ..builders import probe
from ..cases import Draw, from_rows, large_cases, named_cases, small_cases, wide_cases
from ..catalogue import ONCE, Cases, check
from ..groups import tensor_probe


def what_is_known(S: Tensor) -> Results:
    """The base classes take these from their kernels' plans. Asking twice reads what the first time cached."""
    return tuple((S.is_canonical, S.to_coo(), S.coalesce()) for _ in range(2))


def transposed_after_planning(S: Tensor) -> Results:
    """The transpose must not inherit what is known of the original."""
    S.coalesce().sum(1)
    return what_is_known(S.mT)


def _nearly_canonical() -> dict[str, Handle]:
    return {
        "a duplicate at the end of a long row": from_rows(5000, [*range(5000), 4999]),
        "a swap across entry 4096": from_rows(5000, [*range(4095), 4096, 4095, 4097]),
        "disorder after empty rows": from_rows(3, [0, 2], [], [], [2, 1]),
        "sorted, but not in 32 bits": from_rows(2**40, [5, 2**31 + 5, 2**32 + 5], [0]),
        "sorted only in 32 bits": from_rows(2**40, [2**32 + 1, 2], [0]),
        "sorted, but not as float64": from_rows(2**62, [2**53, 2**53 + 1], [2**62 - 1], [0], [], [1]),
    }


@check("CsrTensor structure", 37, 1, 7, 11, 13, dtypes=ONCE)
def plans(dtype: str, backend: Ops) -> Cases:
    large = {name: large_cases()[name] for name in ("rows times columns past 2**32", "a row of 70,001 entries")}
    for name, pattern in (small_cases() | _nearly_canonical() | wide_cases() | large).items():
        yield name, probe(what_is_known, Draw(name, dtype), {"A": pattern})
    for name, pattern in named_cases("worked example", "unsorted rows", "sorted duplicates", "sorted, tall").items():
        for origin in ("indices", "moved", "transposed"):
            inputs: dict[str, Input] = {"A": replace(pattern, origin=origin)}
            yield f"{name}, from {origin}", probe(what_is_known, Draw(name, dtype), inputs)
        yield f"{name}, transposed", probe(transposed_after_planning, Draw(name, dtype), {"A": pattern})


def _work_that_plans(S: Tensor, X: Array, Y: Array) -> Results:
    return S @ X, S.transpose_matmul(Y), S.mT, S.coalesce(), S.to_dense(duplicates="last"), S.sum(1)


def _held(ops: Any, handle: Pattern) -> list[Any]:
    return list(ops.csr_held_arrays(handle))


def _is_same_memory(first: Any, second: Any) -> bool:
    """Only NumPy's arrays can be asked, so others get the benefit of the doubt."""
    return not isinstance(first, np.ndarray) or first.size == 0 or np.shares_memory(first, second)


def held_arrays(ops: Ops, oracle: bool, S: Tensor, X: Array, Y: Array) -> dict[str, bool]:
    before = [] if oracle else _held(ops, S.handle)
    _work_that_plans(S, X, Y)
    after, again = ([], []) if oracle else (_held(ops, S.handle), _held(ops, S.handle))
    return {
        "has two index arrays": oracle or len(before) >= 2,
        "lists them first": [array.shape for array in before[:2]] == [array.shape for array in after[:2]],
        "copies nothing": len(after) == len(again) and all(map(_is_same_memory, after, again)),
    }


def results_around_a_release(ops: Any, oracle: bool, S: Tensor, X: Array, Y: Array) -> Results:
    """What was made or lent before the release is read after it."""
    before = _work_that_plans(S, X, Y)
    if not oracle:
        ops.csr_release_plans(S.handle)
        ops.csr_release_plans(S.handle)
    anew = sc.CsrTensor.from_parts(S.handle, S.values, ops)
    return before, _work_that_plans(S, X, Y), _work_that_plans(anew, X, Y)


def arrays_left_by_a_release(ops: Any, oracle: bool, S: Tensor, X: Array, Y: Array) -> int:
    if oracle:
        return 2
    _work_that_plans(S, X, Y)
    ops.csr_release_plans(S.handle)
    return len(_held(ops, S.handle))


def _cases_that_plan(function: Function, dtype: str) -> Cases:
    for name, pattern in named_cases("no entries", "diagonal", "worked example", "sorted, 140 by 130").items():
        yield name, tensor_probe(function, pattern, Draw(name, dtype))


@check("csr_held_arrays", 37, dtypes=ONCE, needs="csr_held_arrays")
def listing(dtype: str, backend: Ops) -> Cases:
    return _cases_that_plan(held_arrays, dtype)


@check("csr_release_plans", 37, dtypes=ONCE, needs="csr_release_plans")
def release(dtype: str, backend: Ops) -> Cases:
    yield from _cases_that_plan(results_around_a_release, dtype)
    if capabilities_of(backend).offers("csr_held_arrays"):
        yield from _cases_that_plan(arrays_left_by_a_release, dtype)
