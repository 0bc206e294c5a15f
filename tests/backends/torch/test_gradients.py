"""Derivatives to second order, in both modes, and under torch.func."""

import pytest
import torch
from portable_torch import PortableTorch
from torch.autograd import forward_ad, functional, gradcheck, gradgradcheck
from torch.func import grad, hessian, jacfwd, jacrev, jvp, vmap
from torch.testing import assert_close
from torch_operations import AGGREGATING, OPERATIONS, T, dense, operands, pair, pattern

import sparsecore as sc
from sparsecore_backends import TorchBackend

every_operation = pytest.mark.parametrize("name", OPERATIONS)


def scalar(function):
    return lambda *args: function(*args).sin().sum()


@pytest.mark.parametrize(
    ("name", "dtype"),
    [(name, torch.float64) for name in OPERATIONS]
    + [(name, torch.complex128) for name in OPERATIONS if name not in AGGREGATING],
)
def test_gradcheck_and_gradgradcheck(name, dtype):
    ours, definition = pair(name)
    inputs = [x.requires_grad_() for x in operands(dtype)]
    assert_close(ours(*inputs), definition(*inputs))
    assert gradcheck(ours, inputs, check_forward_ad=True, fast_mode=True)
    assert gradgradcheck(ours, inputs, check_fwd_over_rev=True, fast_mode=True)


@every_operation
@pytest.mark.parametrize(
    "transform",
    [
        lambda f: grad(scalar(f), (0, 1)),
        lambda f: lambda *x: jvp(f, x, operands(seed=1)),
        lambda f: jacrev(f, (0, 1)),
        lambda f: jacfwd(f, (0, 1)),
        lambda f: hessian(scalar(f), (0, 1)),
        lambda f: jacfwd(jacfwd(scalar(f), (0, 1)), (0, 1)),
        lambda f: lambda v, x: vmap(f, (1, None))(torch.stack([v, -v, v * v], 1), x),
        lambda f: (
            lambda v, x: vmap(vmap(grad(scalar(f)), (None, 0)), (0, None))(
                torch.stack([v, -v]), torch.stack([x, x.T, -x])
            )
        ),
    ],
    ids=["grad", "jvp", "jacrev", "jacfwd", "hessian", "jacfwd twice", "vmap", "vmap of vmap of grad"],
)
def test_torch_func_on_a_fresh_pattern_and_training_afterwards(name, transform):
    ours, definition = pair(name)
    assert_close(transform(ours)(*operands()), transform(definition)(*operands()))
    assert_same_backward(ours, definition)


@every_operation
def test_the_older_way_to_batch_derivatives(name):
    (ours, definition), point = pair(name), operands()
    for strategy in ("reverse-mode", "forward-mode"):
        found = functional.jacobian(ours, point, vectorize=True, strategy=strategy)
        assert_close(found, jacrev(definition, (0, 1))(*point))
    assert_close(functional.hessian(scalar(ours), point, vectorize=True), hessian(scalar(definition), (0, 1))(*point))


def assert_same_backward(ours, definition):
    inputs = [x.requires_grad_() for x in operands()]
    assert_close(*(torch.autograd.grad(scalar(f)(*inputs), inputs) for f in (ours, definition)))


@every_operation
@pytest.mark.parametrize("backend", ["torch", PortableTorch(), sc.checked("torch")], ids=str)
def test_plans_built_in_inference_mode_can_be_trained_with(name, backend):
    with torch.inference_mode():
        ours, definition = pair(name, backend if name not in ("from_bsr", "from_ell", "diag") else "torch")
        ours(*operands())
    assert_same_backward(ours, definition)


def test_third_derivatives():
    ours, definition = pair("sparse_matmul")
    assert_close(*(jacrev(jacfwd(grad(scalar(f))))(*operands()) for f in (ours, definition)))


def test_to_dense_gives_a_shadowed_entry_no_gradient_even_from_infinity():
    values = torch.ones(2, requires_grad=True)
    T.from_csr([0, 2], [0, 0], values, (1, 1)).to_dense(duplicates="last").backward(torch.full((1, 1), torch.inf))
    assert values.grad.tolist() == [0, torch.inf]


def test_from_dense_passes_gradients_to_the_stored_cells():
    x = torch.tensor([[0.0, 2], [3, 0]])
    assert grad(lambda x: (T.from_dense(x).values ** 2).sum())(x).tolist() == [[0, 4], [6, 0]]


def test_vmap_over_a_pattern_is_refused():
    with pytest.raises(sc.UnsupportedError, match="with_values"):
        vmap(lambda x: T.from_dense(x).values)(torch.ones(2, 3, 3))


def test_forward_mode_works_without_grad_mode():
    values, x = operands()
    with torch.no_grad(), forward_ad.dual_level():
        result = pattern().with_values(forward_ad.make_dual(values, 2 * values)) @ x
        assert_close(forward_ad.unpack_dual(result).tangent, 2 * dense(values) @ x)


class Counting(TorchBackend):
    def __init__(self):
        self.calls = []

    def csr_matmul(self, handle, values, rhs, transpose):
        self.calls.append("transposed" if transpose else "matmul")
        return super().csr_matmul(handle, values.detach(), rhs.detach(), transpose)

    def csr_sampled_matmul(self, *arguments):
        self.calls.append("sampled")
        return super().csr_sampled_matmul(*arguments)


@pytest.mark.parametrize(("learnt", "calls"), [(0, ["matmul", "sampled"]), (1, ["matmul", "transposed"])])
def test_an_override_keeps_its_gradient_and_only_needed_ones_are_computed(learnt, calls):
    backend, inputs = Counting(), operands()
    inputs[learnt].requires_grad_()
    assert_close(*(torch.autograd.grad(f(*inputs).sum(), inputs[learnt]) for f in pair("matmul", backend)))
    assert backend.calls == calls


def test_changing_a_saved_operand_is_noticed_and_changing_a_result_is_allowed():
    values, x = operands()
    batch = pattern().with_values(values.requires_grad_()[None]) @ x
    batch.relu_().sum().backward(retain_graph=True)
    x += 1
    with pytest.raises(RuntimeError, match="inplace"):
        batch.sum().backward()
