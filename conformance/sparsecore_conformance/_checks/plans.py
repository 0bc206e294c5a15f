"""The methods of `SharedPlans` and `Plans`. The reference has none, so NumPy gives the expected results."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

import sparsecore as sc
from sparsecore.extensions import capabilities_of
from sparsecore.toolkit import Array

from .._engine.calling import Function, Pattern, Results, Tensor
from .._engine.combinators import InTurn, Piped
from .._engine.helpers import pattern_parts
from .._engine.inputs import Handle
from .._engine.probing import Probe
from .._engine.target import Ops
from . import methods
from .cases import Draw, from_rows, large_cases, named_cases, small_cases, wide_cases
from .catalogue import ONCE, Cases, check
from .groups import tensor_probe
from .sorting import sorted_on_the_host


def _coordinates(reference: Ops, handle: Pattern) -> tuple[NDArray[Any], NDArray[Any]]:
    indptr, indices = reference.csr_indices(handle)
    return np.repeat(np.arange(len(indptr) - 1), np.diff(indptr)), indices


def entry_rows(ops: Any, oracle: bool, A: Pattern) -> Array:
    return _coordinates(ops, A)[0] if oracle else ops.csr_entry_rows(A)


def is_canonical(ops: Any, oracle: bool, A: Pattern) -> bool:
    if not oracle:
        return bool(ops.csr_is_canonical(A))
    rows, columns = _coordinates(ops, A)
    return bool(np.all((rows[1:] > rows[:-1]) | (columns[1:] > columns[:-1])))


def merged(ops: Any, oracle: bool, A: Pattern) -> Results:
    if not oracle:
        handle, slots = ops.csr_merged(A)
        return pattern_parts(ops, handle), slots
    found = sorted_on_the_host(*_coordinates(ops, A), ops.csr_shape(A))
    return found["pattern"], found["slots"][np.argsort(found["order"])]


def _nearly_canonical() -> dict[str, Handle]:
    return {
        "a duplicate at the end of a long row": from_rows(5000, [*range(5000), 4999]),
        "a swap across entry 4096": from_rows(5000, [*range(4095), 4096, 4095, 4097]),
        "disorder after empty rows": from_rows(3, [0, 2], [], [], [2, 1]),
        "sorted, but not in 32 bits": from_rows(2**40, [5, 2**31 + 5, 2**32 + 5], [0]),
        "sorted only in 32 bits": from_rows(2**40, [2**32 + 1, 2], [0]),
        "sorted, but not as float64": from_rows(2**62, [2**53, 2**53 + 1], [2**62 - 1], [0], [], [1]),
    }


def _patterns(function: Function, dtype: str, backend: Ops) -> Cases:
    # Asking twice reads what the first call cached.
    twice = InTurn(function, [{}, {}])
    for name, pattern in (small_cases() | named_cases("sorted, 140 by 130") | _nearly_canonical()).items():
        yield name, Probe(twice, {"A": pattern})


def _large(function: Function, dtype: str, backend: Ops) -> Cases:
    large = {name: large_cases()[name] for name in ("rows times columns past 2**32", "a row of 70,001 entries")}
    for name, pattern in (wide_cases() | large).items():
        yield name, Probe(function, {"A": pattern})


def transposed_after_planning(ops: Ops, S: Tensor) -> Pattern:
    """The transpose must not inherit what is known of the original."""
    S.coalesce().sum(1)
    return methods.transposed_handle(ops, S.handle)


def _reuse(function: Function, dtype: str, backend: Ops) -> Cases:
    twins = {"A": from_rows(3, [0], [1, 2], [2]), "A2": from_rows(3, [2, 0], [1], [1])}
    yield "twins in turn", Probe(InTurn(function, [{}, {"A": "A2"}, {}]), dict(twins))
    for name, pattern in named_cases("worked example", "unsorted rows", "sorted duplicates", "sorted, tall").items():
        for origin in ("indices", "moved", "transposed"):
            yield f"{name}, from {origin}", Probe(function, {"A": replace(pattern, origin=origin)})
        chain = Piped(transposed_after_planning, "A", function)
        yield f"{name}, transposed", tensor_probe(chain, pattern, Draw(name, dtype))


for _name, _function in (("csr_entry_rows", entry_rows), ("csr_is_canonical", is_canonical), ("csr_merged", merged)):
    check(_name, 37, 1, aspect="patterns", dtypes=ONCE, needs=_name)(partial(_patterns, _function))
    check(_name, 37, 7, aspect="large", dtypes=ONCE, needs=_name)(partial(_large, _function))
    check(_name, 37, 11, 13, aspect="reuse", dtypes=ONCE, needs=_name)(partial(_reuse, _function))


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
