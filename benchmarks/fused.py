"""Operations that save by not storing something, each beside the usual way: `python -m benchmarks.fused`."""

from __future__ import annotations

import argparse
import gzip
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.io
import scipy.sparse
import torch
from torch import Tensor

import sparsecore as sc
from sparsecore._cli.timing import best_time, format_seconds

from . import matrices

_GRAPHS = ("wiki-Vote", "email-Enron", "pubmed", "tolokers")


class Race(NamedTuple):
    """Each side returns something that `digest` makes an array of, and those must agree."""

    job: str
    beside: str
    case: str
    ours: Callable[[], Any]
    theirs: Callable[[], Any]
    digest: Callable[[Any], Any] = np.asarray


def _training(function: Callable[..., Tensor], upstream: Tensor, *operands: Tensor) -> Callable[[], Tensor]:
    leaves = [operand.detach().requires_grad_() for operand in operands]
    return lambda: torch.autograd.grad(function(*leaves), leaves, upstream)[1]


def window(length: int = 4096, reach: int = 256) -> Iterator[Race]:
    allowed = torch.ones(length, length, dtype=torch.bool).tril().triu(1 - reach)
    q, k, v, upstream = torch.randn(4, 1, 8, length, 64)

    def by_blocks(size: int, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        # Split once, as the gradient of each slice would be as large as the whole.
        queries, keys, values = (operand.split(size, -2) for operand in (q, k, v))
        blocks = []
        for at, query in enumerate(queries):
            first = max(0, at - reach // size)
            seen = [torch.cat(parts[first : at + 1], -2) for parts in (keys, values)]
            mask = allowed[at * size : (at + 1) * size, first * size : (at + 1) * size]
            blocks.append(torch.nn.functional.scaled_dot_product_attention(query, *seen, attn_mask=mask))
        return torch.cat(blocks, -2)

    ours, job = sc.CsrTensor.from_dense(allowed).attention, f"attention, the last {reach} of {length:,}, 8 heads of 64"
    for name, step in (
        ("forward", lambda f: partial(f, q, k, v)),
        ("training", lambda f: _training(f, upstream, q, k, v)),
    ):
        theirs = min((step(partial(by_blocks, size)) for size in (64, 128, 256)), key=lambda one: best_time(one, 0.3))
        yield Race(f"{job}: {name}", "torch's, in its best blocks", "", step(ours), theirs)


def graphs() -> Iterator[Race]:
    def three_steps(a: sc.CsrTensor[Any], q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        return a.sampled_matmul(q * q.shape[-1] ** -0.5, k.mT).softmax() @ v

    for heads, width in ((4, 16), (8, 32), (1, 64)):
        for name in _GRAPHS:
            a = sc.CsrTensor.from_scipy(matrices.read(name), backend="torch", dtype="float32")
            q, k, v, upstream = torch.randn(4, a.shape[0], heads, width).transpose(1, 2)
            steps = (_training(function, upstream, q, k, v) for function in (a.attention, partial(three_steps, a)))
            yield Race(f"attention on graphs, training, {heads} heads of {width}", "our three steps", name, *steps)


def neighbours(documents: int = 20_000, words: int = 30_000) -> Iterator[Race]:
    """Words follow Zipf's law. Short rows stand for names, whose commonest n-grams have been dropped."""
    from sparse_dot_topn import sp_matmul_topn

    rng = np.random.default_rng(0)
    for terms, dropped in ((40, 10), (12, 1000)):
        shares = 1 / np.arange(dropped, dropped + words)
        cells = np.repeat(np.arange(documents), terms), rng.choice(words, documents * terms, p=shares / shares.sum())
        counts = scipy.sparse.csr_matrix((rng.uniform(1, 2, documents * terms), cells), (documents, words))
        left = scipy.sparse.csr_matrix(counts.multiply(np.log(documents / (1 + counts.getnnz(0)))), dtype=np.float32)
        right = left.T.tocsr()
        ours = partial(sc.CsrTensor.from_scipy(left).sparse_matmul, sc.CsrTensor.from_scipy(right), topk=10)
        theirs = partial(sp_matmul_topn, left, right, 10, n_threads=torch.get_num_threads())
        job = f"the top 10 of a TF-IDF product, {terms} terms a row"
        yield Race(job, "`sparse_dot_topn`", "", ours, theirs, lambda found: np.ravel(found.sum(axis=1)))


def transposed() -> Iterator[Race]:
    rng = np.random.default_rng(0)
    for columns in (2000, 20_000):
        a = sc.random(20_000, columns, 500 / columns, rng=rng, dtype="float32")
        for width in (4, 16):
            y = rng.random((20_000, width), np.float32)
            steps = partial(a.transpose_matmul, y), partial(a.T.matmul, y)
            yield Race(
                "`transpose_matmul`, 10⁷ entries", "our kept `A.T @ Y`", f"{columns:,} columns, K={width}", *steps
            )


def loading() -> Iterator[Race]:
    matrix = scipy.sparse.random_array((100_000, 100_000), density=2e-4, format="csr", rng=0)
    with tempfile.TemporaryDirectory() as folder:
        for name, stored in (("real.mtx", matrix), ("counts.mtx.gz", (10 * matrix).ceil().astype(int).tocsc())):
            scipy.io.mmwrite(plain := Path(folder, name.removesuffix(".gz")), stored)
            if (path := Path(folder, name)) != plain:
                path.write_bytes(gzip.compress(plain.read_bytes(), 1))
            steps = partial(sc.load, path), lambda path=path: scipy.io.mmread(path, spmatrix=False).tocsr()
            yield Race("loading two million entries", "`mmread(...).tocsr()`", name, *steps, lambda found: found.data)


JOBS = {"window": window, "graphs": graphs, "topk": neighbours, "transposed": transposed, "loading": loading}


def run(race: Race, rounds: int) -> tuple[float, float]:
    """Return our best time and theirs."""

    def timed(step: Callable[[], Any]) -> float:
        # Let the other side's threads stop spinning.
        time.sleep(0.05)
        return best_time(step, 0.2)

    found, expected = (race.digest(step()) for step in (race.ours, race.theirs))
    if not np.linalg.norm(found - expected) <= 1e-4 * np.linalg.norm(expected):
        raise SystemExit(f"The contenders disagree on {race.job} {race.case}.")
    ours, theirs = zip(*[(timed(race.ours), timed(race.theirs)) for _ in range(rounds)], strict=True)
    return min(ours), min(theirs)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.fused", description=__doc__)
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=list(JOBS), help="graphs needs SPARSECORE_DATA")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    torch.manual_seed(0)
    rows: dict[tuple[str, str], list[tuple[str, float, float]]] = {}
    for name in args.jobs:
        for race in JOBS[name]():
            rows.setdefault((race.job, race.beside), []).append((race.case, *run(race, args.rounds)))
    print("| job | beside | their time over ours | each case, with our time |\n|---|---|--:|---|")
    for (job, beside), results in rows.items():
        mean = statistics.geometric_mean(theirs / ours for _, ours, theirs in results)
        each = [f"{case}: {theirs / ours:.2f}, " * bool(case) + format_seconds(ours) for case, ours, theirs in results]
        print(f"| {job} | {beside} | **{mean:.2f}** | {'; '.join(each)} |")


if __name__ == "__main__":
    main()
