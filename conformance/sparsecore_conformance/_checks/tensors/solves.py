"""Iterative solves, which run on the backend's own products. `groups.py` lists the operands."""

from __future__ import annotations

from typing import Any

import sparsecore as sc
from sparsecore.toolkit import Array

from ..._engine.calling import Namespace, Results, Tensor
from ..._engine.helpers import served
from ..groups import gradient_group, result_group

_DTYPES = ("float32", "complex128")
# In ulps. The matrices are so well conditioned that the error is little more than the residual.
_RESIDUAL, _SLACK = 16, 256


def _definite(S: Tensor) -> Tensor:
    gram: Tensor = S @ S.H
    return gram + 64 * sc.eye(S.shape[0], backend=S.backend, device=S.device, dtype=S.dtype)


def _rtol(xp: Namespace, S: Tensor) -> float:
    return _RESIDUAL * float(xp.finfo(S.dtype).eps)


results = result_group("CsrTensor solve", 42, dtypes=_DTYPES, slack=_SLACK)
gradients = gradient_group("CsrTensor gradients", "solve", _DTYPES)


@results
def by_conjugate_gradients(xp: Namespace, S: Tensor, Y: Array) -> Array:
    return sc.linalg.solve(_definite(S), Y, sc.linalg.CG(_rtol(xp, S)))


@results
@gradients
def by_bicgstab(xp: Namespace, S: Tensor, y: Array) -> Array:
    A = _definite(S)
    return sc.linalg.solve(A + A.tril(-1), y, sc.linalg.BiCGStab(_rtol(xp, S)))


@result_group("csr_conjugate_gradient", 42, dtypes=_DTYPES, needs="csr_conjugate_gradient", slack=_SLACK)
def fused_iteration(ops: Any, xp: Namespace, oracle: bool, S: Tensor, Y: Array) -> Results:
    A, rtol = _definite(S), _rtol(xp, S)
    if not A.nnz:
        return ()
    if oracle:
        return (sc.linalg.solve(A, Y, sc.linalg.CG(rtol)),) * 2
    bounds = xp.multiply(xp.max(xp.abs(Y), axis=0), rtol)
    return tuple(
        served(ops.csr_conjugate_gradient, A.handle, A.values, Y, weights, given, 100)[0]
        for weights, given in ((None, bounds), (xp.divide(1.0, xp.abs(A.diagonal())), xp.broadcast_to(bounds, Y.shape)))
    )
