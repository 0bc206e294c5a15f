"""Leading axes: `H` holds two matrices' values, and `Z` is a dense operand with leading axes (3, 1)."""

from __future__ import annotations

from functools import partial

from .catalogue import SPREAD, check
from .frontend import group

_EXPRESSIONS = [
    "((t := tensor(A, H)) @ Z, t @ x, S @ Z, t.transpose_matmul(Y), t.with_values(H[:0, ...]) @ X)",
    "S.sampled_matmul(tensor(A, H) @ X, xp.permute_dims(xp.stack([X, -X], axis=1), (1, 2, 0)))",
    "((t := tensor(A, H)) + U, t @ W, t * U, t * x, t.mH, t.coalesce(), t.tril(), sc.hstack([t, U]))",
    "((t := tensor(A, H)).to_dense(), t.sum(0), t.sum(1), t.sum(-1), t.diagonal(), t.gather(t.scatter_add()))",
]

check("CsrTensor batches", 29, aspect="entries", dtypes=SPREAD)(partial(group, _EXPRESSIONS))
