"""`topk`, of a matrix and of a product, against a sort of each dense row."""

import tracemalloc

import numpy as np
import pytest
import torch
from support import assert_same, random_tensor, summed

import sparsecore as sc
from sparsecore._csr.selecting import largest
from sparsecore_backends import NumpyBackend

BACKENDS = {"compiled": NumpyBackend(tier="compiled"), "scipy": "scipy", "torch": "torch", "example": "example"}


def stored(A):
    return summed(A.with_values(A.backend.from_host(np.ones(A.nnz), None))) > 0


def by_sorting(dense, is_stored, k):
    cells = []
    for row, (numbers, marks) in enumerate(zip(np.where(np.isnan(dense), np.inf, dense), is_stored, strict=True)):
        cells += [(row, column) for column in sorted(np.flatnonzero(marks), key=lambda at: -numbers[at])[:k]]
    rows, columns = np.array(cells, int).reshape(-1, 2).T
    return sc.CsrTensor.from_coo(rows, columns, dense[rows, columns], dense.shape)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("k", [0, 1, 4, 33, 10**12])
@pytest.mark.parametrize("nnz", [0, 90, 3000])
def test_ties_zeros_negatives_and_duplicates(nnz, k, backend):
    A = random_tensor(0, (20, 150), nnz, backend=BACKENDS[backend])
    assert_same(A.topk(k), by_sorting(summed(A), stored(A), k))
    assert_same(A.topk(k, axis=0), by_sorting(summed(A).T, stored(A).T, k).T)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("k", [0, 1, 4, 33, 10**12])
@pytest.mark.parametrize(("columns", "nnz"), [(70, 0), (70, 900), (1500, 900), (1500, 60)])
def test_a_product_gives_the_top_of_the_whole_one(monkeypatch, columns, nnz, k, backend):
    monkeypatch.setattr(largest, "_BLOCK_TERMS", 50)
    A = random_tensor(0, (25, 40), 120, backend=BACKENDS[backend])
    B = random_tensor(1, (40, columns), nnz, backend=BACKENDS[backend])
    assert_same(A.sparse_matmul(B, topk=k), by_sorting(summed(A) @ summed(B) + 0.0, stored(A) @ stored(B), k))


@pytest.mark.parametrize("backend", ["compiled", "scipy"])
@pytest.mark.parametrize("columns", [100, 2000])
def test_nan_counts_as_infinity_and_minus_infinity_as_an_entry(backend, columns):
    rng = np.random.default_rng(0)
    dense = np.zeros((40, columns))
    dense[:, :100] = rng.choice([np.nan, np.inf, -np.inf, -1, 2, 0], (40, 100), p=[0.02, 0.02, 0.6, 0.03, 0.03, 0.3])
    A = sc.CsrTensor.from_dense(dense, backend=BACKENDS[backend])
    for k in (3, 12):
        assert_same(A.topk(k), by_sorting(dense, dense != 0, k))
        assert_same(sc.eye(40, backend=A.backend).sparse_matmul(A, topk=k), by_sorting(dense, dense != 0, k))


@pytest.mark.parametrize("backend", ["numpy", "torch"])
def test_each_matrix_of_a_batch_keeps_its_own(backend):
    dense = np.random.default_rng(0).standard_normal((2, 3, 4, 6))
    A = sc.CsrTensor.from_dense(dense, backend=backend)
    expected = np.where(dense >= np.sort(dense)[..., -2:-1], dense, 0)
    np.testing.assert_array_equal(A.topk(2).to_dense(), expected)
    np.testing.assert_array_equal(sc.eye(4, backend=backend).sparse_matmul(A, topk=2).to_dense(), expected)


def test_gradients_reach_the_entries_that_were_kept():
    generator = torch.Generator().manual_seed(0)
    left, right = (torch.rand(shape, generator=generator, requires_grad=True) for shape in ((5, 4), (4, 7)))
    A, B = map(sc.CsrTensor.from_dense, (left, right))
    ours = A.sparse_matmul(B, topk=2).values.square().sum() + B.topk(3).values.sum()
    theirs = (left @ right).topk(2).values.square().sum() + right.topk(3).values.sum()
    torch.testing.assert_close(torch.autograd.grad(ours, (left, right)), torch.autograd.grad(theirs, (left, right)))


def test_a_product_is_never_stored():
    A = sc.CsrTensor.from_dense(np.random.default_rng(0).random((3000, 3)))
    B = A.T
    A.sparse_matmul(B, topk=5)
    tracemalloc.start()
    try:
        assert A.sparse_matmul(B, topk=5).nnz == 15_000
        assert tracemalloc.get_traced_memory()[1] < 200 * 15_000
    finally:
        tracemalloc.stop()


def test_masks_and_a_very_wide_matrix():
    assert (sc.CsrTensor.from_dense([[1, 2, 3]]) > 1).topk(1).toarray().tolist() == [[False, True, False]]
    wide = sc.CsrTensor.from_coo([0, 0], [5, 2**40], [1.0, 2.0], (1, 2**41), backend=BACKENDS["compiled"])
    assert sc.eye(1, backend=wide.backend).sparse_matmul(wide, topk=1).indices.tolist() == [2**40]


_A = sc.eye(3)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: _A.topk(-1), sc.OptionError, "k must be 0 or more"),
        (lambda: _A.topk(1.5), sc.DTypeError, "k must be an integer"),
        (lambda: _A.topk(1, dim=0), sc.DTypeError, "axis="),
        (lambda: sc.diag(np.ones((2, 3))).topk(1, 0), sc.ShapeError, "along rows or columns"),
        (lambda: (1j * _A).topk(1), sc.DTypeError, "complex"),
        (lambda: _A.sparse_matmul(1j * _A, topk=1), sc.DTypeError, "complex"),
        (lambda: _A.sparse_matmul(sc.eye(2), topk=1), sc.ShapeError, "sparse_matmul"),
        (lambda: (_A > 0).sparse_matmul(_A > 0, topk=1), sc.DTypeError, "rank it by counts"),
    ],
)
def test_bad_input_names_its_cause(call, error, message):
    with pytest.raises(error, match=message):
        call()
