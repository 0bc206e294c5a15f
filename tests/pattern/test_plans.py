"""Inspecting and releasing the plans that a pattern caches."""

import gc
import tracemalloc

import numpy as np
import pytest
from support import assert_same, random_tensor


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
