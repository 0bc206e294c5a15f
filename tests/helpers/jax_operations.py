"""The operations of `torch_operations` on JAX arrays, beside their dense definitions, which torch evaluates."""

import jax
import jax.numpy as jnp
import numpy as np
import torch
import torch_operations
from torch_operations import INDICES, ROWS, SHAPE, dense, pattern

import sparsecore as sc
from sparsecore.linalg import BiCGStab, factorize, solve

T = sc.CsrTensor
_ROWS, _INDICES, _ELL = np.array(ROWS), np.array(INDICES), [[at, -1] for at in range(4)]


def _shifted(A):
    return A + 9 * sc.eye(4, backend=A.backend, dtype=A.dtype)


def _traced_spmm(rows, cols, values, X):
    return jax.vmap(lambda rows: sc.spmm(rows, cols, values, SHAPE, X))(rows[None])[0]


def _dense_solve(D, X):
    return torch.linalg.inv(D + 9 * torch.eye(4)) @ X


# Index arrays are NumPy's, as those that `jit` makes are tracers, and the route is that of A.
_OURS = {
    "from_coo": lambda A, X: T.from_coo(_ROWS, _INDICES, A.values, SHAPE, backend=A.backend) @ X,
    "spmm": lambda A, X: sc.spmm(_ROWS, _INDICES, A.values, SHAPE, X),
    "from_bsr": lambda A, X: (T.from_bsr([0, 1], [0], X[None], SHAPE, "F", backend=A.backend) @ A).to_dense(),
    "from_ell": lambda A, X: (T.from_ell(_ELL, X[:, :2], SHAPE, backend=A.backend) @ A).to_dense(),
    "diag": lambda A, X: (A - sc.diag(X[0], backend=A.backend) / 2).to_dense(),
    "map": lambda A, X: A.map(jnp.tanh) @ X,
    "indexing": lambda A, X: A[[3, 0, 0], [0, 2, 1]] * X[0, 0],
    "filter": lambda A, X: A.filter(np.asarray(A.indices) > 1) @ X,
}
OPERATIONS = {name: (_OURS.get(name, ours), theirs) for name, (ours, theirs) in torch_operations.OPERATIONS.items()}
OPERATIONS |= {
    "traced spmm": (lambda A, X: _traced_spmm(_ROWS, _INDICES, A.values, X), lambda D, X: D @ X),
    "solve": (lambda A, X: solve(_shifted(A), X), _dense_solve),
    "iterative solve": (lambda A, X: factorize(_shifted(A), BiCGStab(1e-13)).solve(X), _dense_solve),
    "solve from a guess": (lambda A, X: solve(_shifted(A), X, BiCGStab(1e-13), X), _dense_solve),
    "einsum": (
        lambda A, X: A @ sc.einsum("ijk,jl,k->il", sc.StructuredTensor.from_diagonal(X[0], rank=3), X, X[1]).to_dense(),
        lambda D, X: D @ (X[0] * X[1]).diag() @ X,
    ),
}
REAL_ONLY = torch_operations.AGGREGATING.keys()


def operands(dtype="float64", seed=0):
    return tuple(jnp.asarray(tensor.numpy()) for tensor in torch_operations.operands(getattr(torch, dtype), seed))


def pair(name, backend="jax"):
    """Return our function of JAX arrays, on a pattern with no plans yet, and the definition, of torch's."""
    (ours, definition), a = OPERATIONS[name], pattern(backend)
    return (
        lambda values, x: ours(a.with_values(values), x),
        lambda values, x: definition(values if name in REAL_ONLY else dense(values), x),
    )
