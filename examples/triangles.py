"""Count a graph's triangles with a masked product: python examples/triangles.py [FILE]"""

import sys

import numpy as np

import sparsecore as sc


def count_triangles(A: sc.CsrTensor) -> int:
    """Count the triangles of A's pattern, taken as an undirected graph without loops."""
    lower = (A + A.T).tril(-1)
    L = lower.with_values(np.ones(lower.nnz))
    # Each path i > k > j that an edge (i, j) closes is one triangle. L @ L is never formed.
    return int(L.sampled_sparse_matmul(L, L).sum())


if __name__ == "__main__":
    graph = sc.load(sys.argv[1]) if len(sys.argv) > 1 else sc.CsrTensor.from_dense(np.ones((50, 50)))
    print(f"{graph}: {count_triangles(graph):,} triangles")
