"""gcn.py, with the nodes spread over ranks: torchrun --nproc-per-node 2 examples/distributed_gcn.py [cora.npz]

To print the same losses, each rank cuts its part out of the small example graph and of the dropout masks.
A job that outgrows one machine would read and draw only its own part.
"""

import argparse
from collections.abc import Iterator

import gcn
import node_data
import torch
import torch.distributed as dist
import torch.nn.functional as F

from sparsecore.distributed import ShardedCsrTensor, balanced_rows


def losses(problem: node_data.Problem, seed: int, epochs: int) -> Iterator[float]:
    whole, features, rank = gcn.normalised(problem.adjacency), problem.features, dist.get_rank()
    first, last = balanced_rows(whole.indptr, dist.get_world_size())[rank : rank + 2]
    A, X, labels = ShardedCsrTensor(whole[first:last]), features[first:last], problem.labels[first:last]
    train = problem.train[(problem.train >= first) & (problem.train < last)] - first

    def dropout(own: torch.Tensor) -> torch.Tensor:
        size, start = (features.nnz, features.indptr[first]) if own.ndim == 1 else (whole.shape[0], first)
        return own * F.dropout(torch.ones(size, *own.shape[1:]))[start : start + len(own)]

    model, optimiser = gcn.prepare(problem, seed)
    for _ in range(epochs):
        optimiser.zero_grad()
        loss = F.cross_entropy(model(A, X, dropout)[train], labels[train], reduction="sum") / len(problem.train)
        loss.backward()
        # Each rank has its own nodes' share of the loss, and of the weights' gradients.
        for share in (loss.detach(), *(weight.grad for weight in model.parameters())):
            dist.all_reduce(share)
        optimiser.step()
        yield loss.item()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", help="default: a generated graph")
    parser.add_argument("--epochs", type=int, default=200)
    args = parser.parse_args()
    dist.init_process_group("gloo")
    for epoch, loss in enumerate(losses(node_data.load(args.file), 0, args.epochs)):
        if dist.get_rank() == 0:
            gcn.report(epoch, loss)
    dist.destroy_process_group()
