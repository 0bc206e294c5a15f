"""A two-layer GCN (Kipf and Welling 2017): python examples/gcn.py [cora.npz] [--seeds N]"""

import node_data
import torch
import torch.nn.functional as F

import sparsecore as sc


class GCN(torch.nn.Module):
    def __init__(self, features: int, hidden: int, classes: int) -> None:
        super().__init__()
        self.first = torch.nn.Parameter(torch.nn.init.xavier_uniform_(torch.empty(features, hidden)))
        self.second = torch.nn.Parameter(torch.nn.init.xavier_uniform_(torch.empty(hidden, classes)))

    def forward(self, A: sc.CsrTensor, X: sc.CsrTensor) -> torch.Tensor:
        X = X.with_values(F.dropout(X.values, 0.5, self.training))
        hidden = F.dropout((A @ (X @ self.first)).relu(), 0.5, self.training)
        return A @ (hidden @ self.second)


def normalised(A: sc.CsrTensor) -> sc.CsrTensor:
    scale = A.sum(1).rsqrt()
    return A * scale[:, None] * scale


def train(problem: node_data.Problem, seed: int, epochs: int = 200) -> float:
    """Return the test accuracy after the last epoch."""
    torch.manual_seed(seed)
    A, X, labels = normalised(problem.adjacency), problem.features, problem.labels
    model = GCN(X.shape[1], 16, int(labels.max()) + 1)
    optimiser = torch.optim.Adam([{"params": model.first, "weight_decay": 5e-4}, {"params": model.second}], lr=0.01)
    for _ in range(epochs):
        optimiser.zero_grad()
        F.cross_entropy(model(A, X)[problem.train], labels[problem.train]).backward()
        optimiser.step()
    return problem.accuracy(model.eval()(A, X), problem.test)


if __name__ == "__main__":
    node_data.run(__doc__, train)
