"""The kernels of a training step against torch's dense operations, at sizes that reach each of their routes."""

import tracemalloc

import numpy as np
import pytest
import torch
from support import random_data, whole_numbers

import sparsecore as sc

HALVES = [torch.bfloat16, torch.float16]


def with_lengths(lengths, columns, values=None):
    indices = np.random.default_rng(0).integers(0, columns, sum(lengths))
    return sc.CsrTensor.from_csr(np.cumsum([0, *lengths]), indices, values, (len(lengths), columns), backend="torch")


def whole_tensor(rng, *shape):
    return torch.from_numpy(whole_numbers(rng, shape, "float32"))


@pytest.mark.parametrize("width", [1, 5, 16, 37, 70])
@pytest.mark.parametrize("op", ["max", "min"])
def test_the_gradient_of_an_extreme_goes_to_the_first_winner(op, width):
    rng, lengths = np.random.default_rng(0), [*range(30), 0, 100] * 12
    values, x = (whole_tensor(rng, *shape).requires_grad_() for shape in ([sum(lengths)], [50, width]))
    a, upstream = with_lengths(lengths, 50, values), whole_tensor(rng, len(lengths), width)
    rows = []
    for terms in (values[:, None] * x[a.indices]).split(lengths):
        winners = getattr(np, f"arg{op}")(terms.detach().numpy(), axis=0) if len(terms) else None
        rows.append(terms[winners, range(width)] if len(terms) else torch.zeros(width))
    got, expected = (torch.autograd.grad(y, (values, x), upstream) for y in (a.matmul(x, reduce=op), torch.stack(rows)))
    torch.testing.assert_close(got, expected, rtol=0, atol=0)


def test_an_infinite_gradient_reaches_only_the_winner():
    values, x = torch.tensor([1.0, 2.0], requires_grad=True), torch.ones(2, 32, requires_grad=True)
    y = sc.CsrTensor.from_csr([0, 2], [0, 1], values, (1, 2)).matmul(x, reduce="max")
    y.backward(torch.full_like(y, torch.inf))
    assert values.grad.tolist() == [0, torch.inf]
    assert x.grad.tolist() == [[0] * 32, [torch.inf] * 32]


@pytest.mark.parametrize("width", [1, 7, 128])
@pytest.mark.parametrize("dtype", HALVES)
def test_half_precision_is_summed_in_float32_and_rounded_once(dtype, width):
    rng = np.random.default_rng(0)
    a = sc.CsrTensor.from_data(random_data(rng, (40, 300), 9000, "float32"), "torch")
    x, y = (16 * whole_tensor(rng, size, width) + 1 for size in (300, 40))
    x[0, 0], x[1, -1] = torch.nan, torch.inf
    for operation in (lambda a, x, y: a @ x, lambda a, x, y: y.T @ a, lambda a, x, y: a.sampled_matmul(y, x.T).values):
        got = operation(a.astype(dtype), x.to(dtype), y.to(dtype))
        torch.testing.assert_close(got, operation(a, x, y).to(dtype), rtol=0, atol=0, equal_nan=True)


def test_half_precision_is_not_copied():
    a, x = with_lengths([3] * 2000, 2000).astype(torch.bfloat16), torch.ones(2000, 128, dtype=torch.bfloat16)
    a @ x
    with torch.profiler.profile(profile_memory=True) as profile:
        tracemalloc.start()
        result = a @ x
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    by_torch = sum(max(0, event.self_cpu_memory_usage) for event in profile.events())
    assert peak + by_torch < 1.2 * result.nbytes


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, *HALVES])
def test_softmax_and_its_gradient_at_every_row_length(dtype):
    lengths, generator = [*range(70), 0, 1000], torch.Generator().manual_seed(0)
    scores, upstream = torch.randn(2, 3, sum(lengths), generator=generator, dtype=torch.float64).to(dtype)
    scores, exact = (4 * scores).requires_grad_(), (4 * scores).double().requires_grad_()
    got = with_lengths(lengths, 9, scores).softmax().values
    expected = torch.cat([row.softmax(-1) for row in exact.split(lengths, -1)], -1)
    eps = torch.finfo(dtype).eps
    # The difference from the largest score is rounded, and the exponential magnifies that.
    tolerance = {"rtol": eps, "atol": 1e-7} if dtype in HALVES else {"rtol": 32 * eps, "atol": 0}
    torch.testing.assert_close(got.double(), expected, **tolerance)
    gradients = (torch.autograd.grad(y, x, upstream.to(y.dtype))[0] for y, x in ((got, scores), (expected, exact)))
    torch.testing.assert_close(*(gradient.double() for gradient in gradients), rtol=0, atol=8 * eps)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_exponential_is_accurate_down_to_subnormal_weights(dtype):
    limits = np.finfo(dtype)
    gaps = np.linspace(-40, np.log(float(limits.smallest_subnormal)) - 5, 5001).astype(dtype)
    scores = torch.from_numpy(np.c_[np.zeros_like(gaps), gaps].ravel())
    weights = with_lengths([2] * len(gaps), 9, scores).softmax().values[1::2].numpy()
    np.testing.assert_allclose(weights, np.exp(gaps.astype(float)), rtol=2 * limits.eps, atol=limits.smallest_subnormal)


