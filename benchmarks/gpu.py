"""Our CUDA kernels against cuSPARSE's algorithms, cupyx and torch.sparse, on matrices that fill a large card."""

from __future__ import annotations

import argparse
import json
import statistics
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import torch

import sparsecore as sc
from sparsecore._cli.table import format_table
from sparsecore._cli.timing import format_seconds
from sparsecore_backends import TorchBackend
from sparsecore_backends._kernels.cuda.cusparse import ALGORITHMS

Contenders = dict[str, Callable[[], Any]]
OURS = ("native", "cusparse")


def matrices(rows: int, backend: TorchBackend, device: str) -> Iterator[tuple[str, sc.CsrTensor[Any]]]:
    """Each has about 32 entries a row."""
    count = 32 * rows

    def ends(skew: float) -> torch.Tensor:
        drawn = (torch.rand(count, dtype=torch.float64, device=device) ** skew * rows).long()
        return torch.randperm(rows, device=device)[drawn]

    entries = torch.arange(count, device=device)
    for name, coordinates in (
        ("banded", lambda: (entries // 32, (entries // 32 + entries % 32) % rows)),
        ("uniform", lambda: (ends(1), ends(1))),
        ("power law", lambda: (ends(3), ends(3))),
    ):
        values = torch.rand(count, device=device)
        yield name, sc.CsrTensor.from_coo(*coordinates(), values, (rows, rows), backend=backend)


def cusparse_algorithms(a: sc.CsrTensor[Any], x: torch.Tensor) -> Contenders:
    """Call each algorithm bare: prepared beforehand, and into a result that exists."""
    kernels, pattern, out = a.handle.kernels, a.handle, torch.zeros_like(x)
    layout, stream = kernels.layout(pattern, x, is_sampled=False), kernels.library.stream()
    operands, found = (a.values.data_ptr(), x.data_ptr(), out.data_ptr()), {}

    def run(product: Any) -> torch.Tensor:
        product.run(operands, stream)
        return out

    for name in ALGORITHMS[layout.routine]:
        if product := kernels.cusparse_product(pattern, layout, operands, name):
            found[f"cuSPARSE {name}"] = partial(run, product)
    return found


def cupyx_product(a: sc.CsrTensor[Any], x: torch.Tensor) -> Callable[[], torch.Tensor]:
    import cupy
    from cupyx.scipy.sparse import csr_matrix

    matrix = csr_matrix(tuple(map(cupy.from_dlpack, (a.values, a.indices, a.indptr))), shape=a.shape)
    dense = cupy.from_dlpack(x)
    dense = dense[:, 0] if x.shape[1] == 1 else cupy.asfortranarray(dense)
    return lambda: torch.from_dlpack(matrix @ dense).reshape(x.shape)


def operations(a: sc.CsrTensor[Any]) -> Iterator[tuple[str, Contenders]]:
    routes = {route: a.to_backend(type(a.backend)(kernels=route), device=a.device) for route in OURS}
    peer = a.to_native()

    def ours(run: Callable[[sc.CsrTensor[Any]], Any]) -> Contenders:
        return {route: partial(run, matrix) for route, matrix in routes.items()}

    for width in (1, 16, 64, 256):
        x = torch.rand(a.shape[1], width, device=a.device)
        peers = {"torch.sparse": partial(torch.mm, peer, x), "cupyx": cupyx_product(a, x)}
        peers |= cusparse_algorithms(routes["cusparse"], x)
        yield "SpMV" if width == 1 else f"SpMM K={width}", ours(lambda m, x=x: m @ x) | peers
    x = torch.rand(a.shape[1], 64, device=a.device)
    sampled = {"torch.sparse": lambda: torch.sparse.sampled_addmm(peer, x, x.T, beta=0).values()}
    yield "SDDMM K=64", ours(lambda m: m.sampled_matmul(x, x.T).values) | sampled
    yield "max K=64", ours(lambda m: m.matmul(x, reduce="max"))
    yield "softmax", ours(lambda m: m.softmax().values)
    plans = {matrix.backend.options["kernels"]: matrix.add_prepare(matrix) for matrix in routes.values()}
    yield "planned add", ours(lambda m: m.add_scaled(m, 2, 3, plan=plans[m.backend.options["kernels"]]).values)
    yield "masked product", ours(lambda m: m.sampled_sparse_matmul(m, m).values)


def seconds(run: Callable[[], Any]) -> float:
    """Return the median of up to 20 calls that fit in a second, by the device's clock."""
    times: list[float] = []
    while len(times) < 20 and sum(times) < 1:
        start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        run()
        stop.record()
        stop.synchronize()
        times.append(start.elapsed_time(stop) / 1e3)
    return statistics.median(times)


def measure(rows: int, backend: TorchBackend, device: str) -> Iterator[dict[str, Any]]:
    torch.manual_seed(0)
    for matrix, a in matrices(rows, backend, device):
        for operation, contenders in operations(a):
            expected = contenders["native"]()
            for name, run in contenders.items():
                torch.testing.assert_close(run(), expected, rtol=2e-3, atol=1e-7, msg=f"{operation}: {name} disagrees")
            times = {name: seconds(run) for name, run in contenders.items()}
            yield {"matrix": matrix, "entries": a.nnz, "operation": operation, "seconds": times}


def table(results: list[dict[str, Any]]) -> str:
    rows = [["matrix", "operation", "native", "against our cusparse route", "against the fastest peer"]]
    for result in results:
        times = result["seconds"]
        peer = min(times.keys() - OURS, key=times.get, default=None)
        best = f"{times[peer] / times['native']:.2f}x {peer}" if peer else "-"
        ours = format_seconds(times["native"]), f"{times['cusparse'] / times['native']:.2f}x"
        rows.append([result["matrix"], result["operation"], *ours, best])
    return format_table(rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--json", type=Path)
    args = parser.parse_args()
    measured = list(measure(args.rows, TorchBackend(), "cuda"))
    print(torch.cuda.get_device_name(), table(measured), sep="\n")
    if args.json:
        args.json.write_text(json.dumps(measured, indent=1) + "\n")
