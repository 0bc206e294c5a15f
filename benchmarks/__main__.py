"""Time every operation beside the peers, check that all agree, and print the ratios as Markdown."""

from __future__ import annotations

import argparse
import json
import math
import os
import statistics
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import TypeAlias

import scipy.sparse

from . import chart, matrices, roofline
from .problem import DENSE_OPERATIONS, MOST_DENSE_CELLS, OPERATIONS, Problem
from .turns import Worker, warm

PEERS = {"scipy": "SciPy", "torch": "torch", "mkl": "MKL", "graphblas": "GraphBLAS"}
Times: TypeAlias = dict[str, dict[str, dict[str, float]]]
"""Seconds by operation, matrix and contender."""


def race(workers: list[Worker], path: Path, operation: str, rounds: int) -> dict[str, float]:
    """Let the contenders take short turns, so that a busy spell on the machine hits them all alike."""
    records = {}
    for worker in workers * rounds:
        records[worker.contender] = worker.measure(path, operation)
    expected = records["ours"]["fingerprints"][0]
    for contender, record in records.items():
        if not all(math.isclose(got, expected, rel_tol=1e-4) for got in record["fingerprints"]):
            raise SystemExit(f"{contender} disagrees with us on {operation} of {path.stem}: {record}, not {expected}")
    return {contender: record["seconds"] for contender, record in records.items() if record["fingerprints"]}


def measure(shapes: dict[Path, tuple[int, int]], args: argparse.Namespace) -> Times:
    times: Times = {operation: {} for operation in args.operations}
    workers = [Worker(contender, args.dtype, args.threads) for contender in ["ours", *args.peers]]
    try:
        for path, shape in shapes.items():
            print(f"timing {path.stem}", file=sys.stderr)
            for operation in args.operations:
                if operation not in DENSE_OPERATIONS or math.prod(shape) <= MOST_DENSE_CELLS:
                    times[operation][path.stem] = race(workers, path, operation, args.rounds)
    finally:
        for worker in workers:
            worker.process.kill()
    return times


def ratios(times: Times, operation: str) -> dict[str, tuple[float, str]]:
    """Return, for each matrix, the fastest peer's time over ours, and that peer."""
    found = {}
    for matrix, seconds in times[operation].items():
        if peers := [(time, PEERS[name]) for name, time in seconds.items() if name != "ours"]:
            found[matrix] = min(peers)[0] / seconds["ours"], min(peers)[1]
    return found


def roofline_shares(times: Times, paths: list[Path], args: argparse.Namespace) -> dict[str, float]:
    """Return, for each operation, the least possible time over ours, as a geometric mean."""
    machine = roofline.measure_machine(args.threads)
    print(f"Roofline: {machine}.\n")
    demands = {path.stem: roofline.demands(Problem(path, args.dtype)) for path in paths}
    return {
        operation: statistics.geometric_mean(
            machine.least_time(*demands[matrix][operation]) / seconds["ours"] for matrix, seconds in found.items()
        )
        for operation, found in times.items()
        if found
    }


def report(times: Times, shares: dict[str, float], names: list[str]) -> None:
    print(f"| operation | geometric mean | {' | '.join(names)} | fastest peer | share of roofline |")
    print(f"|---|{'--:|' * (len(names) + 1)}---|--:|")
    for operation in times:
        if found := ratios(times, operation):
            mean = statistics.geometric_mean(ratio for ratio, _ in found.values())
            cells = " | ".join(f"{found[name][0]:.2f}" if name in found else "" for name in names)
            peers = ", ".join(peer for peer, _ in Counter(peer for _, peer in found.values()).most_common())
            print(f"| {OPERATIONS[operation]} | **{mean:.2f}** | {cells} | {peers} | {shares[operation]:.0%} |")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "--matrices",
        nargs="+",
        default=matrices.default_names(),
        help=f"files, names in $SPARSECORE_DATA/matrices, or {', '.join(matrices.GENERATED)} "
        "(default: the benchmark set if SPARSECORE_DATA is set, else the generated ones)",
    )
    parser.add_argument("--operations", nargs="+", choices=OPERATIONS, default=list(OPERATIONS))
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=list(PEERS))
    parser.add_argument("--dtype", choices=("float32", "float64"), default="float32")
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--rounds", type=int, default=4, help="turns for each contender; its best time counts")
    parser.add_argument("--json", type=Path, help="also write the times, in seconds, to this file")
    parser.add_argument("--chart", type=Path, help="also draw the ratios into this image")
    args = parser.parse_args()
    warm(args.dtype)
    with tempfile.TemporaryDirectory() as folder:
        shapes = {}
        for name in args.matrices:
            path, matrix = Path(folder, f"{Path(name).name.partition('.mtx')[0]}.npz"), matrices.read(name)
            scipy.sparse.save_npz(path, matrix, compressed=False)
            shapes[path] = matrix.shape
        times = measure(shapes, args)
        shares = roofline_shares(times, list(shapes), args)
    if args.json:
        args.json.write_text(json.dumps(times, indent=1))
    report(times, shares, [path.stem for path in shapes])
    if args.chart:
        found = {OPERATIONS[name]: [ratio for ratio, _ in ratios(times, name).values()] for name in times}
        chart.draw({name: row for name, row in found.items() if row}, args.chart)


if __name__ == "__main__":
    main()
