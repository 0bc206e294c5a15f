"""The parts of a training step on torch, each beside what a user would run otherwise: `python -m benchmarks.training`.

Both sides share torch's threads, so they take turns in one process.
"""

from __future__ import annotations

import argparse
import statistics
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import scipy.sparse
import torch
from torch import Tensor

import sparsecore as sc
from sparsecore._cli.timing import best_time, format_seconds

from . import matrices, roofline
from .contenders.torch import backward_index_dtypes, csr

Step: TypeAlias = Callable[[], tuple[Tensor, ...]]


class Race(NamedTuple):
    """The last result of each step is compared. The fastest of `theirs` counts."""

    case: str
    ours: Step
    theirs: list[Step]
    size: float
    """The bytes that the step must touch, once each."""
    multiply_adds: float
    tolerance: float = 1e-4


def _gradients(function: Callable[..., Tensor], upstream: Tensor, *operands: Tensor) -> Step:
    leaves = [operand.detach().requires_grad_() for operand in operands]
    return lambda: torch.autograd.grad(function(*leaves), leaves, upstream)


def _patterns(names: list[str]) -> Iterator[tuple[str, Any, sc.CsrTensor[Any]]]:
    for name in names:
        matrix = matrices.read(name)
        values = np.random.default_rng(0).random(matrix.nnz, np.float32)
        matrix = scipy.sparse.csr_array((values, matrix.indices, matrix.indptr), matrix.shape)
        yield name, matrix, sc.CsrTensor.from_scipy(matrix, backend="torch")


def max_aggregation(names: list[str]) -> Iterator[Race]:
    for name, matrix, a in _patterns(names):
        x, upstream = torch.randn(a.shape[1], 64), torch.randn(a.shape[0], 64)
        ours = _gradients(lambda values, x, a=a: a.with_values(values).matmul(x, reduce="max"), upstream, a.values, x)
        theirs = [
            _gradients(lambda a, x: torch.sparse.mm(a, x, "amax"), upstream, csr(matrix, dtype), x)
            for dtype in backward_index_dtypes(matrix)
        ]
        yield Race(name, ours, theirs, 12 * a.nnz + 2 * (x.nbytes + upstream.nbytes), 64 * a.nnz)


def half_precision(names: list[str]) -> Iterator[Race]:
    def step(a: sc.CsrTensor[Any], x: Tensor) -> Step:
        return lambda: (a @ x,)

    for name, _, a in _patterns(names):
        x = torch.rand(a.shape[1], 128)
        ours = step(a.astype(torch.bfloat16), x.bfloat16())
        yield Race(name, ours, [step(a, x)], 6 * a.nnz + 256 * sum(a.shape), 128 * a.nnz, tolerance=1e-2)


def softmax(names: list[str]) -> Iterator[Race]:
    def race(length: int, rows: int = 4096) -> Race:
        scores = torch.randn(8, rows, length)
        indptr, indices = torch.arange(rows + 1) * length, torch.arange(length).repeat(rows)
        a = sc.CsrTensor.from_csr(indptr, indices, scores.flatten(1), (rows, length))
        dense: Step = lambda: (scores.softmax(-1).flatten(1),)  # noqa: E731
        return Race(f"rows of {length}", lambda: (a.softmax().values,), [dense], 2 * scores.nbytes, 0)

    return map(race, (32, 256))


def linear_layer(names: list[str]) -> Iterator[Race]:
    weight = torch.randn(3072, 768) * (torch.rand(3072, 768) < 0.1)
    w = sc.CsrTensor.from_dense(weight)
    for leading in ((32,), (512,), (512, 1), (4, 128)):
        x, upstream = torch.randn(*leading, 768), torch.randn(*leading, 3072)
        ours = _gradients(lambda values, x: x @ w.with_values(values).T, upstream, w.values, x)
        theirs = _gradients(lambda weight, x: x @ weight.T, upstream, weight, x)
        size = 12 * w.nnz + 2 * (x.nbytes + upstream.nbytes)
        yield Race(f"x is {(*leading, 768)}", ours, [theirs], size, 3 * w.nnz * x.numel() / 768)


def fresh_graph(names: list[str]) -> Iterator[Race]:
    """A graph has five edges for each node. A layer is a 64x64 weight, a sum over the neighbours, and a ReLU."""

    def race(edges: int) -> Race:
        nodes = edges // 5
        (targets, sources), strengths = torch.randint(nodes, (2, edges)), torch.rand(edges)
        features, upstream = torch.randn(nodes, 64), torch.randn(nodes, 64)

        def layers(propagate: Callable[[Tensor], Tensor], weights: tuple[Tensor, ...]) -> Tensor:
            x = features
            for weight in weights:
                x = propagate(x @ weight).relu()
            return x

        def ours(*weights: Tensor) -> Tensor:
            return layers(sc.CsrTensor.from_coo(targets, sources, strengths, (nodes, nodes)).matmul, weights)

        def by_edges(x: Tensor) -> Tensor:
            return torch.zeros_like(x).index_add_(0, targets, strengths[:, None] * x.index_select(0, sources))

        weights = [torch.randn(64, 64) / 8 for _ in range(3)]
        theirs = _gradients(lambda *weights: layers(by_edges, weights), upstream, *weights)
        size, multiply_adds = 20 * edges + 12 * features.nbytes, 6 * 64 * edges + 8 * 64 * features.numel()
        return Race(f"{edges:,} edges", _gradients(ours, upstream, *weights), [theirs], size, multiply_adds)

    return map(race, (1000, 5000))


JOBS = {
    "max": ("max aggregation, forward and backward, K=64", "`torch.sparse.mm`", max_aggregation),
    "half": ("bfloat16 SpMM, K=128", "our float32", half_precision),
    "softmax": ("softmax, 8 heads of 4,096 rows", "the dense softmax", softmax),
    "linear": ("`x @ W.T`, forward and backward", "the dense layer", linear_layer),
    "fresh": ("a fresh graph and three layers", "`index_add_`", fresh_graph),
}


def run(race: Race, rounds: int) -> tuple[float, float]:
    """Return our best time and theirs."""
    got = race.ours()[-1].float()
    for step in race.theirs:
        expected = step()[-1]
        if (got - expected).norm() > race.tolerance * expected.norm():
            raise SystemExit(f"The contenders disagree on {race.case}.")
    turns = [[best_time(step, 0.05) for step in (race.ours, *race.theirs)] for _ in range(rounds)]
    return min(turn[0] for turn in turns), min(min(turn[1:]) for turn in turns)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.training", description=__doc__)
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=list(JOBS))
    parser.add_argument("--matrices", nargs="+", default=matrices.default_names())
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    torch.manual_seed(0)
    rows, timed = [], partial(run, rounds=args.rounds)
    for title, peer, races in map(JOBS.__getitem__, args.jobs):
        rows.append(
            (title, peer, [(race.case, race.size, race.multiply_adds, *timed(race)) for race in races(args.matrices)])
        )
    machine = roofline.measure_machine(torch.get_num_threads())
    print("| job | beside | geometric mean | each case, with our time | share of roofline |\n|---|---|--:|---|--:|")
    for title, peer, results in rows:
        mean = statistics.geometric_mean(theirs / ours for *_, ours, theirs in results)
        share = statistics.geometric_mean(machine.least_time(size, adds) / ours for _, size, adds, ours, _ in results)
        each = "; ".join(f"{case}: {theirs / ours:.2f}, {format_seconds(ours)}" for case, *_, ours, theirs in results)
        print(f"| {title} | {peer} | **{mean:.2f}** | {each} | {share:.0%} |")


if __name__ == "__main__":
    main()
