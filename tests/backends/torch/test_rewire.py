"""`CsrParameter.rewire`, against a dense layer with a mask."""

import pytest
import torch
from torch import optim
from torch.testing import assert_close

import sparsecore as sc
from sparsecore.nn import CsrParameter, SparseLinear

OPTIMIZERS = {
    "Adam": lambda values: optim.Adam(values, 0.05),
    "AdamW": lambda values: optim.AdamW(values, 0.05, amsgrad=True, foreach=True),
    "fused Adam": lambda values: optim.Adam(values, 0.05, fused=True),
    "SGD": lambda values: optim.SGD(values, 0.01, momentum=0.9, nesterov=True),
    "Adagrad": lambda values: optim.Adagrad(values, 0.1, initial_accumulator_value=0.3),
    "RMSprop": lambda values: optim.RMSprop(values, momentum=0.5, centered=True),
    **{name: getattr(optim, name) for name in ("Adadelta", "NAdam", "RAdam", "Rprop", "ASGD", "Adamax")},
}
FRESH = {"sum": 0.3, "step_size": 0.01}


def random(*shape):
    return torch.randn(shape, dtype=torch.float64)


def on(mask, dense):
    return sc.CsrTensor.from_dense(mask).with_values(dense.detach()[mask])


@pytest.mark.parametrize("is_told", [True, False])
@pytest.mark.parametrize("name", OPTIMIZERS)
def test_regrowth_equals_a_masked_dense_layer(name, is_told):
    torch.manual_seed(0)
    mask = random(7, 9) > 0
    dense = (random(7, 9) * mask).requires_grad_()
    layer = SparseLinear(on(mask, dense))
    parameter, ours, theirs = layer.weight.values, OPTIMIZERS[name](layer.parameters()), OPTIMIZERS[name]([dense])
    for share in (0.5, 0.2, 0.8, 0.5):
        for _ in range(4):
            x, y = random(5, 9), random(5, 7)
            for optimizer, output in ((ours, layer(x)), (theirs, x @ (dense * mask).T)):
                optimizer.zero_grad()
                (output - y).square().mean().backward()
                optimizer.step()
        assert_close(layer.weight().to_dense(), dense * mask, rtol=0, atol=1e-8)
        new = torch.rand(7, 9) < share
        with torch.no_grad():
            dense.copy_(torch.where(mask & new, dense, random(7, 9) * new))
            for key, state in theirs.state[dense].items():
                if state.shape == dense.shape:
                    state[~(mask & new)] = FRESH.get(key, 0)
        layer.weight.rewire(on(mask := new, dense), ours if is_told else None)
    assert layer.weight.values is parameter


def test_state_and_gradient_follow_the_cells_of_a_batch_with_duplicates():
    old = sc.CsrTensor.from_csr([0, 3], [2, 0, 2], torch.ones(2, 3), (1, 2**40))
    new = sc.CsrTensor.from_csr([0, 3], [2**39, 2, 0], torch.ones(2, 3, dtype=torch.float64), (1, 2**40))
    weight = CsrParameter(old)
    optimizer, weight.values.grad = optim.SGD(weight.parameters(), momentum=0.5), torch.tensor([[5.0, 7, 5], [6, 8, 6]])
    optimizer.step()
    weight.rewire(new, optimizer)
    assert (
        weight.values.grad.tolist()
        == optimizer.state[weight.values]["momentum_buffer"].tolist()
        == [[0, 5, 7], [0, 6, 8]]
    )
    assert (weight.dtype, weight.state_dict()["indices"].tolist()) == (torch.float32, [2**39, 2, 0])


def test_lbfgs_starts_again():
    weight = CsrParameter(sc.eye(3, backend="torch"))
    optimizer = optim.LBFGS(weight.parameters())

    def loss():
        optimizer.zero_grad()
        (total := (weight.values - 2).square().sum()).backward()
        return total

    optimizer.step(loss)
    weight.rewire(sc.CsrTensor.from_dense(torch.ones(3, 3)), optimizer)
    optimizer.step(loss)
    assert_close(weight.values, torch.full((9,), 2.0))


def test_what_was_made_on_the_old_pattern_raises():
    weight = CsrParameter(sc.diag(torch.tensor([1.0, 2.0])))
    earlier = weight()
    loss = (earlier @ torch.ones(2)).sum()
    weight.rewire(earlier[::-1])
    assert weight().to_dense().tolist() == [[0, 2], [1, 0]]
    with pytest.raises(sc.UnsupportedError, match="before rewire"):
        loss.backward()
    with pytest.raises(sc.ShapeError):
        earlier @ torch.ones(2)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((sc.eye(3, backend="torch"),), sc.ShapeError, r"shape, \(2, 2\)"),
        ((sc.eye(2),), sc.BackendError, "to_backend"),
        ((torch.eye(2),), sc.DTypeError, "CsrTensor"),
        ((sc.eye(2, backend="torch") * 1j,), sc.DTypeError, "imaginary"),
        ((sc.eye(2, backend="torch"), optim.SGD([torch.ones(1)])), sc.OptionError, "trains these values"),
    ],
)
def test_bad_input_changes_nothing(arguments, error, message):
    weight = CsrParameter(sc.diag(torch.tensor([1.0, 2.0])))
    with pytest.raises(error, match=message):
        weight.rewire(*arguments)
    assert weight().to_dense().tolist() == [[1, 0], [0, 2]]


def test_a_checkpoint_stays_as_it_was_and_a_resumed_optimiser_is_found():
    A, B = (sc.CsrTensor.from_dense(torch.tensor([row])) for row in ([1.0, 2, 0], [0.0, 2, 3]))
    weight = CsrParameter(A)
    first, resumed, weight.values.grad = (
        optim.Adam([weight.values]),
        optim.Adam([weight.values]),
        torch.tensor([10.0, -10]),
    )
    first.step()
    resumed.load_state_dict(checkpoint := first.state_dict())
    weight.rewire(B)
    assert_close(checkpoint["state"][0]["exp_avg"], torch.tensor([1.0, -1]))
    for one in (first, resumed):
        assert_close(one.state[weight.values]["exp_avg"], torch.tensor([-1.0, 0]))
