"""`StructuredTensor` and `einsum`, which use little of a backend but its namespace."""

from __future__ import annotations

from functools import partial

from .catalogue import SPREAD, check
from .frontend import group
from .gradients import gradient_cases

# A diagonal matrix, a copy tensor with weights, and a tensor of rank 3 whose first and last axes agree.
_TENSORS = {
    "D": "sc.StructuredTensor.from_diagonal(x, **on)",
    "E": "sc.StructuredTensor.from_diagonal(y, 3, **on)",
    "F": "sc.StructuredTensor((*G.shape, G.shape[0]), (7, 3, 7), G, **on)",
}
_GROUPS = {
    ("methods", 32): [
        "({F}, {F}.to_dense(), {E}.to_dense(), {F}.conj(), {F}.permute_logical((1, 2, 0)))",
        "({D}.to_csr(), sc.StructuredTensor.from_dense(G.mT, **on).to_csr(), {F}.with_payload_like(G + G))",
        "({F}.zero_tangent(), {F}.accumulate_tangent({F}.seed_cotangent()), restored({F}), deepcopy({E}))",
        "((t := {E}).to_memory_space_async(t.memory_space), t.is_ready())",
        "(S @ {D}, sc.StructuredTensor.from_diagonal(y, **on) @ S)",
    ],
    ("einsum", 33): [
        "(sc.einsum('ijk,klm', {E}, {E}), sc.einsum('ijk,jl,kab->lib', {F}, {D}, {E}))",
        "(sc.einsum('iji->j', {F}), sc.einsum('ii', {D}), sc.einsum('ii', {D}).to_dense(), sc.einsum('ijk->k', {F}))",
        "(sc.einsum('ijk,jl->lki', {F}, X), sc.einsum('ijk,kj,jl->il', {F}, G, X))",
        "(sc.einsum('ab,bc->ca', {D}, X), sc.einsum('...i,i,->...', {F}, y, 2))",
        "sc.einsum('ii,ijk->jk', G @ G.mT, {E}.set_preferred_compute_device(G.device))",
    ],
}
_GRADIENTS = [
    "{F}.permute_logical((1, 2, 0)).conj().to_dense()",
    "{D}.accumulate_tangent({D}).to_csr()",
    "S @ {D}",
    "sc.einsum('ijk,jl,kab->lib', {F}, {D}, {E}).payload",
    "sc.einsum('ii,ijk->', G @ G.mT, {E}).payload",
]

for (_aspect, _rule), _expressions in _GROUPS.items():
    _spelled = [expression.format(**_TENSORS) for expression in _expressions]
    check("StructuredTensor", _rule, aspect=_aspect)(partial(group, _spelled))
check("StructuredTensor", 28, aspect="gradients", dtypes=SPREAD, needs="vjp")(
    partial(gradient_cases, [expression.format(**_TENSORS) for expression in _GRADIENTS])
)
