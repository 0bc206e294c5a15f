"""Each everyday name against dense NumPy, and against `scipy.sparse.csr_array` where that has it."""

import operator

import numpy as np
import pytest
import scipy.sparse as sp
from support import random_data, summed

import sparsecore as sc
from sparsecore_backends import NumpyBackend

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::scipy.sparse.SparseEfficiencyWarning")

BACKENDS = {
    "numpy": "numpy",
    "compiled": NumpyBackend(tier="compiled"),
    "scipy": "scipy",
    "torch": "torch",
    "example": "example",
}
every_backend = pytest.mark.parametrize("backend", BACKENDS.values(), ids=BACKENDS)


def awkward_matrices(dtype):
    """Yield `CsrData` with duplicates, unsorted rows, stored zeros and empty lines, and then each with a twist."""
    rng = np.random.default_rng(16)
    for shape, entries in [((1, 1), 2), ((3, 4), 0), ((7, 5), 9), ((4, 9), 14), ((6, 6), 30), ((3, 2), 40)]:
        data = random_data(rng, shape, entries, dtype)
        with_nan = np.where(rng.random(entries) < 0.15, np.nan, data.values)
        all_negative = (-1 - abs(data.values)).astype(dtype)
        for values in (data.values, with_nan, all_negative, -all_negative):
            yield sc.CsrData(data.indptr, data.indices, values, shape)


def operands(dtype, backend):
    """Yield two tensors of one shape, and the same two as dense arrays."""
    rng = np.random.default_rng(61)
    for data in awkward_matrices(dtype):
        tensors = [sc.CsrTensor.from_data(x, backend) for x in (data, random_data(rng, data.shape, 12, dtype))]
        yield *tensors, *map(summed, tensors)


def on_host(result, backend=None):
    if isinstance(result, sc.CsrTensor):
        return result.backend.to_host(result.scatter_add())
    if isinstance(result, tuple):
        return np.stack([on_host(part, backend) for part in result])
    if sp.issparse(result):
        return result.toarray()
    return np.asarray(result) if backend is None or isinstance(result, np.generic) else backend.to_host(result)


def assert_agree(got, expected):
    assert got.shape == expected.shape
    np.testing.assert_array_equal(np.isnan(got), np.isnan(expected))
    np.testing.assert_allclose(got[~np.isnan(got)], expected[~np.isnan(got)], rtol=1e-12, atol=1e-12)


def set_diagonal(D, value, k):
    return np.where(np.eye(*D.shape, k, bool), value, D)


def setdiag(S, value, k):
    if -S.shape[0] < k < S.shape[1]:
        S.setdiag(value, k)
    return S


def eliminate_zeros(S):
    S.eliminate_zeros()
    return S


