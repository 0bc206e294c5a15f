"""Jitted training steps, on a fixed matrix and on a new graph each time: `python -m benchmarks.jax_step`."""

from __future__ import annotations

import argparse
import statistics
import time
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import sparse

import sparsecore as sc
from sparsecore._cli.timing import best_time, format_seconds

from . import matrices

Step = Callable[[], Any]


def _step(matrix_of: Callable[[jax.Array], Any], *operands: jax.Array) -> Step:
    """Return a call that gives the product, and the gradients of the values and of the dense operand."""

    @jax.jit
    def step(values: jax.Array, x: jax.Array, upstream: jax.Array) -> Any:
        product, pull_back = jax.vjp(lambda values, x: matrix_of(values) @ x, values, x)
        return product, *pull_back(upstream)

    return lambda: jax.block_until_ready(step(*operands))


def contenders(name: str, width: int) -> dict[str, Step]:
    A = sc.CsrTensor.from_scipy(matrices.read(name), backend="jax", dtype="float32").coalesce()
    rng = np.random.default_rng(0)
    shapes = (A.nnz,), (A.shape[1], width), (A.shape[0], width)
    operands = [jnp.asarray(rng.random(shape, np.float32)) for shape in shapes]
    by_rows, cells = (A.indices, A.indptr), A.to_native("coo").indices
    hints = {"shape": A.shape, "indices_sorted": True, "unique_indices": True}
    return {
        "ours": _step(A.with_values, *operands),
        "BCSR": _step(lambda values: sparse.BCSR((values, *by_rows), **hints), *operands),
        "BCOO": _step(lambda values: sparse.BCOO((values, cells), **hints), *operands),
    }


def on_new_graphs(edges: int, width: int, steps: int = 21) -> list[float]:
    """Return the median time for the gradients of three layers: with `spmm`, and with a gather and `segment_sum`."""
    rng, nodes = np.random.default_rng(0), edges // 10
    x = jnp.asarray(rng.standard_normal((nodes, width), np.float32))
    weights = jnp.asarray(rng.standard_normal((3, width, width), np.float32) / width)

    def ours(rows: Any, cols: Any, values: Any, h: Any) -> Any:
        return sc.spmm(rows, cols, values, (nodes, nodes), h)

    def theirs(rows: Any, cols: Any, values: Any, h: Any) -> Any:
        return jax.ops.segment_sum(values[:, None] * h[cols], rows, nodes)

    def loss(weights: Any, multiply: Any, *graph: Any) -> Any:
        h = x
        for weight in weights:
            h = jnp.tanh(multiply(*graph, h @ weight))
        return (h**2).sum()

    step, turns = jax.jit(jax.grad(loss), static_argnums=1), []
    for _ in range(steps):
        graph = *jnp.asarray(rng.integers(0, nodes, (2, edges))), jnp.asarray(rng.random(edges, np.float32))
        gradients, times = [], []
        for multiply in (ours, theirs):
            started = time.perf_counter()
            gradients.append(np.asarray(step(weights, multiply, *graph)))
            times.append(time.perf_counter() - started)
        np.testing.assert_allclose(*gradients, atol=1e-4 * abs(gradients[1]).max())
        turns.append(times)
    return list(np.median(turns, axis=0))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--matrices", nargs="+", default=matrices.default_names())
    parser.add_argument("--width", type=int, default=64)
    parser.add_argument("--rounds", type=int, default=3)
    args, ratios = parser.parse_args(), []
    print("| three layers on new edges | ours | `segment_sum` | its time over ours |\n|--:|--:|--:|--:|")
    for edges in (10_000, 100_000, 1_000_000):
        ours, theirs = on_new_graphs(edges, args.width)
        print(
            f"| {edges:,} | {format_seconds(ours)} | {format_seconds(theirs)} | **{theirs / ours:.2f}** |", flush=True
        )
    print("\n| matrix | ours | BCSR | BCOO | the better one's time over ours |\n|---|--:|--:|--:|--:|")
    for name in args.matrices:
        steps = contenders(name, args.width)
        for ours, *theirs in zip(*(step() for step in steps.values()), strict=True):
            np.testing.assert_allclose(theirs, [ours, ours], rtol=1e-3)
        turns = [[best_time(step, 0.3) for step in steps.values()] for _ in range(args.rounds)]
        times = np.min(turns, axis=0)
        ratios.append(times[1:].min() / times[0])
        print(f"| {name} | {' | '.join(map(format_seconds, times))} | {ratios[-1]:.1f} |", flush=True)
    print(f"| geometric mean | | | | **{statistics.geometric_mean(ratios):.1f}** |")


if __name__ == "__main__":
    main()
