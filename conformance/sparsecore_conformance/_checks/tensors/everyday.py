"""The operations that mean what they mean on the dense matrix. `groups.py` lists the operands."""

from __future__ import annotations

import sparsecore as sc
from sparsecore.toolkit import Array

from ..._engine.calling import On, Results, Shape, Tensor
from ..catalogue import SPREAD
from ..groups import gradient_group, result_group

_ORDERED = ("float32", "bfloat16")
# Roots and quotients round, and libraries differ in the last bit.
_ROUNDING = 4

exact = result_group("CsrTensor everyday", 39, dtypes=SPREAD)


@exact
def to_array(batch: Tensor) -> Array:
    return batch.toarray()


@exact
def mapped(S: Tensor) -> Tensor:
    return S.map(lambda values: values * values)


@exact
def compared(S: Tensor, batch: Tensor) -> Results:
    return S == 1.5, batch != 0, S.coalesce() == S, S == 2 * S


@exact
def nonzeros(S: Tensor) -> Results:
    return (
        S.nonzero(),
        (S - S.tril()).without_zeros(),
        S.count_nonzero(keepdims=True),
        S.count_nonzero(0),
        S.count_nonzero(1),
    )


@exact
def diagonals(S: Tensor) -> Results:
    return S.diagonal(1), S.trace(-1), S.with_diagonal(3, 1)


@exact
def kronecker_product(S: Tensor, W: Tensor) -> Tensor:
    return sc.kron(S, W)


@exact
def blocks(S: Tensor, U: Tensor, W: Tensor) -> Tensor:
    return sc.bmat([[S, None, U], [None, W, None]])


@exact
def bands(x: Array, on: On) -> Tensor:
    return sc.diags([x, x], [-1, 1], **on)


@exact
def slots(rows: Array, indices: Array, shape: Shape, on: On) -> Results:
    return tuple(sc.Assembler(rows, indices, shape, sum_duplicates=merged, **on).slots for merged in (True, False))


rounded = result_group("CsrTensor everyday", 39, "rounded", SPREAD, slack=_ROUNDING)


@rounded
def powers(S: Tensor) -> Tensor:
    return (S**2).sign()


@rounded
def means(S: Tensor, batch: Tensor) -> Results:
    return S.mean(), S.mean(0), batch.mean(-1, keepdims=True)


ordered = result_group("CsrTensor everyday", 39, "ordered", _ORDERED, slack=_ROUNDING)


@ordered
def roots(S: Tensor) -> Tensor:
    return abs(S).sqrt().log1p()


@ordered
def norms(S: Tensor) -> Results:
    return S.norm(), S.norm(1, 0), S.norm(axis=1)


@ordered
def spreads(S: Tensor, batch: Tensor) -> Results:
    return () if 0 in S.shape else (S.var(0), S.std(keepdims=True), batch.var(-1))


@ordered
def larger_cells(S: Tensor, U: Tensor) -> Tensor:
    return S.maximum(U).minimum(1.25)


@ordered
def inequalities(S: Tensor, batch: Tensor) -> Results:
    return S > 0, batch <= -1


@ordered
def extrema(S: Tensor, batch: Tensor) -> Results:
    if 0 in S.shape:
        return ()
    return S.max(), S.argmin(keepdims=True), S.min(0), S.argmax(0), batch.max(-1), batch.argmin(-1)


# None of these has a kink or a tie at the values that are drawn.
gradients = gradient_group("CsrTensor gradients", "everyday", ("float32", "complex128"))
for _function in (to_array, mapped, kronecker_product, blocks, bands):
    gradients(_function)


@gradients
def variances(S: Tensor) -> Tensor:
    result: Tensor = S * S.var(1, keepdims=True)
    return result


@gradients
def diagonal_of_means(S: Tensor) -> Tensor:
    return S.with_diagonal(S.mean(1)[: min(S.shape)])
