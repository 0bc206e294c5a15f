"""Batches, aggregation and softmax, against dense NumPy and torch."""

import tracemalloc

import numpy as np
import pytest
import torch
from bare_backend import Bare
from portable_torch import PortableTorch
from support import assert_same, random_tensor, summed, whole_numbers
from torch.testing import assert_close

import sparsecore as sc

T = sc.CsrTensor
rng = np.random.default_rng(0)
inf, nan = np.inf, np.nan
on_host = pytest.mark.parametrize(
    "backend", ["reference", "numpy", "scipy", Bare(), sc.checked("numpy")], ids=lambda b: getattr(b, "name", b)
)
on_torch = pytest.mark.parametrize("backend", ["torch", PortableTorch()], ids=str)


def test_leading_axes_broadcast_through_every_operation():
    a = random_tensor(0, (4, 5), 12).coalesce()
    a, b = a.with_values(whole_numbers(rng, (2, 1, a.nnz))), random_tensor(1, (4, 5), 9)
    b = b.with_values(whole_numbers(rng, (3, 9)))
    da, db = (np.reshape([summed(t.with_values(v)) for v in t.values.reshape(-1, t.nnz)], t.shape) for t in (a, b))
    x, y, scale = whole_numbers(rng, (3, 5, 2)), whole_numbers(rng, (3, 2, 4)), whole_numbers(rng, (2, 1, 4, 1))
    assert (a.shape, a.ndim) == ((2, 1, 4, 5), 4)
    for got, expected in [
        (a @ x, da @ x),
        (a @ x[0, :, 0], da @ x[0, :, 0]),
        (y @ a, y @ da),
        (a - b, da - db),
        (a * b, da * db),
        (a @ b.mT, da @ db.mT),
        (a * scale, da * scale),
        (a.mul_dense(db), da * db),
        (a.mul_dense(db > 0), da * (db > 0)),
        (a.triu(1), np.triu(da, 1)),
        (a.to_dense("F"), da),
        (T.from_dense(db), db),
        (sc.vstack([a, b]), np.concatenate(np.broadcast_arrays(da, db), -2)),
        (b.diagonal(), db.diagonal(0, -2, -1)),
        *((b.sum(axis), db.sum(axis)) for axis in (None, 0, 1, 2, -1)),
    ]:
        assert_same(got.scatter_add() if isinstance(got, T) else got, expected)


@pytest.mark.parametrize(
    "call",
    [
        lambda a: a.T,
        lambda a: a.H,
        lambda a: a[0],
        T.to_csc,
        T.to_data,
        T.to_scipy,
        T.to_native,
        lambda a: sc.save("a.mtx", a),
        lambda a: a.softmax(0),
        lambda a: a.reduce("max", 0),
    ],
)
def test_what_has_no_meaning_for_a_batch_is_refused(call):
    with pytest.raises(sc.UnsupportedError):
        call(sc.diag(np.ones((2, 3))))


def test_leading_axes_that_do_not_broadcast_are_named():
    with pytest.raises(sc.ShapeError, match=r"\(2,\) and \(5,\)"):
        sc.diag(np.ones((2, 3))) @ np.ones((5, 3, 1))


def test_heads_stored_inside_the_nodes_are_not_copied():
    a, x = random_tensor(0, (20_000, 20_000), 40_000), np.ones((20_000, 8, 32)).transpose(1, 0, 2)
    for operation, result_bytes in (
        (lambda: a @ x, x.nbytes),
        (lambda: a.sampled_matmul(x, x.mT), 8 * a.values.nbytes),
    ):
        operation()
        tracemalloc.start()
        operation()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < result_bytes + x.nbytes / 6


@on_host
def test_aggregation_by_hand(backend):
    a = T.from_csr([0, 3, 3, 5], [0, 0, 1, 1, 2], [-1.0, -3.0, -2.0, 0.0, 4.0], (3, 3), backend=backend)
    x = np.array([[1.0, -1], [1, 1], [-1, nan]])
    assert_same(a.matmul(x, reduce="max"), np.array([[-1, 3], [0, 0], [0, nan]]))
    assert_same(a.matmul(x, reduce="min"), np.array([[-3, -2], [0, 0], [-4, nan]]))
    assert_same(a.matmul(x[:, 0], reduce="mean"), np.array([-2.0, 0, -2]))
    assert [a.reduce(op, 0).tolist() for op in ("sum", "mean", "min", "max")] == [
        [-4, -2, 4],
        [-2, -1, 4],
        [-3, -2, 4],
        [-1, 0, 4],
    ]


