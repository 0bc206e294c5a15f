"""How the methods of `Subsets` and `Lines` are called. The expected results come from the generic versions.

The suite writes NaN into a probe's arrays, and shrinks its patterns. So a probe has no index array among its inputs,
but names a `choice`, from which one is made to fit the pattern.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

import sparsecore as sc
from sparsecore.toolkit import Array, Device

from ..._engine.calling import Function, Pattern, Results, Tensor
from ..._engine.helpers import pattern_parts, served
from ..._engine.inputs import Handle
from ..._engine.probing import Probe
from ..._engine.target import Ops
from ..builders import probe
from ..calls import Kernel
from ..cases import Draw, longest_line, without_duplicates

_CHOICES: dict[str, Callable[[NDArray[Any]], NDArray[Any]]] = {
    "repeated": lambda lines: np.concatenate([lines[::-1], lines[::2]]),
    "rising": lambda lines: np.delete(lines, np.s_[1::3]),
    "shuffled": lambda lines: np.random.default_rng(0).permutation(lines),
    "all": lambda lines: lines,
    "none": lambda lines: lines[:0],
}


def chosen(choice: str, count: int) -> NDArray[Any]:
    """Return some of the numbers below `count`."""
    return _CHOICES[choice](np.arange(count, dtype=np.int64))


def _numbered(ops: Ops, handle: Pattern) -> Tensor:
    """Return a tensor on the reference whose values are its entries' numbers."""
    return sc.CsrTensor.from_parts(handle, np.arange(ops.csr_nnz(handle), dtype=float), ops)


def _expected(ops: Ops, numbered: Tensor, values: Array | None) -> Results:
    """Return what a hook should, from the same selection of a `_numbered` tensor."""
    handle, numbers = numbered.into_parts()
    sources = numbers.astype(np.int64)
    return pattern_parts(ops, handle), sources if values is None else values[sources]


def _served(ops: Ops, hook: Callable[..., Any], *args: Any) -> Results:
    handle, *arrays = served(hook, *args)
    return pattern_parts(ops, handle), *arrays


def take_rows(ops: Any, device: Device, oracle: bool, A: Pattern, a: Array, choice: str, moves: bool) -> Results:
    rows, values = chosen(choice, ops.csr_shape(A)[0]), a if moves else None
    if oracle:
        return _expected(ops, _numbered(ops, A)[rows], values)
    return _served(ops, ops.csr_take_rows, A, ops.from_host(rows, device), values)


def take_columns(ops: Any, device: Device, oracle: bool, A: Pattern, a: Array, choice: str, moves: bool) -> Results:
    # The last columns only, as a wide pattern has more than can be listed.
    width = ops.csr_shape(A)[1]
    listed = min(width, 2**17)
    columns, values = width - listed + chosen(choice, listed), a if moves else None
    if oracle:
        return _expected(ops, _numbered(ops, A)[:, columns], values)
    return _served(ops, ops.csr_take_columns, A, ops.from_host(columns, device), values)


def take_marked(ops: Any, device: Device, oracle: bool, A: Pattern, a: Array, choice: str, moves: bool) -> Results:
    keep, values = np.zeros(ops.csr_nnz(A), bool), a if moves else None
    keep[chosen(choice, len(keep))] = True
    if oracle:
        return _expected(ops, _numbered(ops, A).filter(keep), values)
    return _served(ops, ops.csr_filter, A, ops.from_host(keep, device), values)


def _selections(function: Function, choices: list[str], pattern: Handle, draw: Draw, width: int) -> Iterator[Probe]:
    for moves in (True, False):
        for choice in choices:
            yield probe(function, draw, {"A": pattern, "choice": choice, "moves": moves})


def intersect(ops: Any, oracle: bool, A: Pattern, B: Pattern) -> Results:
    if not oracle:
        return _served(ops, ops.csr_intersect, A, B)
    left, right = (list(zip(*_numbered(ops, handle).to_coo()[:2], strict=True)) for handle in (A, B))
    entry_of = {cell: entry for entry, cell in enumerate(right)}
    is_shared = np.array([cell in entry_of for cell in left], bool)
    right_entries = np.array([entry_of[cell] for cell in left if cell in entry_of], np.int64)
    return *_expected(ops, _numbered(ops, A).filter(is_shared), None), right_entries


def _intersections(pattern: Handle, draw: Draw, width: int) -> Iterator[Probe]:
    left, right = (without_duplicates(each, sort=True) for each in (pattern, draw.near(pattern)))
    for first, second in ((left, right), (right, left), (left, left)):
        yield probe(intersect, draw, {"A": first, "B": second})


def cells(ops: Any, device: Device, oracle: bool, A: Pattern, a: Array, choice: str) -> Array:
    """Ask for the cells of some entries, and for the cell to the right of each."""
    indptr, indices = (ops.to_host(array).astype(np.int64) for array in ops.csr_indices(A))
    entries = chosen(choice, len(indices))
    rows = np.tile(indptr.searchsorted(entries, "right") - 1, 2)
    columns = np.append(indices[entries], (indices[entries] + 1) % max(1, ops.csr_shape(A)[1]))
    if oracle:
        return sc.CsrTensor.from_parts(A, a, ops)[rows, columns]
    return served(ops.csr_cells, A, a, ops.from_host(rows, device), ops.from_host(columns, device))


def _cells(pattern: Handle, draw: Draw, width: int) -> Iterator[Probe]:
    for choice in ("repeated", "all"):
        yield probe(cells, draw, {"A": pattern, "choice": choice}, terms=longest_line(pattern))


def line_sum(ops: Any, oracle: bool, A: Pattern, a: Array, axis: int) -> Array:
    return sc.CsrTensor.from_parts(A, a, ops).sum(1 - axis) if oracle else served(ops.csr_line_sum, A, a, axis)


def _line_sums(pattern: Handle, draw: Draw, width: int) -> Iterator[Probe]:
    for axis in (0, 1):
        yield probe(line_sum, draw, {"A": pattern, "axis": axis}, terms=longest_line(pattern))


def scale_lines(ops: Any, oracle: bool, A: Pattern, a: Array, x: Array, axis: int) -> Array:
    if oracle:
        return a * x[_numbered(ops, A).to_coo()[axis]]
    return served(ops.csr_scale_lines, A, a, x, axis)


def _scalings(pattern: Handle, draw: Draw, width: int) -> Iterator[Probe]:
    for axis in (0, 1):
        yield probe(scale_lines, draw, {"A": pattern, "x": draw.dense(pattern.shape[axis]), "axis": axis}, terms=1)


INTERSECT = Kernel("csr_intersect", 40, _intersections)
SUBSET_KERNELS = [
    Kernel("csr_take_rows", 40, partial(_selections, take_rows, list(_CHOICES))),
    Kernel("csr_take_columns", 40, partial(_selections, take_columns, list(_CHOICES))),
    Kernel("csr_filter", 40, partial(_selections, take_marked, ["rising", "all", "none"])),
    Kernel("csr_cells", 40, _cells),
    Kernel("csr_line_sum", 41, _line_sums),
    Kernel("csr_scale_lines", 41, _scalings),
]
"""The methods that take values."""
