"""Whole training steps beside torch's own routes: time, and peak memory beyond the operands. Linux only.

Run `python -m benchmarks.models [MATRIX]`.
"""

from __future__ import annotations

import json
import math
import os
import subprocess
import sys
import warnings
from collections.abc import Callable
from typing import Any

import torch

import sparsecore as sc
from sparsecore._cli.timing import best_time, format_seconds
from sparsecore_conformance._engine.memory import resident_peak

from . import matrices
from .contenders.torch import backward_index_dtypes, csr

Step = Callable[[], torch.Tensor]


def _edges(matrix: Any) -> list[torch.Tensor]:
    return [torch.tensor(index, dtype=torch.int64) for index in matrix.tocoo().coords]


def gcn_step(route: str, matrix: Any) -> Step:
    """Two layers, 64 features wide, with learnable edge weights: forward, backward and Adam."""
    nodes, (rows, columns) = matrix.shape[0], _edges(matrix)
    x, labels = torch.rand(nodes, 64), torch.randint(8, (nodes,))
    weights = [(torch.randn(64, width) / 8).requires_grad_() for width in (64, 8)]
    values = torch.full((matrix.nnz,), nodes / matrix.nnz, requires_grad=True)
    a, leaf = (
        sc.CsrTensor.from_scipy(matrix, backend="torch").with_values(values),
        csr(matrix, backward_index_dtypes(matrix)[0]),
    )
    # The CSR leaf shares the weights' memory, so that the optimiser can update them.
    leaf = torch.sparse_csr_tensor(
        leaf.crow_indices(), leaf.col_indices(), values.detach(), leaf.shape
    ).requires_grad_()
    aggregate = {
        "sparsecore": a.matmul,
        "torch.sparse": lambda h: torch.sparse.mm(leaf, h, "sum"),
        "gather + index_add": lambda h: torch.zeros_like(h).index_add(
            0, rows, values[:, None] * h.index_select(0, columns)
        ),
    }[route]
    optimiser = torch.optim.Adam([*weights, values], lr=1e-3)

    def step() -> torch.Tensor:
        optimiser.zero_grad()
        loss = torch.nn.functional.cross_entropy(aggregate(aggregate(x @ weights[0]).relu() @ weights[1]), labels)
        loss.backward()
        if leaf.grad is not None:
            values.grad, leaf.grad = leaf.grad.values(), None
        optimiser.step()
        return loss.detach()

    return step


def attention_layer(route: str, matrix: Any) -> Step:
    """8 heads of 32 features, stored as (nodes, heads, features): forward, and backward to q, k and v."""
    nodes, (rows, columns) = matrix.shape[0], _edges(matrix)
    q, k, v = ((torch.randn(nodes, 8, 32) / 32**0.25).requires_grad_() for _ in range(3))
    a, upstream = sc.CsrTensor.from_scipy(matrix, backend="torch"), torch.rand(nodes, 8, 32)

    def sparse() -> torch.Tensor:
        result: torch.Tensor = a.attention(*(heads.transpose(0, 1) for heads in (q, k, v)), 1.0).transpose(0, 1)
        return result

    def gather_and_scatter() -> torch.Tensor:
        scores = (q.index_select(0, rows) * k.index_select(0, columns)).sum(-1)
        largest = scores.new_zeros(nodes, 8).scatter_reduce(
            0, rows[:, None].expand(-1, 8), scores.detach(), "amax", include_self=False
        )
        powers = (scores - largest.index_select(0, rows)).exp()
        weights = powers / scores.new_zeros(nodes, 8).index_add(0, rows, powers).index_select(0, rows)
        return torch.zeros_like(v).index_add(0, rows, weights[..., None] * v.index_select(0, columns))

    def step() -> torch.Tensor:
        grads = torch.autograd.grad((sparse if route == "sparsecore" else gather_and_scatter)(), (q, k, v), upstream)
        return torch.stack([grad.abs().mean() for grad in grads]).prod()

    return step


MODELS: dict[str, tuple[Callable[[str, Any], Step], tuple[str, ...]]] = {
    "GCN step": (gcn_step, ("sparsecore", "torch.sparse", "gather + index_add")),
    "attention layer": (attention_layer, ("sparsecore", "gather + index_add")),
}


def measure(name: str, model: str, route: str, what: str) -> None:
    warnings.simplefilter("ignore", UserWarning)
    torch.manual_seed(0)
    step = MODELS[model][0](route, matrices.read(name))
    step()
    result = float(step())
    print(json.dumps([result, best_time(step, 2.0) if what == "time" else resident_peak(step)]))


def _in_process(name: str, model: str, route: str, what: str) -> list[float]:
    # For memory, freed blocks must go back to the system, or the warm-up's would hide the peak.
    environment = {**os.environ, **({"MALLOC_MMAP_THRESHOLD_": "65536"} if what == "memory" else {})}
    command = [sys.executable, "-m", "benchmarks.models", name, model, route, what]
    figures: list[float] = json.loads(subprocess.check_output(command, env=environment))
    return figures


def main(name: str = "tolokers" if "SPARSECORE_DATA" in os.environ else "power-law") -> None:
    print(f"| on {name} | route | time | over ours | extra memory | over ours |\n|---|---|--:|--:|--:|--:|")
    for model, (_, routes) in MODELS.items():
        rows = [
            (*_in_process(name, model, route, "time"), _in_process(name, model, route, "memory")[1]) for route in routes
        ]
        for route, (result, seconds, memory) in zip(routes, rows, strict=True):
            if not math.isclose(result, rows[0][0], rel_tol=1e-3):
                raise SystemExit(f"{route} disagrees on {model}: {result}, not {rows[0][0]}")
            times = f"{format_seconds(seconds)} | {seconds / rows[0][1]:.1f}"
            print(f"| {model} | {route} | {times} | {memory / 1e6:.0f} MB | {memory / rows[0][2]:.1f} |")


if __name__ == "__main__":
    (measure if len(sys.argv) > 2 else main)(*sys.argv[1:])
