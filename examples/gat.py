"""A two-layer graph attention network (Velickovic et al. 2018): python examples/gat.py [cora.npz] [--seeds N]"""

import math

import node_data
import torch
import torch.nn.functional as F

import sparsecore as sc

DROPOUT = 0.6


def glorot(*shape: int) -> torch.nn.Parameter:
    bound = math.sqrt(6 / (shape[-2] + shape[-1]))
    return torch.nn.Parameter(torch.empty(shape).uniform_(-bound, bound))


class Attention(torch.nn.Module):
    def __init__(self, features: int, heads: int, width: int) -> None:
        super().__init__()
        self.weight = glorot(heads, features, width)
        self.own, self.neighbour = glorot(heads, width, 1), glorot(heads, width, 1)
        self.bias = torch.nn.Parameter(torch.zeros(heads, 1, width))

    def forward(self, A: sc.CsrTensor, X: sc.CsrTensor | torch.Tensor) -> torch.Tensor:
        h = X @ self.weight  # heads, nodes, width
        own, neighbour = h @ self.own, h @ self.neighbour
        # The score own[i] + neighbour[j] is the dot product of (own[i], 1) and (1, neighbour[j]).
        ones = torch.ones_like(own)
        scores = A.sampled_matmul(torch.cat([own, ones], -1), torch.cat([ones, neighbour], -1).mT)
        weights = A.with_values(F.leaky_relu(scores.values, 0.2)).softmax()
        weights = A.with_values(F.dropout(weights.values, DROPOUT, self.training))
        heads = weights @ F.dropout(h, DROPOUT, self.training) + self.bias
        return heads.transpose(0, 1).flatten(1)


class GAT(torch.nn.Module):
    def __init__(self, features: int, classes: int) -> None:
        super().__init__()
        self.first, self.second = Attention(features, 8, 8), Attention(64, 1, classes)

    def forward(self, A: sc.CsrTensor, X: sc.CsrTensor) -> torch.Tensor:
        hidden = F.elu(self.first(A, X.with_values(F.dropout(X.values, DROPOUT, self.training))))
        return self.second(A, F.dropout(hidden, DROPOUT, self.training))


def train(problem: node_data.Problem, seed: int, epochs: int = 400) -> float:
    """Return the test accuracy at the epoch with the lowest validation loss."""
    torch.manual_seed(seed)
    A, X, labels = problem.adjacency, problem.features, problem.labels
    model = GAT(X.shape[1], int(labels.max()) + 1)
    optimiser = torch.optim.Adam(model.parameters(), lr=0.005, weight_decay=5e-4)
    history = []
    for _ in range(epochs):
        optimiser.zero_grad()
        F.cross_entropy(model.train()(A, X)[problem.train], labels[problem.train]).backward()
        optimiser.step()
        with torch.no_grad():
            logits = model.eval()(A, X)
        loss = F.cross_entropy(logits[problem.validation], labels[problem.validation]).item()
        history.append((loss, problem.accuracy(logits, problem.test)))
    return min(history)[1]


if __name__ == "__main__":
    node_data.run(__doc__, train)
