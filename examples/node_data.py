"""A node-classification problem for the graph examples: a file such as Cora's, or a generated graph."""

import argparse
import statistics
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch

import sparsecore as sc


class Problem(NamedTuple):
    adjacency: sc.CsrTensor
    """With a loop at every node, and values of one."""
    features: sc.CsrTensor
    """Each row sums to one."""
    labels: torch.Tensor
    train: torch.Tensor
    validation: torch.Tensor
    test: torch.Tensor

    def accuracy(self, logits: torch.Tensor, nodes: torch.Tensor) -> float:
        return (logits[nodes].argmax(1) == self.labels[nodes]).float().mean().item()


def _generate(nodes: int = 2000, classes: int = 5, words: int = 200) -> dict[str, np.ndarray]:
    """Four in five edges join nodes of one class. A node's own words only hint at its class."""
    rng = np.random.default_rng(0)
    labels, sources = np.arange(nodes) % classes, rng.integers(nodes, size=4 * nodes)
    jumps = np.where(rng.random(len(sources)) < 0.8, classes, 1) * rng.integers(1, nodes // classes, len(sources))
    edges = np.stack([sources, (sources + jumps) % nodes])
    features = rng.random((nodes, words)) < np.where(np.arange(words) % classes == labels[:, None], 0.09, 0.04)
    splits = dict(zip(("train_idx", "val_idx", "test_idx"), np.split(np.arange(nodes), [100, 600]), strict=True))
    return {"edge_index": np.hstack([edges, edges[::-1]]), "features": features, "labels": labels, **splits}


def load(path: str | None) -> Problem:
    """Read an .npz with `edge_index`, `features`, `labels`, `train_idx`, `val_idx` and `test_idx`."""
    data = _generate() if path is None else np.load(path)
    nodes, on = len(data["labels"]), {"backend": "torch", "dtype": "float32"}
    edges = sc.CsrTensor.from_coo(*data["edge_index"], None, (nodes, nodes), **on) + sc.eye(nodes, **on)
    features = sc.CsrTensor.from_dense(data["features"], **on)
    arrays = (torch.tensor(data[name], dtype=torch.int64) for name in ("labels", "train_idx", "val_idx", "test_idx"))
    return Problem(edges.with_values(torch.ones(edges.nnz)), features / features.sum(1)[:, None], *arrays)


def run(description: str, train: Callable[[Problem, int], float]) -> None:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("file", nargs="?", help="default: a generated graph")
    parser.add_argument("--seeds", type=int, default=1)
    args = parser.parse_args()
    problem, accuracies = load(args.file), []
    for seed in range(args.seeds):
        accuracies.append(train(problem, seed))
        print(f"seed {seed}: test accuracy {accuracies[-1]:.1%}")
    print(f"mean test accuracy {statistics.mean(accuracies):.1%}")
