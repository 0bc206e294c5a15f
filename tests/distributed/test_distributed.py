"""`sparsecore.distributed`, with real processes on loopback."""

import os
import re
import subprocess
import sys

import gcn
import node_data
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import ROOT, run_python

import sparsecore as sc
from benchmarks.exchange import exchanged_rows
from sparsecore.distributed import ShardedCsrTensor, balanced_rows

ENVIRONMENT = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}


def run_ranks(script, world, tmp_path, *arguments):
    """Return the last word that each rank printed."""
    logs = [tmp_path / f"{rank}.log" for rank in range(world)]
    ranks = []
    try:
        for rank, log in enumerate(logs):
            with log.open("w") as file:
                command = [sys.executable, ROOT / "tests/helpers" / script, str(rank), str(world), tmp_path / "store"]
                ranks.append(subprocess.Popen([*command, *arguments], env=ENVIRONMENT, stdout=file, stderr=file))
        statuses = [rank.wait(400) for rank in ranks]
    finally:
        for rank in ranks:
            rank.kill()
            rank.wait()
    outputs = [log.read_text() for log in logs]
    assert statuses == [0] * world, "\n".join(outputs)
    return [output.split()[-1] for output in outputs]


@pytest.mark.parametrize("world", [2, 3])
def test_every_scenario(world, tmp_path):
    last_words = run_ranks("sharded_ranks.py", world, tmp_path)
    # Rank 1 dies in the last scenario.
    assert [word == "done" for word in last_words] == [rank != 1 for rank in range(world)]


@pytest.mark.parametrize("wrapper", ["ddp", "fsdp"])
def test_sparse_layers_train_under_torchs_wrappers_as_in_one_process(wrapper, tmp_path):
    assert run_ranks("wrapped_ranks.py", 2, tmp_path, wrapper) == ["done", "done"]


def test_the_distributed_gcn_has_the_losses_of_the_single_process():
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d"]
    loopback = ["--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    command = [*torchrun, *loopback, ROOT / "examples/distributed_gcn.py", "--epochs=81"]
    result = subprocess.run(command, env=ENVIRONMENT, capture_output=True, text=True, timeout=400)
    assert result.returncode == 0, result.stderr
    problem = node_data.load(None)
    expected = list(gcn.losses(problem, *gcn.prepare(problem, 0), 81))[::20]
    assert [float(loss) for loss in re.findall(r"loss ([\d.]+)", result.stdout)] == pytest.approx(expected, rel=1e-4)
    assert expected[-1] < 0.9 * expected[0]


def test_the_group_and_its_threads_end_before_the_interpreter():
    run_python(
        """
import weakref
import torch
import torch.distributed as dist
import sparsecore as sc
from sparsecore.distributed import ShardedCsrTensor

dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
group = weakref.ref(dist.group.WORLD)
x = torch.ones(2, requires_grad=True)
loss = (ShardedCsrTensor(sc.eye(2, backend="torch")) @ x).sum()
loss.backward()
torch.optim.Adam([x]).step()
dist.destroy_process_group()
assert group() is None
""",
        GLOO_SOCKET_IFNAME="lo",
    )


def test_a_process_group_is_required():
    with pytest.raises(sc.BackendError, match="init_process_group"):
        ShardedCsrTensor(sc.eye(2, backend="torch"))


@given(st.lists(st.integers(0, 30), max_size=20), st.integers(1, 9))
def test_each_bound_is_within_half_a_row_of_its_share(lengths, parts):
    indptr = np.cumsum([0, *lengths])
    bounds = balanced_rows(indptr, parts)
    assert (len(bounds), bounds[0], bounds[-1], sorted(bounds)) == (parts + 1, 0, len(lengths), bounds)
    assert abs(indptr[bounds] - np.linspace(0, indptr[-1], parts + 1)).max() <= max(lengths, default=0) / 2 + 1e-9
    assert balanced_rows(torch.tensor(indptr), parts) == bounds


def test_rows_without_entries_are_split_evenly():
    assert balanced_rows([0] * 7, 3) == [0, 2, 4, 6]


@pytest.mark.parametrize(("indptr", "parts"), [([0, 1], 0), ([0, 1], 1.5), ([], 2), ([0, 2, 1], 2), ([0.5], 2)])
def test_bad_bounds_are_refused(indptr, parts):
    with pytest.raises(ValueError, match="balanced_rows"):
        balanced_rows(indptr, parts)


def test_a_ring_exchanges_one_row_for_each_rank():
    assert exchanged_rows(sc.CsrTensor.from_dense(torch.eye(12).roll(1, 0)), 3) == 3
