"""The first steps of a single-cell analysis, on generated counts: `python examples/single_cell.py`.

`analyse` is written as it would be for SciPy. Given SciPy's PCA, it runs on a `csr_array` as it does on a `CsrTensor`.
"""

import time

import numpy as np

import sparsecore as sc

CELL_TYPES = 8


def generate_counts(cells=20_000, genes=12_000, entries=10_000_000, seed=0):
    """Return CSR arrays of counts, their shape, and each cell's type. Each type has genes that it expresses more."""
    rng = np.random.default_rng(seed)
    types = rng.integers(0, CELL_TYPES, cells)
    rates = rng.lognormal(0, 1.5, genes) * np.where(rng.random((CELL_TYPES, genes)) < 0.02, 10, 1)
    shares = (rates / rates.sum(axis=1, keepdims=True)).astype(np.float32)
    # Some droplets hold next to nothing.
    depths = rng.lognormal(0, 0.3, cells) * np.where(rng.random(cells) < 0.05, 0.02, 1)
    # A cell has fewer entries than molecules.
    depths *= 1.14 * entries / depths.sum()
    columns, counts = [], []
    for kind, depth in zip(types, depths, strict=True):
        expected = shares[kind] * np.float32(depth)
        columns.append(np.flatnonzero(rng.random(genes, np.float32) < expected).astype(np.int32))
        counts.append(1.0 + rng.poisson(expected[columns[-1]]))
    indptr = np.cumsum([0, *map(len, columns)], dtype=np.int32)
    return indptr, np.concatenate(columns), np.concatenate(counts), (cells, genes), types


def most_variable(mean, variance, count):
    """Mark the genes whose dispersion stands out most among those of a like mean."""
    scores = variance / mean
    for alike in np.array_split(np.argsort(mean), 20):
        scores[alike] = (scores[alike] - scores[alike].mean()) / scores[alike].std()
    return scores >= np.sort(scores)[-count]


def pca(X, components):
    U, s, _ = sc.linalg.truncated_svd(X, components, center=True)
    return U * s


def pca_by_scipy(X, components):
    from scipy.sparse.linalg import LinearOperator, svds

    mean, transposed = X.mean(axis=0), X.T
    forward, backward = (lambda V: X @ V - mean @ V), (lambda U: transposed @ (U - U.mean(axis=0)))
    U, s, _ = svds(LinearOperator(X.shape, forward, backward, forward, X.dtype, backward), components, rng=0)
    return (U * s)[:, ::-1]


def analyse(X, variable_genes=2000, components=50, as_csr=lambda X: X, pca=pca):
    """Return which cells passed, and their leading components. SciPy needs `as_csr`: its `*` gives a COO array."""
    good_cells = X.count_nonzero(axis=1) >= 100
    X = X[good_cells]
    X = X[:, X.count_nonzero(axis=0) >= 10]

    X = as_csr(X * (1e4 / X.sum(axis=1))[:, None])
    X = X.log1p()

    mean = X.mean(axis=0)
    variance = X.power(2).mean(axis=0) - mean**2
    X = X[:, most_variable(mean, variance, variable_genes)]

    return good_cells, pca(X, components)


def agreement_with_types(embedding, types):
    """Return the share of cells that lie nearest to the mean of their own type."""
    centres = np.stack([embedding[types == kind].mean(axis=0) for kind in range(CELL_TYPES)])
    return np.mean(np.linalg.norm(embedding[:, None] - centres, axis=2).argmin(axis=1) == types)


def main():
    *arrays, types = generate_counts()
    X = sc.CsrTensor.from_csr(*arrays)
    started = time.perf_counter()
    good_cells, embedding = analyse(X)
    print(f"{X} analysed in {time.perf_counter() - started:.1f} s")
    print(
        f"{good_cells.sum():,} cells kept; {agreement_with_types(embedding, types[good_cells]):.1%} by their own type"
    )


if __name__ == "__main__":
    main()
