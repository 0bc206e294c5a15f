"""PyG layers with and without `accelerate`, forward and backward: `python -m benchmarks.pyg`."""

from __future__ import annotations

import argparse
import itertools
import multiprocessing
import resource
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

import torch
from torch_geometric.nn import APPNP, GATConv, GATv2Conv, GCNConv, GINConv, RGCNConv, SAGEConv, TransformerConv

import sparsecore.pyg
from sparsecore._cli.timing import format_seconds

RELATIONS = 8
# Each takes the number of features.
LAYERS = {
    "GCNConv": lambda width: GCNConv(width, width),
    "SAGEConv, mean": lambda width: SAGEConv(width, width),
    "SAGEConv, max": lambda width: SAGEConv(width, width, aggr="max"),
    "GINConv": lambda width: GINConv(torch.nn.Linear(width, width)),
    "APPNP": lambda width: APPNP(K=10, alpha=0.1),
    "RGCNConv": lambda width: RGCNConv(width, width, RELATIONS),
    "GATConv, 8 heads": lambda width: GATConv(width, width // 8, heads=8),
    "GATv2Conv, 4 heads": lambda width: GATv2Conv(width, width // 4, heads=4),
    "TransformerConv, 4 heads": lambda width: TransformerConv(width, width // 4, heads=4),
}
MODES = "training", "inference", "compiled"


class Case(NamedTuple):
    layer: str
    edges: int
    degree: float
    features: int
    mode: str
    is_fresh: bool
    """Whether each step has another graph, as in sampled mini-batches."""


# What the manual shows.
CASES = [
    Case(layer, edges, 20, features, mode, is_fresh)
    for layer, edges, features, mode in [
        ("GCNConv", 1_000_000, 64, "training"),
        ("SAGEConv, mean", 1_000_000, 64, "training"),
        ("SAGEConv, mean", 1_000_000, 64, "compiled"),
        ("SAGEConv, max", 1_000_000, 64, "training"),
        ("GATConv, 8 heads", 1_000_000, 64, "training"),
        ("GATv2Conv, 4 heads", 200_000, 64, "training"),
        ("TransformerConv, 4 heads", 200_000, 64, "training"),
        ("RGCNConv", 300_000, 64, "training"),
        ("APPNP", 900_000, 7, "training"),
    ]
    for is_fresh in (False, True)
]


class Stepper:
    """A layer with its inputs. Two of one case draw the same numbers."""

    def __init__(self, case: Case, accelerated: bool) -> None:
        torch.manual_seed(0)
        self.case, self.layer, self.nodes = case, LAYERS[case.layer](case.features), int(case.edges / case.degree)
        if accelerated:
            sparsecore.pyg.accelerate(self.layer)
        if case.mode == "compiled":
            self.layer.compile()
        self.x, self.upstream = torch.randn(2, self.nodes, case.features)
        self.x.requires_grad_()
        self.generator = torch.Generator().manual_seed(0)
        self.graph = self.new_graph()

    def new_graph(self) -> list[torch.Tensor]:
        graph = [torch.randint(self.nodes, (2, self.case.edges), generator=self.generator)]
        if isinstance(self.layer, RGCNConv):
            graph.append(torch.randint(RELATIONS, (self.case.edges,), generator=self.generator))
        return graph

    def step(self) -> tuple[float, torch.Tensor]:
        """Return the time of a step, and the gradient of the features or, for inference, the output."""
        graph = self.new_graph() if self.case.is_fresh else self.graph
        started = time.perf_counter()
        with torch.set_grad_enabled(self.case.mode != "inference"):
            result = self.layer(self.x, *graph)
        if result.requires_grad:
            result, *_ = torch.autograd.grad(result, [self.x, *self.layer.parameters()], self.upstream)
        return time.perf_counter() - started, result


def median_seconds(case: Case, seconds: float) -> list[float]:
    """Time the stock layer and the accelerated one in turns. They share torch's threads."""
    sides = Stepper(case, False), Stepper(case, True)
    stock, ours = (side.step()[1] for side in sides)
    if (ours - stock).norm() > 1e-4 * stock.norm():
        raise SystemExit(f"The results disagree in {case}.")
    turns: list[list[float]] = []
    while len(turns) < 7 or sum(map(sum, turns)) < seconds:
        turns.append([side.step()[0] for side in sides])
    return [statistics.median(times) for times in zip(*turns, strict=True)]


def peak_megabytes(case: Case, accelerated: bool) -> float:
    """Return how far six steps raise the peak memory of a fresh process."""
    stepper = Stepper(case, accelerated)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    for _ in range(6):
        stepper.step()
    return (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--layers", nargs="+", choices=LAYERS, default=list(LAYERS))
    parser.add_argument("--edges", nargs="+", type=int, help="run every combination of these and the next three")
    parser.add_argument("--degrees", nargs="+", type=float, default=[20], help="edges for each node")
    parser.add_argument("--features", nargs="+", type=int, default=[64])
    parser.add_argument("--modes", nargs="+", choices=MODES, default=["training"])
    parser.add_argument("--seconds", type=float, default=2, help="the least time for each case")
    parser.add_argument("--no-memory", action="store_true")
    args = parser.parse_args()
    cases = [case for case in CASES if case.layer in args.layers]
    if args.edges:
        choices = args.layers, args.edges, args.degrees, args.features, args.modes, (False, True)
        cases = [Case(*case) for case in itertools.product(*choices)]
    # First, as a child process starts with its parent's peak.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        peaks = {
            case: [f"{pool.submit(peak_megabytes, case, side).result():.0f} MB" for side in (False, True)]
            for case in cases
            if not (args.no_memory or case.mode == "compiled")
        }
    print("| layer | edges | degree | features | mode | graph | stock | ours | ratio | stock's peak | our peak |")
    print("|---|--:|--:|--:|---|---|--:|--:|--:|--:|--:|")
    for case in cases:
        stock, ours = median_seconds(case, args.seconds)
        job = case.layer, f"{case.edges:,}", *case[2:5], "new each step" if case.is_fresh else "the same"
        cells = *job, format_seconds(stock), format_seconds(ours), f"{stock / ours:.2f}", *peaks.get(case, ("", ""))
        print("|", " | ".join(map(str, cells)), "|", flush=True)


if __name__ == "__main__":
    main()