SAME = object()
# For each name: ours; NumPy's on the dense matrices; SciPy's, which may be the SAME line as ours, or None.
NAMES = {
    "toarray": (lambda A, B: A.toarray(), lambda D, E: D, SAME),
    "toarray F": (lambda A, B: A.toarray("F"), lambda D, E: D, SAME),
    "copy": (lambda A, B: A.copy(), lambda D, E: D, SAME),
    "data": (lambda A, B: A.data.sum() if hasattr(A.data, "sum") else A.sum(), lambda D, E: D.sum(), SAME),
    "dot a number": (lambda A, B: A.dot(2), lambda D, E: 2 * D, SAME),
    "multiply a number": (lambda A, B: A.multiply(-3), lambda D, E: -3 * D, SAME),
    "map": (lambda A, B: A.map(lambda v: v * v * v - v), lambda D, E: D**3 - D, None),
    "abs": (lambda A, B: abs(A), lambda D, E: abs(D), SAME),
    "A ** 2": (lambda A, B: A**2, lambda D, E: D**2, SAME),
    "power": (lambda A, B: abs(A).power(1.5), lambda D, E: abs(D) ** 1.5, SAME),
    "sqrt": (lambda A, B: (A + 0).sqrt(), lambda D, E: np.sqrt(D), SAME),
    "log1p": (lambda A, B: (A / 64).log1p(), lambda D, E: np.log1p(D / 64), SAME),
    "sign": (lambda A, B: A.sign(), lambda D, E: np.sign(D), SAME),
    "real": (lambda A, B: A.real, lambda D, E: D.real, SAME),
    "imag": (lambda A, B: A.imag, lambda D, E: D.imag, SAME),
    "np.tanh": (lambda A, B: np.tanh(A), SAME, SAME),
    "np.expm1": (lambda A, B: np.expm1(A / 8), SAME, SAME),
    "np.conj": (lambda A, B: np.conj(A), SAME, SAME),
    "np.abs": (lambda A, B: np.abs(A), SAME, SAME),
    "np.add": (lambda A, B: np.add(A, B), SAME, None),
    "np.sum": (lambda A, B: np.sum(A, axis=0), SAME, SAME),
    "np.mean": (lambda A, B: np.mean(A, axis=1), SAME, SAME),
    "A == 2": (lambda A, B: A == 2, SAME, SAME),
    "A != 0": (lambda A, B: A != 0, SAME, SAME),
    "A == B": (lambda A, B: np.bool(A == B), lambda D, E: np.array_equal(D, E), None),
    "A == A.T.T": (lambda A, B: np.bool(A.T.T.coalesce() == A), lambda D, E: np.array_equal(D, D), None),
    "nonzero": (lambda A, B: A.nonzero(), SAME, SAME),
    "without_zeros": (lambda A, B: A.without_zeros(), lambda D, E: D, lambda S, T: eliminate_zeros(S)),
    "A + 0": (lambda A, B: A + 0, SAME, SAME),
    "sum([A, B])": (lambda A, B: sum([A, B, A]), SAME, SAME),
    "norm": (lambda A, B: A.norm(), lambda D, E: np.linalg.norm(D), lambda S, T: sp.linalg.norm(S)),
    "bmat": (
        lambda A, B: sc.bmat([[A, None, B], [None, A.T, None], [B, None, A]]),
        lambda D, E: sp.block_array([[D, None, E], [None, sp.csr_array(D.T), None], [E, None, D]]).toarray(),
        lambda S, T: sp.bmat([[S, None, T], [None, S.T, None], [T, None, S]]),
    ),
}
for _k in (-9, -2, 0, 1, 9):
    NAMES[f"diagonal {_k}"] = lambda A, B, k=_k: A.diagonal(k), SAME, SAME
    NAMES[f"trace {_k}"] = lambda A, B, k=_k: A.trace(k), SAME, SAME
    NAMES[f"with_diagonal {_k}"] = (
        lambda A, B, k=_k: A.with_diagonal(7, k),
        lambda D, E, k=_k: set_diagonal(D, 7, k),
        lambda S, T, k=_k: setdiag(S, 7, k),
    )
for _order in (1, -1, np.inf, -np.inf, "fro"):
    NAMES[f"norm {_order}"] = lambda A, B, o=_order: A.norm(o), lambda D, E, o=_order: np.linalg.norm(D, o), None

# An absent cell times NaN is 0 in sparse arithmetic and NaN in NumPy's, so these get no NaN.
PRODUCTS = {
    "dot": (lambda A, B: A.dot(B.T), SAME, SAME),
    "dot a dense matrix": (lambda A, B: A.dot(B.T.toarray()), lambda D, E: D @ E.T, SAME),
    "multiply": (lambda A, B: A.multiply(B), lambda D, E: D * E, SAME),
    "multiply rows": (lambda A, B: A.multiply(B.sum(1)[:, None]), lambda D, E: D * E.sum(1)[:, None], SAME),
    "multiply columns": (lambda A, B: A.multiply(B.sum(0)), lambda D, E: D * E.sum(0), SAME),
    "matmat": (lambda A, B: A.matmat(B.T.toarray()), lambda D, E: D @ E.T, None),
    "rmatmat": (lambda A, B: A.rmatmat(B.toarray()), lambda D, E: D.conj().T @ E, None),
    "kron": (lambda A, B: sc.kron(A, B), np.kron, sp.kron),
}

