"""A two-layer GCN (Kipf and Welling 2017): python examples/gcn.py [cora.npz] [--seeds N]"""

from collections.abc import Callable, Iterator
from typing import Any

import node_data
import torch
import torch.nn.functional as F

import sparsecore as sc


class GCN(torch.nn.Module):
    def __init__(self, features: int, hidden: int, classes: int) -> None:
        super().__init__()
        self.first = torch.nn.Parameter(torch.nn.init.xavier_uniform_(torch.empty(features, hidden)))
        self.second = torch.nn.Parameter(torch.nn.init.xavier_uniform_(torch.empty(hidden, classes)))

    def forward(self, A: Any, X: sc.CsrTensor, dropout: Callable[..., torch.Tensor] = lambda x: x) -> torch.Tensor:
        X = X.with_values(dropout(X.values))
        return A @ (dropout((A @ (X @ self.first)).relu()) @ self.second)


def normalised(A: sc.CsrTensor) -> sc.CsrTensor:
    scale = A.sum(1).rsqrt()
    return A * scale[:, None] * scale


def prepare(problem: node_data.Problem, seed: int) -> tuple[GCN, torch.optim.Optimizer]:
    torch.manual_seed(seed)
    model = GCN(problem.features.shape[1], 16, int(problem.labels.max()) + 1)
    return model, torch.optim.Adam([{"params": model.first, "weight_decay": 5e-4}, {"params": model.second}], lr=0.01)


def losses(problem: node_data.Problem, model: GCN, optimiser: torch.optim.Optimizer, epochs: int) -> Iterator[float]:
    A = normalised(problem.adjacency)
    for _ in range(epochs):
        optimiser.zero_grad()
        loss = F.cross_entropy(model(A, problem.features, F.dropout)[problem.train], problem.labels[problem.train])
        loss.backward()
        optimiser.step()
        yield loss.item()


def report(epoch: int, loss: float) -> None:
    if epoch % 20 == 0:
        print(f"epoch {epoch}: loss {loss:.6f}")


def train(problem: node_data.Problem, seed: int, epochs: int = 200) -> float:
    """Return the test accuracy after the last epoch."""
    model, optimiser = prepare(problem, seed)
    for epoch, loss in enumerate(losses(problem, model, optimiser, epochs)):
        if seed == 0:
            report(epoch, loss)
    return problem.accuracy(model(normalised(problem.adjacency), problem.features), problem.test)


if __name__ == "__main__":
    node_data.run(__doc__, train)
