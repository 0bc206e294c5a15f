"""Checks that raise on every rank or on none. A rank that raised alone would leave the others waiting."""

from __future__ import annotations

import hashlib
import operator
import secrets
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import torch
import torch.distributed as dist

from .._contract.errors import (
    BackendError,
    DeviceError,
    DTypeError,
    OptionError,
    ShapeError,
    SparseError,
    UnsupportedError,
)
from .._csr.tensor import parts_of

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


def require_equal(op: str, what: str, found: Sequence[Any], error: type[SparseError]) -> None:
    for rank, item in enumerate(found):
        if item != found[0]:
            raise error(f"{op}: the ranks must agree on {what}; rank 0 has {found[0]} and rank {rank} has {item}.")


def _describe(op: str, local: object, column_counts: Any) -> Shard:
    pattern, values = parts_of(op, "local", local)
    if not isinstance(values, torch.Tensor):
        name = pattern.context.backend.name
        raise BackendError(f"{op}: local must hold torch tensors; it is on {name!r}. Use local.to_backend('torch').")
    if values.ndim != 1:
        raise UnsupportedError(
            f"{op}: local must be one matrix; got a batch, with values of shape {tuple(values.shape)}."
        )
    try:
        counts = None if column_counts is None else tuple(map(operator.index, column_counts))
    except TypeError:
        raise ShapeError(f"{op}: column_counts must be one integer for each rank; got {column_counts!r}.") from None
    return Shard(*pattern.shape, str(values.dtype), values.device.type, counts)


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


class Form(NamedTuple):
    """What the ranks must have in common for one product."""

    trailing_shape: tuple[int, ...]
    dtype: str
    exchange_has_gradient: bool
    result_has_gradient: bool


def _extremes(number: int, device: torch.device, group: Any, extra: int = 0) -> tuple[int, int, int]:
    """Return the least and the greatest `number` of any rank, and the greatest `extra`."""
    most = torch.tensor([-number, number, extra], device=device)
    dist.all_reduce(most, dist.ReduceOp.MAX, group)
    negated, greatest, extra = most.tolist()
    return -negated, greatest, extra


def agreed_tag(op: str, form: Form | SparseError, device: torch.device, group: Any) -> int:
    """Check, with one small reduction, that every rank has one valid form. Returns a name for this product."""
    digest = -1 if isinstance(form, SparseError) else int.from_bytes(hashlib.sha256(repr(form).encode()).digest()[:7])
    least, greatest, tag = _extremes(digest, device, group, secrets.randbits(62))
    if least != greatest or least < 0:
        shapes, dtypes, *gradients = zip(*gathered(form, group), strict=True)
        require_equal(op, "the operand's shape after its rows", shapes, ShapeError)
        require_equal(op, "the product's dtype", dtypes, DTypeError)
        for flags in gradients:
            require_equal(
                op, "requires_grad and no_grad, even with no rows, as backward is collective", flags, OptionError
            )
    return tag


def require_one_tag(tag: int, device: torch.device, group: Any) -> None:
    least, greatest, _ = _extremes(tag, device, group)
    if least != greatest:
        raise BackendError(
            "The ranks are at different sharded products. Each must run backward through them in one order."
        )
