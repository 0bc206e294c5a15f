"""What each of two ranks of test_distributed.py runs: `wrapped_ranks.py RANK 2 STORE SCENARIO`."""

import copy
import datetime
import os
import sys

import pytest
import torch
import torch.distributed as dist
from torch.distributed._composable.replicate import replicate
from torch.distributed.checkpoint.state_dict import StateDictOptions, get_model_state_dict, set_model_state_dict
from torch.distributed.fsdp import fully_shard
from torch.nn.parallel import DistributedDataParallel
from torch.testing import assert_close

import sparsecore as sc
from sparsecore.nn import SparseLinear

X = torch.randn(2, 5, 7, generator=torch.Generator().manual_seed(0), dtype=torch.float64)


def network(seed, density=0.5):
    torch.manual_seed(seed)
    first, second = (SparseLinear.from_dense(torch.nn.Linear(7, width).double(), density) for width in (7, 3))
    return torch.nn.Sequential(first, torch.nn.Tanh(), second)


def trained(model, x):
    optimiser = torch.optim.SGD(model.parameters(), lr=0.1)
    for _ in range(3):
        optimiser.zero_grad()
        model(x).square().mean().backward()
        optimiser.step()
    return model(X)


def loaded_from_rank_0(model, source, strict):
    options = StateDictOptions(full_state_dict=True, broadcast_from_rank0=True, strict=strict)
    set_model_state_dict(model, source.state_dict() if dist.get_rank() == 0 else {}, options=options)
    return model


def refuses_a_stale_backward_pass(wrapped, model, state):
    loss = wrapped(X).sum()
    model.load_state_dict(state)
    # autograd gets there first if it has saved the values.
    with pytest.raises((sc.UnsupportedError, RuntimeError), match=r"since replaced|modified by an inplace"):
        loss.backward()


def ddp():
    rank = dist.get_rank()
    for different in (network(rank), network(0, density=0.3 + 0.2 * rank)):
        with pytest.raises(sc.ShapeError, match=r"'0\.weight'.*rank 1 has another pattern"):
            DistributedDataParallel(different)
    model = network(0)
    model[0].weight.values.data += rank
    wrapped = DistributedDataParallel(model, find_unused_parameters=True)
    assert_close(trained(wrapped, X[rank]), trained(network(0), X))

    if rank == 0:
        # No exchange is part of a call without gradients.
        with torch.no_grad():
            wrapped(X)
    stale = wrapped(X[rank]).sum()
    with pytest.raises(sc.FormatError, match="before you wrap"):
        model.load_state_dict(network(1, density=0.3).state_dict())
    stale.backward()
    model.load_state_dict(network(1).state_dict())
    assert_close(trained(wrapped, X[rank]), trained(network(1), X))
    refuses_a_stale_backward_pass(wrapped, model, network(2).state_dict())

    with pytest.raises(sc.ShapeError, match="rank 1 has another pattern"):
        replicate(network(rank))(X)
    assert_close(trained(replicate(network(0)), X[rank]), trained(network(0), X))
    for strict in (True, False):
        assert_close(loaded_from_rank_0(network(rank + 1, 0.3), network(0), strict)(X), network(0)(X))

    own = network(rank)
    DistributedDataParallel._set_params_and_buffers_to_ignore_for_model(own, ["0.weight.values", "2.weight.values"])
    assert_close(DistributedDataParallel(own).module[0].weight.values, network(rank)[0].weight.values)


def fsdp():
    def sharded(model):
        for module in (model[0], model[2], model):
            fully_shard(module)
        return model

    with pytest.raises(sc.ShapeError, match=r"fully_shard: .*rank 1 has another pattern"):
        sharded(network(dist.get_rank()))
    with pytest.raises(sc.UnsupportedError, match="by itself"):
        fully_shard(network(0)[0].weight)
    model, alone = sharded(network(0)), network(0)
    assert_close(trained(model, X[dist.get_rank()]), trained(alone, X))

    whole = StateDictOptions(full_state_dict=True)
    assert_close(get_model_state_dict(model, options=whole), alone.state_dict())
    from_shards, from_whole = sharded(network(1)), sharded(network(2))
    from_shards.load_state_dict(model.state_dict())
    set_model_state_dict(from_whole, copy.deepcopy(alone.state_dict()), options=whole)
    assert_close([from_shards(X), from_whole(X)], [alone(X)] * 2)
    for strict in (True, False):
        assert_close(loaded_from_rank_0(sharded(network(3)), alone, strict)(X), alone(X))
    assert_close(trained(from_shards, X[dist.get_rank()]), trained(alone, X))
    refuses_a_stale_backward_pass(from_whole, from_whole, sharded(network(4)).state_dict())


if __name__ == "__main__":
    rank, world, store, scenario = sys.argv[1:]
    dist.init_process_group("gloo", f"file://{store}", datetime.timedelta(seconds=120), int(world), int(rank))
    {"ddp": ddp, "fsdp": fsdp}[scenario]()
    dist.barrier()
    dist.destroy_process_group()
    print("done", flush=True)
    # torch's wrappers keep the group's threads alive, and one that frees a tensor during an ordinary exit aborts.
    os._exit(0)
