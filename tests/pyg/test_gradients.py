"""Acceleration changes no gradient: not at ties, and not when backward passes are batched or differentiated."""

import copy
from unittest import mock

import pyg_layers
import pytest
import torch
from pyg_layers import EDGES, NODES, WIDTH, build, compare, edges, numbers, results
from torch.autograd import functional
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint
from torch_geometric.nn import MessagePassing

from sparsecore.pyg import _ties, accelerate, usage

FEATURES = {
    "binary": lambda *shape: torch.randint(2, shape).double().requires_grad_(),
    "after a ReLU": lambda *shape: torch.randn(shape).double().relu().requires_grad_(),
    "signs": lambda *shape: torch.randint(-1, 2, shape).double().requires_grad_(),
}
extremes = pytest.mark.parametrize("aggr", ["max", "min"])


@pytest.fixture(autouse=True)
def _any_size():
    with pyg_layers.at_any_size():
        yield


def test_tied_edges_and_the_initial_zero_share_the_gradient():
    x = torch.tensor([[5.0, 0], [1, 0], [1, 0]]).repeat(1, 4).requires_grad_()
    layer = accelerate(build("SimpleConv", aggr="max"))
    layer(x, torch.tensor([[2, 1], [0, 0]])).sum().backward()
    assert_close(x.grad[:, :2], torch.tensor([[0, 0], [1 / 2, 1 / 3], [1 / 2, 1 / 3]]))
    assert usage(layer)[""].products == 1


@extremes
@pytest.mark.parametrize("features", FEATURES)
@pytest.mark.parametrize("name", ["SAGEConv", "GATConv"])
def test_ties_among_features(name, features, aggr):
    assert compare(build(name, aggr=aggr), FEATURES[features](NODES, WIDTH), edges())


@extremes
@pytest.mark.parametrize("shape", [(NODES, 8), (NODES, 21), (NODES, 150), (2, 3, NODES, WIDTH)], ids=str)
def test_ties_among_weighted_messages(shape, aggr):
    assert compare(build("SimpleConv", aggr=aggr), FEATURES["signs"](*shape), edges(), FEATURES["signs"](EDGES))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize("is_weighted", [False, True])
def test_ties_in_each_precision(dtype, is_weighted):
    stock, x = build("SimpleConv", aggr="max"), numbers(NODES, 40).round(decimals=1).to(dtype)
    graph = x, edges(), (numbers(EDGES) / 100 + 1).to(dtype) if is_weighted else None
    ours, eps = accelerate(copy.deepcopy(stock)), torch.finfo(dtype).eps
    assert_close(results(ours, *graph), results(stock, *graph), rtol=4 * eps, atol=8 * eps)
    assert usage(ours)[""].products == (dtype == torch.float32 or not is_weighted)


@pytest.mark.parametrize("number", [torch.nan, torch.inf, -torch.inf])
def test_numbers_that_are_not_finite_reach_the_gradients_that_they_do_in_stock(number):
    stock, x = build("SimpleConv", aggr="max"), numbers(NODES, WIDTH)
    x.data[::4, 3] = number
    graph = x, edges(), numbers(EDGES)
    assert_close(results(accelerate(copy.deepcopy(stock)), *graph), results(stock, *graph), equal_nan=True)


def test_an_ordinary_backward_pass_makes_no_array_of_edges_by_features():
    with mock.patch.object(_ties, "_is_tied", side_effect=AssertionError):
        assert compare(build("SimpleConv", aggr="max"), numbers(NODES, WIDTH), edges(), numbers(EDGES))


def test_a_scatter_into_other_numbers_than_zeros_is_left_to_torch():
    class FromOnes(MessagePassing):
        def forward(self, x, edge_index):
            return self.propagate(edge_index, x=x)

        def aggregate(self, inputs, index):
            index = index[:, None].expand_as(inputs)
            return inputs.new_ones(NODES, WIDTH).scatter_reduce_(0, index, inputs, reduce="amax", include_self=False)

    assert not compare(FromOnes(), FEATURES["binary"](NODES, WIDTH), edges())


def batched(function, inputs, **options):
    output = function(*inputs)
    seeds = torch.randn(3, *output.shape, dtype=output.dtype, generator=torch.Generator().manual_seed(0))
    return torch.autograd.grad(output, inputs, seeds, is_grads_batched=True, allow_unused=True, **options)


def batched_and_differentiated(function, inputs):
    found = batched(function, inputs, create_graph=True)
    return torch.autograd.grad(
        sum(part.square().sum() for part in found if part is not None), inputs, allow_unused=True
    )


def mapped(function, inputs):
    output = function(*inputs)
    return torch.vmap(lambda seed: torch.autograd.grad(output, inputs[0], seed))(
        torch.stack([output, -output]).detach()
    )


@pytest.mark.filterwarnings("ignore:There is a performance drop")
@pytest.mark.parametrize(
    "derive",
    [
        batched,
        batched_and_differentiated,
        mapped,
        lambda function, inputs: functional.jacobian(lambda *x: function(*x).sum(1), inputs, vectorize=True),
        lambda function, inputs: functional.hessian(lambda w: function(inputs[0], w).sum(), inputs[1], vectorize=True),
        lambda function, inputs: functional.hvp(lambda *x: function(*x).sum(), inputs, inputs),
        lambda function, inputs: batched(lambda *x: checkpoint(function, *x, use_reentrant=False), inputs),
    ],
    ids=["is_grads_batched", "with create_graph", "vmap", "jacobian", "hessian", "hvp", "checkpoint"],
)
@pytest.mark.parametrize("aggr", ["sum", "mean", "max"])
@pytest.mark.parametrize("name", ["GraphConv", "GATConv"])
def test_backward_passes_that_are_batched_or_differentiated(name, aggr, derive):
    stock, edge_index = build(name, aggr=aggr), edges()
    ours, inputs = accelerate(copy.deepcopy(stock)), (FEATURES["binary"](NODES, WIDTH), FEATURES["signs"](EDGES))
    assert_close(*(derive(lambda x, w, f=layer: f(x, edge_index, w).sin(), inputs) for layer in (ours, stock)))
    assert usage(ours)[""].products
