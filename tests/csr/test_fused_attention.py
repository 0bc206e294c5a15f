"""`A.attention`: its arguments, and its derivatives of every order."""

import numpy as np
import pytest
import torch
from portable_torch import PortableTorch
from support import random_tensor

import sparsecore as sc


def three_steps(A, q, k, v, scale=0.5):
    return A.sampled_matmul(q * scale, k.mT).softmax() @ v


def point(seed=0, heads=2):
    generator = torch.Generator().manual_seed(seed)
    return tuple(
        torch.randn(heads, *shape, dtype=torch.float64, generator=generator) for shape in ((3, 4), (5, 4), (5, 2))
    )


@pytest.mark.parametrize("backend", ["numpy", "scipy", "example"])
@pytest.mark.parametrize(
    "leading", [((), (), ()), ((3,), (), ()), ((2, 3), (2, 1), (2, 1)), ((), (2, 1), (3,)), ((0,), (), ())], ids=str
)
def test_leading_axes_broadcast(backend, leading):
    rng, ops, A = np.random.default_rng(0), sc.get_backend(backend), random_tensor(0, (3, 5), 8, backend=backend)
    shapes = zip(leading, ((3, 4), (5, 4), (5, 2)), strict=True)
    q, k, v = (ops.from_host(rng.standard_normal(first + last), None) for first, last in shapes)
    found, expected = ops.to_host(A.attention(q, k, v)), ops.to_host(three_steps(A, q, k, v))
    np.testing.assert_allclose(found, expected, atol=1e-14, strict=True)


def test_the_scale_may_be_learned_and_keys_shared_by_the_heads():
    A, (q, k, v) = random_tensor(0, (3, 5), 8, backend=PortableTorch()), point()
    leaves = [
        one.requires_grad_() for one in (q, k[0].clone(), v[:1].clone(), torch.tensor([[[0.3]], [[2.0]]]).double())
    ]
    found, expected = (
        torch.autograd.grad(f(A, *leaves).square().sum(), leaves) for f in (sc.CsrTensor.attention, three_steps)
    )
    torch.testing.assert_close(found, expected)


def _reverse(function):
    return lambda *x: torch.func.vjp(function, *x)[1](function(*x).sin())[1]


def _forward(function):
    return lambda *x: torch.func.jvp(function, x, tuple(one.sin() for one in x))[1]


@pytest.mark.parametrize("modes", ["f", "r", "ff", "fr", "rf", "rr", "fff", "ffr", "frf", "rfr", "rrr"])
def test_derivatives_of_any_order_and_mode_equal_those_of_the_three_steps(modes):
    A = random_tensor(0, (3, 5), 8, backend=PortableTorch())
    ours, theirs = A.attention, lambda *x: three_steps(A, *x)
    for mode in modes:
        ours, theirs = map(_forward if mode == "f" else _reverse, (ours, theirs))
    torch.testing.assert_close(ours(*point()), theirs(*point()))


def test_under_vmap_autocast_and_tracing():
    A, (q, k, v) = random_tensor(0, (3, 5), 8, backend=PortableTorch()), point()
    stacked = torch.func.vmap(A.attention, (0, None, None))(torch.stack([q, -q]), k, v)
    torch.testing.assert_close(stacked[1], three_steps(A, -q, k, v))
    traced = torch.fx.experimental.proxy_tensor.make_fx(lambda *x: A.attention(*x))(*point(1))
    torch.testing.assert_close(traced(q, k, v), three_steps(A, q, k, v))
    with torch.autocast("cpu"):
        assert A.attention(q.float(), k.float(), v.float()).dtype == torch.bfloat16


_A, _Q, _K = sc.eye(3, 5), np.ones((3, 4)), np.ones((5, 4))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: _A.attention(_K, _K, _K), sc.ShapeError, r"q needs shape \(..., 3, width\)"),
        (lambda: _A.attention(_Q, np.ones((5, 2, 4)), _K), sc.ShapeError, "Heads go before the rows"),
        (lambda: _A.attention(_Q, _K, np.ones(5)), sc.ShapeError, "v needs shape"),
        (lambda: _A.attention(_Q, _K[:, :2], _K), sc.ShapeError, "one width; got 4 and 2"),
        (lambda: _A.attention(np.ones((2, 3, 4)), np.ones((3, 5, 4)), _K), sc.ShapeError, "broadcast"),
        (lambda: _A.attention(1j * _Q, _K, _K), sc.DTypeError, "complex"),
        (lambda: _A.attention(_Q, _K, _K, "1"), sc.DTypeError, "scale must be a real number"),
        (lambda: _A.attention(_Q, _K, _K, np.ones(4)), sc.ShapeError, r"shape \(H, 1, 1\)"),
        (lambda: _A.attention(_Q, torch.ones(5, 4), _K), sc.BackendError, "k must be one of its dense arrays"),
        (lambda: _A.with_values(np.eye(3, dtype=bool)).attention(_Q, _K, _K), sc.UnsupportedError, "block_diag"),
    ],
)
def test_bad_input_names_its_cause(call, error, message):
    with pytest.raises(error, match=message):
        call()
