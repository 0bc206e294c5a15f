"""Fit a Gaussian Markov random field by its likelihood: `python examples/markov_field.py --plot field.png`.

A smooth field on a grid has the precision `Q = tau * (kappa * I + L)^2`, where `L` is the grid's Laplacian. It is seen
with noise at some cells. The likelihood takes two log-determinants and a solve, and their gradients fit all three
parameters. The posterior's marginal variances then show where the field is still uncertain.
"""

import argparse
from pathlib import Path

import torch

import sparsecore as sc
from sparsecore.linalg import LU, factorize, logdet, solve

TRUTH = {"tau": 4.0, "kappa": 0.2, "noise": 0.1}


def laplacian(side):
    steps = sc.diags([-1.0, 1.0], [0, 1], shape=(side - 1, side), backend="torch", dtype="float64")
    line, one = steps.T @ steps, sc.eye(side, backend="torch", dtype="float64")
    return sc.kron(line, one) + sc.kron(one, line)


def smoothing(L, kappa):
    return L.with_diagonal(L.diagonal() + kappa)


def posterior(L, is_seen, data, tau, kappa, noise):
    """Return the posterior's factors and mean, and minus twice the log-likelihood, less a constant."""
    root = smoothing(L, kappa)
    prior = tau * (root @ root)
    factors = factorize(prior.with_diagonal(prior.diagonal() + is_seen / noise**2), LU(symmetric=True))
    mean = factors.solve(data / noise**2)
    misfit = data @ (data - mean) / noise**2
    return factors, mean, factors.logdet() - logdet(prior) + 2 * is_seen.sum() * noise.log() + misfit


def draw(images, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 3.2), layout="constrained")
    for axes, (title, image) in zip(figure.subplots(1, len(images)), images.items(), strict=True):
        figure.colorbar(axes.imshow(image.numpy(), origin="lower"))
        axes.set(title=title, xticks=[], yticks=[])
    figure.savefig(path)


def main(side=60, plot=None):
    """Return the fitted parameters, and the errors' mean square in units of the marginal variances."""
    L, generator = laplacian(side), torch.Generator().manual_seed(0)
    white, errors = torch.randn(2, side**2, dtype=torch.float64, generator=generator)
    field = solve(smoothing(L, TRUTH["kappa"]), white) / TRUTH["tau"] ** 0.5
    # The readings thin out from left to right.
    is_seen = (torch.rand(side, side, generator=generator) < torch.linspace(1, 0.02, side)).flatten().double()
    data = is_seen * (field + TRUTH["noise"] * errors)

    logs = torch.zeros(3, dtype=torch.float64, requires_grad=True)
    optimizer = torch.optim.LBFGS([logs], max_iter=40, tolerance_grad=1e-4, line_search_fn="strong_wolfe")

    def step():
        optimizer.zero_grad()
        loss = posterior(L, is_seen, data, *logs.exp())[2] / is_seen.sum()
        loss.backward()
        return loss

    optimizer.step(step)
    fitted = logs.detach().exp()
    for (name, true), value in zip(TRUTH.items(), fitted, strict=True):
        print(f"{name}: {value:.3f}; the true one is {true}")

    factors, mean, _ = posterior(L, is_seen, data, *fitted)
    variances = factors.selected_inverse().diagonal()
    if plot is not None:
        images = {"true field": field, "posterior mean": mean, "marginal variance": variances}
        draw({title: image.reshape(side, side) for title, image in images.items()}, plot)
    return fitted.tolist(), float(((mean - field) ** 2 / variances).mean())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plot", type=Path, help="an image file to write")
    main(plot=parser.parse_args().plot)
