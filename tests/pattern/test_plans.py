"""Inspecting and releasing the plans that a pattern caches."""

import gc
import tracemalloc

import numpy as np
import pytest
from support import assert_same, random_tensor, summed


def work(a):
    x = a.backend.from_host(np.ones(a.shape[0]), None)
    return a.backend.to_host(a.transpose_matmul(x) + a @ x), a.T, a.coalesce(), a.backend.to_host(a.sum(0))


@pytest.mark.parametrize("backend", ["numpy", "scipy"])
def test_plan_nbytes_is_what_releasing_frees(backend):
    a = random_tensor(0, (20_000, 20_000), 200_000, backend=backend)
    work(random_tensor(1, (20_000, 20_000), 200_000, backend=backend))
    assert a.plan_nbytes == 0
    tracemalloc.start()
    try:
        work(a)
        gc.collect()
        reported, held = a.plan_nbytes, tracemalloc.get_traced_memory()[0]
        a.release_plans()
        left = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert reported == pytest.approx(held, rel=0.01)
    assert a.plan_nbytes == 0
    assert left < reported / 100


@pytest.mark.parametrize("backend", ["numpy", "torch", "example", "reference"])
def test_released_plans_are_built_again(backend):
    a = random_tensor(0, (30, 30), 200, backend=backend)
    before, twin = work(a), a * 2
    assert twin.plan_nbytes == a.plan_nbytes > 0
    twin.release_plans()
    assert a.plan_nbytes == 0
    for got, expected in zip(work(a), before, strict=True):
        assert_same(got, expected)
    assert_same(work(a)[0], summed(a).sum(0) + summed(a).sum(1))


@pytest.mark.parametrize("backend", ["numpy", "scipy", "torch"])
def test_the_frontend_keeps_no_twin_of_a_backends_plan(backend):
    a = random_tensor(0, (50, 50), 20_000, backend=backend)
    x = a.backend.from_host(np.ones(50), None)
    a.transpose_matmul(x), a.T, a.sum(1), a.to_coo(), a.is_canonical
    # The rows, the permutation and the transpose's columns, at 4 bytes each.
    assert a.plan_nbytes / a.nnz == pytest.approx(12, abs=0.1)
    a.to_dense(duplicates="last"), a.coalesce()
    # One slot for each entry, which are visible, and the 2,500 cells.
    assert a.plan_nbytes / a.nnz == pytest.approx(12 + 4 + 1 + 0.5, abs=0.1)
