"""The kernels for subsets, cells and lines against `scipy`, at sizes that reach one thread and several."""

import numpy as np
import pytest
from support import assert_same, random_data

import sparsecore as sc
from sparsecore_backends import NumpyBackend

COMPILED = NumpyBackend(tier="compiled")
SIZES = [((1, 1), 3), ((5, 7), 0), ((9, 4), 30), ((40, 3000), 200), ((3, 900), 70_000), ((4000, 900), 150_000)]

OPERATIONS = {
    "rows by mask": lambda A, rng: A[rng.random(A.shape[0]) < 0.5],
    "repeated rows": lambda A, rng: A[rng.integers(0, A.shape[0], 2 * A.shape[0])],
    "columns by mask": lambda A, rng: A[:, rng.random(A.shape[1]) < 0.5],
    "a few columns": lambda A, rng: A[:, rng.permutation(A.shape[1])[: A.shape[1] // 10]],
    "permuted columns": lambda A, rng: A[:, rng.permutation(A.shape[1])],
    "repeated columns": lambda A, rng: A[:, rng.integers(0, A.shape[1], A.shape[1])],
    "filter": lambda A, rng: A.filter(rng.random(A.nnz) < 0.3),
    "the last entry": lambda A, rng: A.filter(np.arange(A.nnz) == A.nnz - 1),
    "cells": lambda A, rng: A[rng.integers(0, A.shape[0], 9000), rng.integers(0, A.shape[1], 9000)],
    "intersection": lambda A, rng: A * A[rng.permutation(A.shape[0])],
    "row sums": lambda A, rng: A.sum(-1),
    "column sums": lambda A, rng: A.sum(-2),
    "scaling": lambda A, rng: A * rng.normal(size=A.shape[1]) * rng.normal(size=(A.shape[0], 1)),
}


@pytest.mark.parametrize("canonical", [False, True])
@pytest.mark.parametrize("operation", OPERATIONS.values(), ids=OPERATIONS)
def test_the_result_is_that_of_the_plain_tier(operation, canonical):
    def run(data, backend):
        A = sc.CsrTensor.from_data(data, backend)
        return operation(A.coalesce() if canonical else A, np.random.default_rng(1))

    for shape, entries in SIZES:
        data = random_data(np.random.default_rng(0), shape, entries)
        assert_same(run(data, COMPILED), run(data, "scipy"))


@pytest.mark.parametrize("name", ["repeated rows", "columns by mask", "permuted columns", "repeated columns", "filter"])
def test_with_autodiff_the_kernels_report_the_entries_numbers(name):
    data = random_data(np.random.default_rng(0), (4000, 900), 150_000)
    got, expected = (
        OPERATIONS[name](sc.CsrTensor.from_data(data, backend), np.random.default_rng(1))
        for backend in ("torch", "scipy")
    )
    assert_same(got.to_backend("scipy"), expected)


@pytest.mark.parametrize("canonical", [False, True])
def test_the_transposed_vector_product_counts_each_entry_once(canonical):
    for shape, entries in [*SIZES, ((300, 12), 1500)]:
        rng = np.random.default_rng(0)
        A, y = sc.CsrTensor.from_data(random_data(rng, shape, entries), COMPILED), rng.normal(size=shape[0])
        expected = A.to_scipy().T @ y
        np.testing.assert_allclose((A.coalesce() if canonical else A).rmatvec(y), expected, atol=1e-10)