# Complex numbers have no order. SciPy's own results for NaN are not NumPy's.
ORDERED = {
    "maximum": (lambda A, B: A.maximum(B), np.maximum, SAME),
    "minimum": (lambda A, B: A.minimum(B), np.minimum, SAME),
    "maximum with a number": (lambda A, B: A.maximum(-2), lambda D, E: np.maximum(D, -2), SAME),
    "minimum with a number": (lambda A, B: A.minimum(0), lambda D, E: np.minimum(D, 0), SAME),
    "np.maximum": (lambda A, B: np.maximum(0, A), SAME, None),
    "np.floor": (lambda A, B: np.floor(A / 2), SAME, lambda S, T: (S / 2).floor()),
    "A > 0": (lambda A, B: A > 0, SAME, SAME),
    "A >= 2": (lambda A, B: A >= 2, SAME, SAME),
    "A < 0": (lambda A, B: A < 0, SAME, SAME),
    "A <= -2": (lambda A, B: A <= -2, SAME, SAME),
    "1 < A": (lambda A, B: operator.lt(1, A), SAME, SAME),
}
for _axis in (None, 0, 1, -1):
    for _name in ("sum", "mean"):
        NAMES[f"{_name} {_axis}"] = lambda A, B, name=_name, axis=_axis: getattr(A, name)(axis), SAME, SAME
    NAMES[f"count_nonzero {_axis}"] = (
        lambda A, B, axis=_axis: A.count_nonzero(axis),
        lambda D, E, axis=_axis: np.count_nonzero(D, axis),
        SAME,
    )
    for _name in ("max", "min", "argmax", "argmin"):
        ORDERED[f"{_name} {_axis}"] = lambda A, B, name=_name, axis=_axis: getattr(A, name)(axis), SAME, SAME
for _axis in (0, 1):
    for _order in (None, 0, 1, 3, np.inf, -np.inf):
        NAMES[f"norm {_order} along {_axis}"] = (
            lambda A, B, o=_order, axis=_axis: A.norm(o, axis),
            lambda D, E, o=_order, axis=_axis: np.linalg.norm(D, o, axis),
            lambda S, T, o=_order, axis=_axis: sp.linalg.norm(S, o, axis),
        )

EVERYTHING = NAMES | PRODUCTS | ORDERED


@every_backend
@pytest.mark.parametrize("name", EVERYTHING)
def test_a_name_means_what_it_means_on_the_dense_matrix(name, backend):
    ours, dense, _ = EVERYTHING[name]
    for dtype in ("float64",) if name in ORDERED else ("float64", "complex128"):
        for A, B, D, E in operands(dtype, backend):
            if name not in PRODUCTS or not np.isnan(D).any():
                expected = (ours if dense is SAME else dense)(D, E)
                assert_agree(on_host(ours(A, B), A.backend), on_host(expected))


@pytest.mark.parametrize("name", [name for name, (_, _, theirs) in EVERYTHING.items() if theirs is not None])
def test_a_name_means_what_it_means_in_scipy(name):
    ours, _, theirs = EVERYTHING[name]
    for dtype in ("float64",) if name in ORDERED else ("float64", "complex128"):
        for A, B, D, E in operands(dtype, "numpy"):
            if name in NAMES or not np.isnan(D).any():
                expected = (ours if theirs is SAME else theirs)(sp.csr_array(D), sp.csr_array(E))
                assert_agree(on_host(ours(A, B)), on_host(expected))


REDUCTIONS = {name: getattr(np, name) for name in ("sum", "mean", "max", "min", "argmax", "argmin", "count_nonzero")}


