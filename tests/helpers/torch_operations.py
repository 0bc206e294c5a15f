"""Every differentiable operation as a function of `(values, X)`, each beside its dense definition."""

import itertools

import torch

import sparsecore as sc

T = sc.CsrTensor
# 4x4, with duplicates, unsorted rows and an empty row.
INDPTR, INDICES, ROWS = [0, 3, 3, 5, 7], [2, 0, 2, 3, 1, 3, 0], [0, 0, 0, 2, 2, 3, 3]
SHAPE = (4, 4)


def pattern(backend="torch"):
    return T.from_csr(INDPTR, INDICES, None, SHAPE, backend=backend)


def operands(dtype=torch.float64, seed=0):
    generator = torch.Generator().manual_seed(seed)
    return torch.randn(7, dtype=dtype, generator=generator), torch.randn(4, 4, dtype=dtype, generator=generator)


def dense(values):
    return (values @ torch.eye(16, dtype=values.dtype)[4 * torch.tensor(ROWS) + torch.tensor(INDICES)]).unflatten(
        -1, SHAPE
    )


COUNTS = dense(torch.ones(7))

# Method calls on an existing pattern: `(A, X)` for us, and `(D, X)` with `D` dense for the definition.
ON_A_PATTERN = {
    "matmul": (lambda A, X: A.matmul(X), lambda D, X: D @ X),
    "matvec": (lambda A, X: A.matvec(X[0]) + A.rmatvec(X[1]), lambda D, X: D @ X[0] + D.mH @ X[1]),
    "transpose_matmul": (lambda A, X: A.transpose_matmul(X), lambda D, X: D.T @ X),
    "sampled_matmul": (lambda A, X: A.sampled_matmul(X, A.matmul(X)).scatter_add(), lambda D, X: COUNTS * (X @ D @ X)),
    "sparse_matmul": (lambda A, X: A.sparse_matmul(A.mul_dense(X)).matmul(X), lambda D, X: D @ (D * X) @ X),
    "masked": (
        lambda A, X: A.sampled_sparse_matmul(A.mul(X), A.T).scatter_add(),
        lambda D, X: COUNTS * ((D * X) @ D.T),
    ),
    "add": (lambda A, X: A.add_scaled(A.H, X[0, 0], -2).add(A).to_dense(), lambda D, X: (X[0, 0] + 1) * D - 2 * D.mH),
    "scaling": (lambda A, X: A.mul(X[0]).mul(X[:, :1]).mul(0.5).scatter_add(), lambda D, X: D * X[0] * X[:, :1] / 2),
    "intersection": (lambda A, X: A.mul(A.T).matmul(X), lambda D, X: (D * D.T) @ X),
    "mul_nnz": (lambda A, X: A.mul_nnz(A.T.gather(X), "csc").scatter_add(), lambda D, X: D * X.T),
    "sums": (
        lambda A, X: A.sum(0) * A.sum(1) + A.diagonal() * A.sum() * X[0],
        lambda D, X: D.sum(0) * D.sum(1) + D.diagonal() * D.sum() * X[0],
    ),
    "triangles": (
        lambda A, X: A.tril().matmul(X) + A.triu(2).coalesce().to_dense("F", "last"),
        lambda D, X: D.tril() @ X + D.triu(2),
    ),
    "slices": (lambda A, X: A[1:, [3, 3, 0, 1]].matmul(X) * A[0, 2], lambda D, X: D[1:, [3, 3, 0, 1]] @ X * D[0, 2]),
    "stacks": (lambda A, X: sc.hstack([A, A.T]).transpose_matmul(X), lambda D, X: torch.hstack([D, D.T]).T @ X),
    "maps": (
        lambda A, X: (A**2).log1p().matmul(X) + A.real.mul(A.imag.add(A.real)).norm(),
        lambda D, X: (D**2).log1p() @ X + (D.real * (D.real + (D.imag if D.is_complex() else 0))).norm(),
    ),
    "means and diagonals": (
        lambda A, X: A.with_diagonal(X[0, 1:], 1).rmatmat(X) * A.mean(0) + A.trace(-1),
        lambda D, X: D.diagonal_scatter(X[0, 1:], 1).mH @ X * D.mean(0) + D.diagonal(-1).sum(),
    ),
}
# These build a pattern from tensors, or read one, so they break a compiled graph.
BUILDING = {
    "from_coo": (lambda A, X: T.from_coo(*A.to_coo(), SHAPE) @ X, lambda D, X: D @ X),
    "from_csc": (
        lambda A, X: X @ T.from_csc(*A.to_csc(), SHAPE, operation="conjugate_transpose"),
        lambda D, X: X @ D.mH,
    ),
    "from_bsr": (lambda A, X: (T.from_bsr([0, 1], [0], X[None], SHAPE, "F") @ A).to_dense(), lambda D, X: X.T @ D),
    "from_ell": (
        lambda A, X: (T.from_ell([[at, -1] for at in range(4)], X[:, :2], SHAPE) @ A).to_dense(),
        lambda D, X: X[:, :1] * D,
    ),
    "diag": (lambda A, X: (A - sc.diag(X[0]) / 2).to_dense(), lambda D, X: D - X[0].diag() / 2),
    "spmm": (lambda A, X: sc.spmm(torch.tensor(ROWS), torch.tensor(INDICES), A.values, SHAPE, X), lambda D, X: D @ X),
    "diags": (
        lambda A, X: (sc.diags([X[0], X[1, 1:]], [0, -1], backend=A.backend) @ A).toarray(),
        lambda D, X: (X[0].diag() + X[1, 1:].diag(-1)) @ D,
    ),
    "kron and bmat": (
        lambda A, X: sc.kron(A, sc.bmat([[A, None], [None, A.T]])).toarray() * X[0, 0],
        lambda D, X: torch.kron(D, torch.block_diag(D, D.T).contiguous()) * X[0, 0],
    ),
    "map": (lambda A, X: A.map(torch.tanh) @ X, lambda D, X: D.tanh() @ X),
    "indexing": (
        lambda A, X: A[torch.tensor([3, 0, 0]), torch.tensor([0, 2, 1])] * X[0, 0],
        lambda D, X: D[[3, 0, 0], [0, 2, 1]] * X[0, 0],
    ),
    "filter": (lambda A, X: A.filter(A.indices > 1) @ X, lambda D, X: D[:, 2:] @ X[2:]),
}


