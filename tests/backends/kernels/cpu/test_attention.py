"""The fused kernels of attention, in each layout, against torch's dense operations in double precision."""

import tracemalloc

import numpy as np
import pytest
import torch
from support import random_tensor

import sparsecore as sc


def window(rows, reach):
    return sc.CsrTensor.from_dense(torch.ones(rows, rows + 5).tril(2).triu(-reach))


def graph():
    """It has duplicates, unsorted rows and empty ones."""
    return random_tensor(0, (70, 50), 260, backend="torch")


def operands(A, heads, width, value_width, dtype):
    """Heads come after the rows in memory, as a projection leaves them."""
    generator, (rows, columns) = torch.Generator().manual_seed(0), A.shape
    shapes = (rows, width), (columns, width), (columns, value_width), (rows, value_width)
    return [torch.randn(n, heads, w, generator=generator).to(dtype).transpose(0, 1) for n, w in shapes]


def definition(A, q, k, v):
    counts = A.with_values(torch.ones(A.nnz, dtype=q.dtype)).to_dense()
    powers = (q @ k.mT / q.shape[-1] ** 0.5).exp() * counts
    return powers / powers.sum(-1, keepdim=True).clamp(min=1e-300) @ v


def result_and_gradients(function, *operands):
    *leaves, upstream = operands
    leaves = [leaf.detach().requires_grad_() for leaf in leaves]
    result = function(*leaves)
    return result.detach(), *torch.autograd.grad(result, leaves, upstream)


def is_tiled(A):
    return any(str(name).startswith("tiles") and plan for name, plan in A.handle.cache.items())


@pytest.mark.parametrize(
    ("tiled", "heads", "width", "value_width", "dtype"),
    [
        (False, 8, 16, 48, torch.float32),
        (False, 4, 3, 2, torch.float32),
        (False, 6, 64, 30, torch.float32),
        (False, 3, 21, 5, torch.float64),
        (False, 4, 16, 16, torch.bfloat16),
        (True, 3, 32, 13, torch.float32),
        (True, 2, 3, 2, torch.float32),
        (True, 1, 5, 20, torch.float64),
        (True, 2, 16, 16, torch.float16),
    ],
)
def test_results_and_gradients_equal_the_dense_ones(tiled, heads, width, value_width, dtype):
    A = window(75, 41) if tiled else graph()
    given = operands(A, heads, width, value_width, dtype)
    expected = result_and_gradients(lambda *leaves: definition(A, *leaves), *(one.double() for one in given))
    for found, exact in zip(result_and_gradients(A.attention, *given), expected, strict=True):
        assert found.dtype == dtype
        tolerance = torch.finfo(dtype).eps * (1 if dtype.itemsize == 2 else 16)
        torch.testing.assert_close(found.double(), exact, rtol=0, atol=tolerance * exact.abs().max())
    assert is_tiled(A) == tiled


@pytest.mark.parametrize("number", [np.nan, np.inf])
@pytest.mark.parametrize("which", range(4), ids=["q", "k", "v", "grad"])
def test_what_is_not_finite_changes_no_bit_that_it_has_no_part_in(which, number):
    A = window(75, 41)
    given = operands(A, 2, 3, 2, torch.float32)
    clean = result_and_gradients(A.attention, *given)
    given[which][0, 60 if which in (1, 2) else 5, 1] = number
    allowed = A.to_dense() != 0
    rows = allowed[:, 60] if which in (1, 2) else torch.arange(75) == 5
    columns = allowed[rows].any(0)
    found = result_and_gradients(A.attention, *given)
    for one, before, touched in zip(found, clean, (rows, rows, columns, columns), strict=True):
        assert torch.equal(one[0, ~touched], before[0, ~touched])
        assert torch.equal(one[1], before[1])
    assert not found[1][0, rows].isfinite().all()


@pytest.mark.parametrize("make", [graph, lambda: window(75, 41)])
def test_huge_scores_pick_one_value_and_leave_finite_gradients(make):
    A = make()
    q, k, v, upstream = operands(A, 4, 3, 2, torch.float32)
    result, _, _, of_v = found = result_and_gradients(A.attention, 1e12 * q, k, v, upstream)
    allowed = A.with_values(torch.ones(A.nnz)).to_dense() != 0
    winners = (q @ k.mT).masked_fill(~allowed, -np.inf).argmax(-1)
    weights = torch.nn.functional.one_hot(winners, A.shape[1]) * allowed.any(1, keepdim=True).float()
    torch.testing.assert_close((result, of_v), (weights @ v, weights.mT @ upstream))
    assert all(one.isfinite().all() for one in found)


@pytest.mark.parametrize(
    "make", [lambda: random_tensor(0, (900, 900), 200_000, backend="torch"), lambda: window(900, 300)]
)
def test_a_training_step_stores_nothing_for_each_entry_and_its_bits_ignore_the_threads(make):
    A = make()
    given = operands(A, 4, 3, 2, torch.float32)
    expected = result_and_gradients(A.attention, *given)
    sc.set_num_threads(1)
    tracemalloc.start()
    try:
        found = result_and_gradients(A.attention, *given)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert all(map(torch.equal, found, expected))
    # One score for each entry and head would be 16 bytes.
    assert peak < 6 * A.nnz
