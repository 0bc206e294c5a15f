"""`StructuredTensor` and `einsum`, which use little of a backend but its namespace."""

from __future__ import annotations

from copy import deepcopy
from typing import Any, TypeAlias

import sparsecore as sc
from sparsecore.toolkit import Array

from ..._engine.calling import Namespace, On, Results, Tensor
from ..._engine.helpers import restored
from ..._engine.target import Ops
from ..catalogue import SPREAD
from ..groups import gradient_group, result_group

Structured: TypeAlias = sc.StructuredTensor[Any]


def _diagonal(vector: Array, on: On) -> Structured:
    return sc.StructuredTensor.from_diagonal(vector, **on)


def _copy_tensor(weights: Array, on: On) -> Structured:
    """Return the tensor of rank 3 that holds `weights` on its diagonal."""
    return sc.StructuredTensor.from_diagonal(weights, 3, **on)


def _tied(matrix: Array, on: On) -> Structured:
    """Return a tensor of rank 3 whose first and last axes agree."""
    rows, columns = matrix.shape
    return sc.StructuredTensor((rows, columns, rows), (7, 3, 7), matrix, **on)


methods = result_group("StructuredTensor", 32, aspect="methods")


@methods
def views(y: Array, G: Array, on: On) -> Results:
    tied = _tied(G, on)
    return tied, tied.to_dense(), _copy_tensor(y, on).to_dense(), tied.conj(), tied.permute_logical((1, 2, 0))


@methods
def conversions(xp: Namespace, x: Array, G: Array, on: On) -> Results:
    dense: Structured = sc.StructuredTensor.from_dense(G.mT, **on)
    return _diagonal(x, on).to_csr(), dense.to_csr(), _tied(G, on).with_payload_like(xp.add(G, G))


@methods
def tangents_and_copies(ops: Ops, y: Array, G: Array, on: On) -> Results:
    tied = _tied(G, on)
    accumulated = tied.accumulate_tangent(tied.seed_cotangent())
    return tied.zero_tangent(), accumulated, restored(ops, tied), deepcopy(_copy_tensor(y, on))


@methods
def move_to_its_own_space(y: Array, on: On) -> Results:
    tensor = _copy_tensor(y, on)
    return tensor.to_memory_space_async(tensor.memory_space), tensor.is_ready()


@methods
def products_with_csr(S: Tensor, x: Array, y: Array, on: On) -> Results:
    return S @ _diagonal(x, on), _diagonal(y, on) @ S


einsum = result_group("StructuredTensor", 33, aspect="einsum")


@einsum
def structured_operands(x: Array, y: Array, G: Array, on: On) -> Results:
    two = sc.einsum("ijk,klm", _copy_tensor(y, on), _copy_tensor(y, on))
    three = sc.einsum("ijk,jl,kab->lib", _tied(G, on), _diagonal(x, on), _copy_tensor(y, on))
    return two, three


@einsum
def traces_and_sums(x: Array, G: Array, on: On) -> Results:
    tied = _tied(G, on)
    trace = sc.einsum("ii", _diagonal(x, on))
    return sc.einsum("iji->j", tied), trace, trace.to_dense(), sc.einsum("ijk->k", tied)


@einsum
def dense_operands(X: Array, G: Array, on: On) -> Results:
    tied = _tied(G, on)
    return sc.einsum("ijk,jl->lki", tied, X), sc.einsum("ijk,kj,jl->il", tied, G, X)


@einsum
def diagonal_and_ellipsis(x: Array, y: Array, X: Array, G: Array, on: On) -> Results:
    return sc.einsum("ab,bc->ca", _diagonal(x, on), X), sc.einsum("...i,i,->...", _tied(G, on), y, 2)


@einsum
def on_a_preferred_device(xp: Namespace, y: Array, G: Array, on: On) -> Structured:
    tensor = _copy_tensor(y, on).set_preferred_compute_device(G.device)
    return sc.einsum("ii,ijk->jk", xp.matmul(G, G.mT), tensor)


gradients = gradient_group("StructuredTensor", "gradients", dtypes=SPREAD)


@gradients
def permuted_conjugate(G: Array, on: On) -> Array:
    return _tied(G, on).permute_logical((1, 2, 0)).conj().to_dense()


@gradients
def accumulated_as_csr(x: Array, on: On) -> Tensor:
    return _diagonal(x, on).accumulate_tangent(_diagonal(x, on)).to_csr()


@gradients
def scaled_columns(S: Tensor, x: Array, on: On) -> Tensor:
    return S @ _diagonal(x, on)


@gradients
def einsum_of_three(x: Array, y: Array, G: Array, on: On) -> Array:
    return sc.einsum("ijk,jl,kab->lib", _tied(G, on), _diagonal(x, on), _copy_tensor(y, on)).payload


@gradients
def einsum_to_a_scalar(y: Array, G: Array, on: On) -> Array:
    return sc.einsum("ii,ijk->", G @ G.mT, _copy_tensor(y, on)).payload
