"""The methods that make one pattern from others."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from sparsecore.toolkit import Device

from ..._engine.calling import Call, Function, Pattern
from ..._engine.combinators import InTurn, Piped
from ..._engine.helpers import pattern_parts, plan_parts
from ..._engine.inputs import Handle, Input
from ..._engine.probing import Probe
from ..._engine.target import Ops
from .. import methods
from ..builders import stored_values_probe
from ..cases import Draw, from_rows, medium_cases, named_cases, small_cases, transposed, without_duplicates
from ..catalogue import ONCE, Cases, check

# Pairs of one shape and size, which a cache that is keyed on less than the pattern would confuse.
_TWINS = from_rows(3, [0], [1, 2], [2]), from_rows(3, [2], [0, 1], [1])
_SHIFTED = from_rows(2, [0], [1], []), from_rows(2, [], [0], [1])


def _all_cases() -> dict[str, Handle]:
    cases = small_cases() | medium_cases()
    for name in ("worked example", "square, unsorted"):
        for origin in ("indices", "transposed"):
            cases[f"{name}, from {origin}"] = replace(cases[name], origin=origin)
    return cases


def _alternating(function: Function, **pairs: tuple[Handle, Handle]) -> Probe:
    """Call on the first of each pair, then on the second, and then on the first again."""
    inputs: dict[str, Input] = {f"{name}{at}": pair[at] for name, pair in pairs.items() for at in (0, 1)}
    turns = [{name: f"{name}{at}" for name in pairs} for at in (0, 1, 0)]
    return Probe(InTurn(function, turns), inputs)


def _one_left_two_rights(function: Function) -> Probe:
    first, second = _TWINS
    return Probe(InTurn(function, [{"B": "B0"}, {"B": "B1"}]), {"A": first, "B0": first, "B1": second})


@check("csr_transpose_with_permutation", 1, 18, aspect="entries", dtypes=ONCE)
def transpose_cases(dtype: str, backend: Ops) -> Cases:
    yield "twins", _alternating(methods.transpose, A=_TWINS)
    yield "equal indices in other rows", _alternating(methods.transpose, A=_SHIFTED)
    for name, pattern in _all_cases().items():
        yield name, Probe(methods.transpose, {"A": pattern})
    twice = Piped(methods.transposed_handle, "A", methods.transpose)
    for name, pattern in named_cases("unsorted rows", "worked example", "no rows").items():
        yield f"{name}, twice", Probe(twice, {"A": pattern})


def transposed_twice(ops: Ops, A: Pattern) -> Pattern:
    once, _ = ops.csr_transpose_with_permutation(A)
    twice, _ = ops.csr_transpose_with_permutation(once)
    return twice


def transposed_and_moved(ops: Ops, device: Device, A: Pattern) -> Pattern:
    handle, _ = ops.csr_transpose_with_permutation(A)
    return ops.csr_to_device(handle, device)


@check("csr_transpose_with_permutation", 16, 18)
def stored_values(dtype: str, backend: Ops) -> Cases:
    producers: list[Call] = [methods.transposed_handle, transposed_twice, transposed_and_moved]
    for name, pattern in small_cases().items():
        for producer in producers:
            yield name, stored_values_probe(Piped(producer, "A", methods.stored_values), pattern, dtype)


def union_on_one_handle(ops: Ops, A: Pattern) -> dict[str, Any]:
    return plan_parts(ops, ops.csr_add_prepare(A, A))


@check("csr_add_prepare", 3, 19, aspect="entries", dtypes=ONCE)
def union_cases(dtype: str, backend: Ops) -> Cases:
    for name, pattern in _all_cases().items():
        draw = Draw(name, dtype)
        near = draw.near(pattern)
        empty = draw.pattern(pattern.shape, 0)
        unrelated = draw.pattern(pattern.shape, pattern.nnz)
        for other in (pattern, empty, near, without_duplicates(near, sort=True), unrelated):
            yield name, Probe(methods.union, {"A": pattern, "B": other})
            yield name, Probe(methods.union, {"A": other, "B": pattern})
        yield f"{name}, one handle twice", Probe(union_on_one_handle, {"A": pattern})
    yield "twins", Probe(methods.union, {"A": _TWINS[0], "B": _TWINS[1]})
    yield "equal indices in other rows", Probe(methods.union, {"A": _SHIFTED[0], "B": _SHIFTED[1]})
    yield "twins in turn", _alternating(methods.union, A=_TWINS, B=(_TWINS[0], _TWINS[0]))
    yield "one left, two rights", _one_left_two_rights(methods.union)


def product_on_one_handle(ops: Ops, A: Pattern) -> dict[str, Any]:
    return pattern_parts(ops, ops.csr_product_pattern(A, A))


@check("csr_product_pattern", 3, 21, aspect="entries", dtypes=ONCE)
def product_cases(dtype: str, backend: Ops) -> Cases:
    for name, pattern in _all_cases().items():
        draw = Draw(name, dtype)
        rows, columns = pattern.shape
        for size, density in ((0, 0), (4, 0), (1, 1), (4, 1), (4, 3), (70, 3)):
            right = draw.pattern((columns, size), density * columns)
            yield name, Probe(methods.product_pattern, {"A": pattern, "B": right})
            left = draw.pattern((min(size, 9), rows), density * rows)
            yield name, Probe(methods.product_pattern, {"A": left, "B": pattern})
        if rows < 200:
            yield (
                f"{name}, times its transpose",
                Probe(methods.product_pattern, {"A": pattern, "B": transposed(pattern)}),
            )
        if rows == columns:
            yield f"{name}, one handle twice", Probe(product_on_one_handle, {"A": pattern})
    yield "twins in turn", _alternating(methods.product_pattern, A=_TWINS, B=_TWINS)
    yield "one left, two rights", _one_left_two_rights(methods.product_pattern)