def batches(backend):
    """Yield tensors with two leading axes, and their dense arrays."""
    rng = np.random.default_rng(2)
    for shape, entries in [((3, 4), 0), ((5, 4), 9), ((2, 3), 25)]:
        A = sc.CsrTensor.from_data(random_data(rng, shape, entries))
        values = rng.integers(-3, 3, (2, 3, entries)).astype(float)
        D = np.array([[summed(A.with_values(one)) for one in row] for row in values])
        yield A.with_values(values).to_backend(backend), D


@every_backend
@pytest.mark.parametrize("keepdims", [False, True])
@pytest.mark.parametrize("name", REDUCTIONS)
def test_reductions_take_any_axes_of_a_batch(name, keepdims, backend):
    several = [] if name.startswith("arg") else [(-2, -1), (0, 3), (2, 1), (0, 1), (3, 0, 2)]
    for A, D in batches(backend):
        for axis in [None, 0, 1, 2, 3, -2, *several]:
            got = on_host(getattr(A, name)(axis=axis, keepdims=keepdims), A.backend)
            expected = np.asarray(REDUCTIONS[name](D, axis=axis, keepdims=keepdims))
            assert got.dtype == expected.dtype
            assert_agree(got, expected)


ON_A_BATCH = {
    "toarray": (lambda A: A.toarray(), lambda D: D),
    "maps": (lambda A: (abs(A).sqrt() ** 3).log1p() * A.sign(), lambda D: np.log1p(abs(D) ** 1.5) * np.sign(D)),
    "maximum": (lambda A: A.maximum(-A.with_values(A.values[0, 0, :])), lambda D: np.maximum(D, -D[0, 0])),
    "comparison": (lambda A: 1.0 * (A > 0) - (A == -1), lambda D: 1.0 * (D > 0) - (D == -1)),
    "nonzero": (lambda A: A.nonzero(), np.nonzero),
    "without_zeros": (lambda A: A.without_zeros(), lambda D: D),
    "diagonal": (lambda A: A.diagonal(-1), lambda D: D.diagonal(-1, -2, -1)),
    "trace": (lambda A: A.trace(1), lambda D: D.trace(1, -2, -1)),
    "with_diagonal": (lambda A: A.with_diagonal(2 * A.diagonal()), lambda D: D + D * np.eye(*D.shape[-2:])),
    "norm of each": (lambda A: A.norm(1), lambda D: np.linalg.norm(D, 1, (-2, -1))),
    "norm of all": (lambda A: A.norm(), np.linalg.norm),
    "norm across": (lambda A: A.norm(axis=1, keepdims=True), lambda D: np.linalg.norm(D, axis=1, keepdims=True)),
    "kron": (lambda A: sc.kron(A, [[1, 0], [2, 3]]), lambda D: np.kron(D, [[1, 0], [2, 3]])),
    "bmat": (lambda A: sc.bmat([[A, A], [None, -A]]), lambda D: np.block([[D, D], [0 * D, -D]])),
    "to_coo": (lambda A: sc.CsrTensor.from_coo(*A.to_coo(), A.shape[-2:], backend=A.backend), lambda D: D),
}


@every_backend
@pytest.mark.parametrize("name", ON_A_BATCH)
def test_a_batch_gives_the_result_for_each_matrix(name, backend):
    ours, dense = ON_A_BATCH[name]
    for A, D in batches(backend):
        assert_agree(on_host(ours(A), A.backend), on_host(dense(D)))


def test_a_result_stores_only_what_it_says():
    A = sc.CsrTensor.from_csr([0, 4, 6], [2, 0, 2, 1, 1, 1], [1.0, 0.0, 2.0, -1.0, 4.0, -4.0], (2, 3))
    assert A.without_zeros().to_coo()[1].tolist() == [1, 2]
    assert (A > 2).values.tolist() == [1]
    assert A.maximum(sc.eye(2, 3, k=1)).nnz == 5
    both = A.with_values(np.stack([A.values, -A.values])) > 0
    assert (both.indices.tolist(), both.values.tolist()) == ([1, 2], [[0, 1], [1, 0]])
