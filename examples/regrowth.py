"""Find a sparse layer's pattern while it trains, by pruning and regrowth: `python examples/regrowth.py`.

A student with a random pattern learns from a teacher that has four weights in each row. Now and then each row keeps its
largest weights, and grows zeros in the cells with the largest gradients among some random ones. Nothing is made dense.
"""

import torch

import sparsecore as sc
from sparsecore.nn import SparseLinear

KEPT, GROWN, TRIED = 4, 2, 40


def random_cells(size, per_row):
    rows = torch.arange(size).repeat_interleave(per_row)
    return sc.CsrTensor.from_coo(rows, torch.randint(size, rows.shape), None, (size, size))


@torch.no_grad()
def regrow(layer, optimizer, x, error):
    # The gradient that each candidate would get, were it a weight.
    slopes = random_cells(layer.out_features, TRIED).sampled_matmul(error.T, x)
    kept = abs(layer.weight()).topk(KEPT).astype(bool)
    layer.weight.rewire(layer.weight() * kept + 0 * abs(slopes).topk(GROWN), optimizer)


def main(size=200, steps=1500):
    """Return the last loss, as a share of the first."""
    torch.manual_seed(0)
    teacher, layer = random_cells(size, KEPT), SparseLinear(0.1 * random_cells(size, KEPT + GROWN))
    optimizer, losses = torch.optim.Adam(layer.parameters(), lr=0.05), []
    for step in range(steps):
        x = torch.randn(128, size)
        error = layer(x) - x @ teacher.T
        losses.append((loss := error.square().mean()).item())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step % 25 == 24:
            regrow(layer, optimizer, x, error)
        if step % 250 == 0:
            print(f"step {step:4}: loss {losses[-1]:.1e}, {layer.weight().nnz} weights")
    return losses[-1] / losses[0]


if __name__ == "__main__":
    print(f"The loss has fallen to {main():.1e} of the first.")
