"""What each rank of test_distributed.py runs: `sharded_ranks.py RANK WORLD STORE`."""

import copy
import datetime
import os
import sys
import time
from unittest import mock

import numpy as np
import pytest
import torch
import torch.distributed as dist
from support import random_tensor

import sparsecore as sc
from sparsecore._dispatch import context
from sparsecore.distributed import ShardedCsrTensor

TIMEOUT = 60


def own(counts):
    rank = dist.get_rank()
    return slice(sum(counts[:rank]), sum(counts[: rank + 1]))


def splits():
    """Row counts and column counts: rectangular, uneven, and with ranks that have nothing."""
    if dist.get_world_size() == 2:
        return [((3, 6), None), ((5, 2), (1, 10)), ((0, 4), (3, 2)), ((4, 3), (5, 0)), ((0, 0), None)]
    return [((2, 7, 3), None), ((4, 0, 5), None), ((6, 1, 2), (0, 3, 2)), ((0, 0, 3), (4, 4, 0))]


def products_and_gradients_match_one_process():
    for rows, columns in splits():
        for dtype, width in ((torch.float64, (3,)), (torch.complex128, (2,)), (torch.float64, ())):
            torch.manual_seed(0)
            mine, held = own(rows), own(columns or rows)
            a = random_tensor(0, (sum(rows), sum(columns or rows)), 40, backend="torch")
            entries = slice(a.indptr[mine.start], a.indptr[mine.stop])
            whole = [torch.randn(size, dtype=dtype) for size in (a.nnz, (a.shape[1], *width), (a.shape[0], *width))]
            sharded = ShardedCsrTensor(a[mine], columns)
            assert sharded.shape == a.shape

            def derive(matmul, transposed, leaves):
                values, x, y = leaves = [leaf.clone().requires_grad_() for leaf in leaves]
                results = matmul(values, x), transposed(values, y * matmul(values, x))
                first = torch.autograd.grad(sum(r.abs().square().sum() for r in results), leaves, create_graph=True)
                return *results, *first, *torch.autograd.grad(sum(g.abs().square().sum() for g in first), leaves)

            def dense(values, a=a):
                cells = tuple(index.long() for index in a.to_coo()[:2])
                return values.new_zeros(a.shape).index_put(cells, values, accumulate=True)

            parts = entries, held, mine
            expected = derive(lambda v, x: dense(v) @ x, lambda v, y: dense(v).T @ y, whole)
            got = derive(
                lambda v, x, s=sharded: s.with_values(v) @ x,
                lambda v, y, s=sharded: s.with_values(v).transpose_matmul(y),
                [array[part] for array, part in zip(whole, parts, strict=True)],
            )
            for result, full, part in zip(got, expected, (mine, held, *parts, *parts), strict=True):
                torch.testing.assert_close(result, full[part])


def chain():
    """Each rank has four rows. All but rank 0 also touch, twice, the last row of the rank before."""
    rank, size = dist.get_rank(), 4 * dist.get_world_size()
    dense = np.eye(size)
    for first in range(4, size, 4):
        dense[first : first + 2, first - 1] = 10
    return ShardedCsrTensor(sc.CsrTensor.from_dense(dense[4 * rank : 4 * rank + 4], backend="torch"))


def only_touched_rows_travel_and_the_local_block_does_not_wait():
    rank, events, exchange = dist.get_rank(), [], dist.all_to_all_single
    sharded, bind = chain(), context.bind_kernel

    def logged_exchange(arriving, sent, *args, **options):
        events.append((len(sent), len(arriving)))
        work = exchange(arriving, sent, *args, **options)
        return mock.Mock(wait=lambda: (events.append("wait"), work.wait()))

    def logged_bind(backend, primitive, args):
        kernel = bind(backend, primitive, args)
        return (lambda *args: events.append("product") or kernel(*args)) if primitive.name == "matmul" else kernel

    x = torch.full((4, 2), rank + 1.0, dtype=torch.float64, requires_grad=True)
    with (
        mock.patch.object(dist, "all_to_all_single", logged_exchange),
        mock.patch.object(context, "bind_kernel", logged_bind),
    ):
        product = sharded.with_values(sharded.local.values * 1) @ x
        product.sum().backward()
    sent, received = int(rank < dist.get_world_size() - 1), int(rank > 0)
    forward, backward = (
        [(sent, received), "product", "wait", "product"],
        ["product", (received, sent), "product", "wait"],
    )
    assert events == forward + backward
    assert product[:, 0].tolist() == [11 * rank + 1] * 2 + [rank + 1] * 2