@pytest.mark.parametrize("leading", [(600,), (300, 1), (3, 91), (0, 4)])
def test_a_sparse_linear_layer_matches_the_dense_one(leading):
    rng = np.random.default_rng(0)
    w = sc.CsrTensor.from_data(random_data(rng, (1500, 1300), 50_000, "float32"), "torch").coalesce()
    values, x = w.values.clone().requires_grad_(), whole_tensor(rng, *leading, 1300).requires_grad_()
    w, upstream = w.with_values(values), whole_tensor(rng, *leading, 1500)
    got, expected = ((y, *torch.autograd.grad(y, (values, x), upstream)) for y in (x @ w.T, x @ w.to_dense().T))
    torch.testing.assert_close(got, expected, rtol=0, atol=0)


@pytest.mark.parametrize("shape", [(50, 40, 3), (9, 1, 40, 1), (2, 0, 40, 3)])
def test_leading_axes_of_the_dense_operand_make_one_product(shape):
    calls = []

    class Counting(type(sc.get_backend("torch"))):
        def csr_matmul(self, *arguments):
            calls.append(arguments)
            return super().csr_matmul(*arguments)

    rng = np.random.default_rng(0)
    a, x = sc.CsrTensor.from_data(random_data(rng, (30, 40), 200, "float32"), Counting()), whole_tensor(rng, *shape)
    torch.testing.assert_close(a @ x, a.toarray() @ x, rtol=0, atol=0)
    torch.testing.assert_close(x.mT @ a.T, x.mT @ a.toarray().T, rtol=0, atol=0)
    assert len(calls) <= 2


def test_a_folded_product_is_contiguous_and_has_memory_of_its_own():
    a = with_lengths([3] * 6, 5)
    stacked = a @ torch.ones(3, 5, 4, requires_grad=True)
    assert stacked.is_contiguous()
    assert not stacked.detach_().requires_grad


@pytest.mark.parametrize("op", ["sum", "max"])
def test_a_folded_product_has_the_gradients_of_a_loop(op):
    rng = np.random.default_rng(0)
    values, x = (whole_tensor(rng, *shape).requires_grad_() for shape in ([900], [2, 7, 20, 3]))
    a, upstream = with_lengths([30] * 30, 20, values), whole_tensor(rng, 2, 7, 30, 3)
    looped = torch.stack([a.matmul(matrix, reduce=op) for matrix in x.flatten(0, 1)]).view(upstream.shape)
    got, expected = ((y, *torch.autograd.grad(y, (values, x), upstream)) for y in (a.matmul(x, reduce=op), looped))
    torch.testing.assert_close(got, expected, rtol=0, atol=0)


def test_folding_never_copies_a_whole_broadcast_stack():
    row = sc.CsrTensor.from_dense(np.ones((1, 2000)))
    tall = sc.CsrTensor.from_coo([0, 5], [0, 1], None, (1_000_000, 3))
    stack, rows = np.broadcast_to(1.0, (4000, 2000, 4)), np.broadcast_to(np.ones((4, 1_000_000)), (8, 4, 1_000_000))
    row @ stack[:600]
    tracemalloc.start()
    products = row @ stack, rows @ tall
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (products[0] == 2000).all()
    assert (products[1] == [1, 1, 0]).all()
    assert peak < stack.size * 8 / 3