@on_host
def test_softmax_by_hand(backend):
    scores = [1e4, 1e4, -inf, -inf, -inf, 0, np.log(3), nan, 1]
    a = T.from_csr([0, 3, 5, 5, 7, 9], [0, 0, 1, 0, 1, 2, 1, 3, 4], scores, (5, 5), backend=backend)
    np.testing.assert_allclose(a.softmax().values, [0.5, 0.5, 0, 0, 0, 0.25, 0.75, nan, nan])
    np.testing.assert_allclose(a.softmax(0).values, [0.5, 0.5, 0, 0, 0, 1, 1, nan, 1])


@on_torch
@pytest.mark.parametrize("scale", [1.0, 1e4])
def test_attention_equals_torchs_dense_masked_attention(backend, scale):
    torch.manual_seed(0)
    mask = torch.rand(30, 20) < 0.2
    mask[3] = False
    q, k, v = (torch.randn(size, 4, 8, dtype=torch.float64).transpose(0, 1).requires_grad_() for size in (30, 20, 20))
    ours = T.from_dense(mask, backend=backend).sampled_matmul(q * scale, k.mT).softmax() @ v
    theirs = torch.nn.functional.scaled_dot_product_attention(q, k, v, mask, scale=scale)
    assert_close(ours, theirs)
    assert_close(*(torch.autograd.grad(out.sin().sum(), (q, k, v)) for out in (ours, theirs)))


@on_torch
def test_masked_scores_have_finite_derivatives(backend):
    a = T.from_csr([0, 3, 5], [0, 1, 2, 0, 1], None, (2, 3), backend=backend)

    def loss(scores):
        return (a.with_values(scores).softmax() @ torch.tensor([1.0, 5.0, 3.0])).sum()

    scores = torch.tensor([1e4, -inf, 1e4, -inf, -inf])
    assert torch.func.grad(loss)(scores).tolist() == [-0.5, 0, 0.5, 0, 0]
    assert torch.func.hessian(loss)(scores).isfinite().all()


@on_torch
@pytest.mark.parametrize(("op", "sign"), [("max", 1), ("min", -1)])
def test_the_first_of_a_tie_takes_the_whole_gradient_and_losers_none(backend, op, sign):
    values = torch.tensor([1.0, 2.0, 1.0, 2.0], requires_grad=True)
    x = (sign * torch.tensor([[-inf], [6.0], [3.0]])).requires_grad_()
    a = T.from_csr([0, 4, 4], [0, 2, 1, 2], values, (2, 3), backend=backend)
    a.matmul(x, reduce=op).sum().backward()
    assert (values.grad.tolist(), x.grad.ravel().tolist()) == ([0, 3 * sign, 0, 0], [0, 0, 2])
    tied = torch.ones(4, requires_grad=True)
    assert torch.autograd.grad(a.with_values(tied).reduce(op, 0).sum(), tied)[0].tolist() == [1, 1, 1, 0]


@pytest.mark.parametrize("width", [1, 20, 64, 150])
def test_threaded_aggregation_matches_the_generic_version(width):
    a, x = random_tensor(0, (900, 700), 40_000, "float32"), whole_numbers(rng, (700, width), "float32")
    assert_same(a.matmul(x, reduce="max"), a.to_backend("scipy").matmul(x, reduce="max"))
    np.testing.assert_allclose(a.softmax().values, a.to_backend("scipy").softmax().values, rtol=1e-5)
    assert_same(a.matmul(x, reduce="max"), np.maximum.reduceat(a.values[:, None] * x[a.indices], a.indptr[:-1]))


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda a: a.matmul(np.ones(2), reduce="amax"), ValueError),
        (lambda a: a.matmul(1j * np.ones(2), reduce="min"), sc.DTypeError),
        (lambda a: a.reduce("sum", None), sc.DTypeError),
        (lambda a: a.softmax(2), sc.ShapeError),
    ],
)
def test_bad_options(call, error):
    with pytest.raises(error):
        call(sc.eye(2))


@pytest.mark.parametrize("backend", ["numpy", "scipy"])
def test_a_million_float32_entries_in_a_row_do_not_drift(backend):
    a = T.from_dense(np.full((1, 10**6), 0.1, np.float32), backend=backend)
    np.testing.assert_allclose(a.reduce("mean", 1), 0.1, rtol=1e-6)
    np.testing.assert_allclose((a * np.where(np.arange(10**6), -23, 0)).softmax().sum(1), 1, rtol=1e-6)