def backward_in_different_orders_raises_on_every_rank():
    sharded = chain()
    products = [sharded @ torch.ones(4, requires_grad=True) for _ in range(2)]
    with pytest.raises(sc.BackendError, match="in one order"):
        products[dist.get_rank() % 2].sum().backward()


def other_modes_and_dtypes():
    with torch.inference_mode():
        sharded = chain()
    expected = sharded @ torch.ones(4, 1, requires_grad=True)
    expected.sum().backward()
    narrow = sharded.with_values(sharded.local.values.float())
    with torch.autocast("cpu"):
        assert (narrow @ torch.ones(4, 1, dtype=torch.int64)).tolist() == expected.tolist()
        assert narrow.transpose_matmul(torch.ones(4, 1)).dtype == torch.bfloat16
    assert (narrow @ torch.ones(4, 0)).shape == (4, 0)


def a_subgroup():
    group = dist.new_group(list(range(1, dist.get_world_size())))
    if dist.get_rank() == 0:
        with pytest.raises(sc.BackendError, match="not in the group"):
            ShardedCsrTensor(sc.eye(1, backend="torch"), group=group)
        return
    size = dist.get_world_size(group)
    ones = ShardedCsrTensor(sc.CsrTensor.from_dense(torch.ones(1, size)), group=group)
    assert (copy.deepcopy(ones) @ torch.tensor([float(dist.get_rank())])).item() == size * (size + 1) / 2


def disagreement_raises_on_every_rank():
    world, odd = dist.get_world_size(), dist.get_rank() == 1

    def shard(columns=world, **options):
        return sc.CsrTensor.from_dense(np.ones((1, columns)), **{"backend": "torch", **options})

    good = ShardedCsrTensor(shard())
    for error, message, call in [
        (sc.ShapeError, "number of columns", lambda: ShardedCsrTensor(shard(world + odd))),
        (sc.DTypeError, "float64.*float32", lambda: ShardedCsrTensor(shard(dtype="float32" if odd else None))),
        (
            sc.BackendError,
            "On rank 1.*to_backend",
            lambda: ShardedCsrTensor(shard(backend="scipy") if odd else shard()),
        ),
        (sc.DTypeError, "On rank 1.*CsrTensor", lambda: ShardedCsrTensor(None if odd else shard())),
        (sc.ShapeError, "not square", lambda: ShardedCsrTensor(shard(9))),
        (sc.ShapeError, "must split", lambda: ShardedCsrTensor(shard(9), [1] * world)),
        (sc.ShapeError, "agree on column_counts", lambda: ShardedCsrTensor(shard(), [world, 0] if odd else None)),
        (sc.ShapeError, "On rank 1.*holds 1 rows", lambda: good @ torch.ones(1 + odd, 2)),
        (ValueError, "requires_grad", lambda: good @ torch.ones(1, requires_grad=odd)),
        (ValueError, "requires_grad", lambda: good.with_values(torch.ones(world, requires_grad=odd)) @ torch.ones(1)),
        (sc.DTypeError, "On rank 1.*dense", lambda: good @ (torch.ones(1).to_sparse() if odd else torch.ones(1))),
        (sc.ShapeError, "after its rows", lambda: good @ torch.ones((1,) * (1 + odd))),
        (sc.ShapeError, "after its rows", lambda: good.transpose_matmul(torch.ones(1, 2 + odd))),
        (sc.DTypeError, "dtype", lambda: good @ torch.ones(1, dtype=torch.complex128 if odd else torch.float64)),
    ]:
        with pytest.raises(error, match=message):
            call()
    assert (good @ torch.ones(1)).item() == world


def a_dead_rank_is_an_error_for_the_others():
    sharded, start = chain(), time.monotonic()
    product = sharded @ torch.ones(4, requires_grad=True)
    dist.barrier()
    if dist.get_rank() == 1:
        os._exit(0)
    for call in (product.sum().backward, lambda: sharded @ torch.ones(4)):
        with pytest.raises(RuntimeError):
            call()
    assert time.monotonic() - start < 2 * TIMEOUT


SCENARIOS = [
    products_and_gradients_match_one_process,
    only_touched_rows_travel_and_the_local_block_does_not_wait,
    backward_in_different_orders_raises_on_every_rank,
    other_modes_and_dtypes,
    a_subgroup,
    disagreement_raises_on_every_rank,
    a_dead_rank_is_an_error_for_the_others,
]

if __name__ == "__main__":
    rank, world, store = sys.argv[1:]
    timeout = datetime.timedelta(seconds=TIMEOUT)
    dist.init_process_group("gloo", f"file://{store}", timeout, int(world), int(rank))
    for scenario in SCENARIOS:
        print(scenario.__name__, flush=True)
        scenario()
    print("done", flush=True)
    os._exit(0)