def _entrywise(values, X, reduce):
    """Reduce each row's products, every entry on its own."""
    terms = values[:, None] * X[INDICES]
    return torch.stack([reduce(terms[a:b], 0) if a < b else 0 * X[0] for a, b in itertools.pairwise(INDPTR)])


def _softmax(values, lines):
    same_line = torch.tensor(lines)[:, None] == torch.tensor(lines)
    return values.exp() / (values.exp()[..., None, :] * same_line).sum(-1)


def _attention(X):
    powers = (X[:, :2] @ X[:, 2:].T / 2**0.5).exp() * COUNTS
    return powers / (powers.sum(1, keepdim=True) + (COUNTS.sum(1, keepdim=True) == 0)) @ X


def _extrema(D, X):
    return D.maximum(D.T).clamp(max=0.5) @ X * D.amax(1) + D.amin(0) * D.max()


def _magnitudes(D, X):
    # The root has no slope at an absent cell.
    roots = torch.where(COUNTS > 0, D, 1).abs().sqrt() * (COUNTS > 0)
    return roots @ X * D.abs().sum(0) + D.abs().sum(1).max()


# These are defined on the values, not on the dense matrix, and for real dtypes.
AGGREGATING = {
    "max": (lambda A, X: A.matmul(X, reduce="max"), lambda v, X: _entrywise(v, X, torch.amax)),
    "min and mean": (
        lambda A, X: A.mul(X).reduce("min", 1) * A.matmul(X, reduce="mean"),
        lambda v, X: (
            _entrywise(v * X[ROWS, INDICES], torch.ones_like(X), torch.amin)[:, 0] * _entrywise(v, X, torch.mean)
        ),
    ),
    "softmax by columns": (lambda A, X: A.softmax(0).matmul(X), lambda v, X: dense(_softmax(v, INDICES)) @ X),
    "extrema": (
        lambda A, X: A.maximum(A.T).minimum(0.5).matmul(X) * A.max(1) + A.min(0) * A.max(),
        lambda v, X: _extrema(dense(v), X),
    ),
    "magnitudes": (
        lambda A, X: abs(A).sqrt().matmul(X) * A.norm(1, 0) + A.norm(torch.inf),
        lambda v, X: _magnitudes(dense(v), X),
    ),
    "attention": (lambda A, X: A.matmul(A.attention(X[:, :2], X[:, 2:], X)), lambda v, X: dense(v) @ _attention(X)),
    "heads": (
        lambda A, X: A.with_values(A.values * X[:2, :1]).softmax().matmul(X),
        lambda v, X: dense(_softmax(v * X[:2, :1], ROWS)) @ X,
    ),
}
OPERATIONS = ON_A_PATTERN | BUILDING | AGGREGATING


def pair(name, backend="torch"):
    """Return our function, on a pattern with no plans yet, and the definition."""
    ours, definition = OPERATIONS[name]
    a = pattern(backend)
    return lambda values, x: ours(a.with_values(values), x), lambda values, x: definition(
        values if name in AGGREGATING else dense(values), x
    )
