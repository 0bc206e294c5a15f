"""Checks that raise on every rank or on none. A rank that raised alone would leave the others waiting."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import torch
import torch.distributed as dist

from .._errors import BackendError, DeviceError, DTypeError, ShapeError, SparseError, UnsupportedError
from .._tensor import parts_of

T = TypeVar("T")


class Shard(NamedTuple):
    rows: int
    columns: int
    dtype: str
    device_type: str
    column_counts: tuple[int, ...] | None


def attempt(work: Callable[..., T], *args: Any) -> T | SparseError:
    try:
        return work(*args)
    except SparseError as error:
        return error


def gathered(own: T | SparseError, group: Any) -> list[T]:
    """Return what each rank has, or raise the first rank's error on all of them."""
    found: list[Any] = [None] * dist.get_world_size(group)
    dist.all_gather_object(found, own, group)
    for rank, item in enumerate(found):
        if isinstance(item, SparseError):
            raise type(item)(f"On rank {rank}: {item}")
    return found


def require_equal(op: str, what: str, found: list[Any], error: type[SparseError]) -> None:
    for rank, item in enumerate(found):
        if item != found[0]:
            raise error(f"{op}: the ranks must agree on {what}; rank 0 has {found[0]} and rank {rank} has {item}.")


def _describe(op: str, local: object, column_counts: Any) -> Shard:
    structure, values = parts_of(op, "local", local)
    if not isinstance(values, torch.Tensor):
        name = structure.context.backend.name
        raise BackendError(f"{op}: local must hold torch tensors; it is on {name!r}. Use local.to_backend('torch').")
    if values.ndim != 1:
        raise UnsupportedError(
            f"{op}: local must be one matrix; got a batch, with values of shape {tuple(values.shape)}."
        )
    try:
        counts = None if column_counts is None else tuple(map(operator.index, column_counts))
    except TypeError:
        raise ShapeError(f"{op}: column_counts must be one integer for each rank; got {column_counts!r}.") from None
    return Shard(*structure.shape, str(values.dtype), values.device.type, counts)


def agreed_counts(local: object, column_counts: Any, group: Any) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Return how many rows of the matrix, and how many of a dense operand, each rank holds."""
    op = "ShardedCsrTensor"
    shards = gathered(attempt(_describe, op, local, column_counts), group)
    require_equal(op, "the number of columns", [shard.columns for shard in shards], ShapeError)
    require_equal(op, "the dtype", [shard.dtype for shard in shards], DTypeError)
    require_equal(op, "the kind of device", [shard.device_type for shard in shards], DeviceError)
    rows, columns = tuple(shard.rows for shard in shards), shards[0].columns
    counts = [rows if shard.column_counts is None else shard.column_counts for shard in shards]
    if sum(rows) != columns and any(shard.column_counts is None for shard in shards):
        raise ShapeError(
            f"{op}: the matrix is {sum(rows)}x{columns}, which is not square, so column_counts must say how many "
            "rows of the dense operand each rank holds. The columns of local are the whole matrix's."
        )
    require_equal(op, "column_counts", counts, ShapeError)
    if len(counts[0]) != len(shards) or min(counts[0]) < 0 or sum(counts[0]) != columns:
        raise ShapeError(f"{op}: column_counts must split {columns} columns over {len(shards)} ranks; got {counts[0]}.")
    return rows, counts[0]


def any_needs_gradient(
    op: str, operand: torch.Tensor | SparseError, needs: bool, device: torch.device, group: Any
) -> bool:
    """Check, with one small reduction, that every rank has a valid operand of one width and dtype."""
    failed = isinstance(operand, SparseError)
    form = (0, "") if isinstance(operand, SparseError) else (operand.shape[1], str(operand.dtype))
    code = int.from_bytes(form[1].encode()) % (2**61 - 1)
    most = torch.tensor([failed, needs, form[0], code, -form[0], -code], device=device)
    dist.all_reduce(most, dist.ReduceOp.MAX, group)
    any_failed, any_needs, *extremes = most.tolist()
    if any_failed or extremes[:2] != [-number for number in extremes[2:]]:
        forms = gathered(operand if isinstance(operand, SparseError) else form, group)
        require_equal(op, "the operand's number of columns", [width for width, _ in forms], ShapeError)
        require_equal(op, "the product's dtype", [dtype for _, dtype in forms], DTypeError)
    return bool(any_needs)
