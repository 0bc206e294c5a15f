"""An accelerated model in the hands of its user."""

import contextlib
import copy
import gc
import inspect
import io
import pickle

import pyg_layers
import pytest
import torch
from pyg_layers import EDGES, NODES, WIDTH, build, compare, edges, numbers, results
from support import ROOT
from torch._dynamo.testing import CompileCounter
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint
from torch_geometric.nn import (
    APPNP,
    EdgeConv,
    GATConv,
    MaxAggregation,
    MessagePassing,
    RGCNConv,
    Sequential,
    SimpleConv,
    TransformerConv,
    to_hetero,
)

import sparsecore as sc
from sparsecore.pyg import _graphs, accelerate, usage


@pytest.fixture
def any_size():
    with pyg_layers.at_any_size():
        yield


@pytest.fixture(params=["GCNConv", "GATConv", "GATv2Conv", "TransformerConv"])
def pair(any_size, request):
    return accelerate(build(request.param)), build(request.param)


def test_a_small_or_narrow_job_is_left_to_pyg():
    layer = accelerate(build("SimpleConv"))
    for width, count in ((64, 1000), (64, 50_000), (3, 2_000_000), (64, 80_000)):
        layer(torch.ones(100, width), torch.randint(100, (2, count)))
    assert usage(layer) == {"": (4, 1)}


def test_a_graph_is_sorted_once_for_all_layers_and_freed_with_them(any_size):
    gc.collect()
    model, x, edge_index, before = accelerate(build("GCN")), numbers(NODES, WIDTH), edges(), len(_graphs._living)
    for _ in range(3):
        model(x, edge_index.clone())
    assert len(_graphs._living) == before + 1
    for _ in range(9):
        model(x, edges())
    assert len(_graphs._living) == before + 4
    del model
    gc.collect()
    assert len(_graphs._living) == before


@pytest.mark.parametrize("name", ["GCNConv", "SAGEConv"])
def test_edges_that_change_in_place_are_followed(any_size, name):
    ours, stock, x, edge_index = accelerate(build(name)), build(name), numbers(NODES, WIDTH), edges()
    for side in (0, 1, 0):
        # Through NumPy, which torch's version counter does not see.
        edge_index.numpy()[side, 7] += 1
        assert_close(results(ours, x, edge_index), results(stock, x, edge_index))


def test_sampled_batches_of_changing_size(any_size):
    ours, stock = accelerate(build("SAGEConv")), build("SAGEConv")
    for sources, targets in ((40, 8), (25, 8), (40, 9)):
        x, edge_index = (numbers(sources, WIDTH), None), edges(sources, targets)
        assert_close(*(results(layer, x, edge_index, size=(sources, targets)) for layer in (ours, stock)))
    assert usage(ours) == {"": (3, 3)}


def saved(model):
    torch.save(model, file := io.BytesIO())
    file.seek(0)
    return torch.load(file, weights_only=False)


@pytest.mark.parametrize("again", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model)), saved, accelerate])
def test_a_copy_is_accelerated_once_and_is_otherwise_the_stock_model(pair, again):
    (ours, stock), x, edge_index = pair, numbers(NODES, WIDTH), edges()
    ours(x, edge_index)
    twin = accelerate(again(ours))
    assert_close(results(twin, x, edge_index), results(stock, x, edge_index))
    assert usage(twin)[""] == ((2, 2) if twin is ours else (1, 1))
    assert len(twin._propagate_forward_pre_hooks) == 1
    assert (repr(twin), list(twin.state_dict())) == (repr(stock), list(stock.state_dict()))


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning", "ignore::DeprecationWarning", "ignore:The .grad attr")
@pytest.mark.parametrize(
    "run",
    [
        lambda layer, x, e: torch.func.jvp(lambda x: layer(x, e), (x,), (x,))[1],
        lambda layer, x, e: torch.vmap(lambda x: layer(x, e))(torch.stack([x, -x])),
        lambda layer, x, e: torch.autograd.grad(checkpoint(layer, x, e, use_reentrant=False).square().sum(), x),
        lambda layer, x, e: torch.autograd.functional.hvp(lambda x: layer(x, e).pow(3).sum(), x, x),
        lambda layer, x, e: torch.inference_mode()(layer)(x, e),
        lambda layer, x, e: torch.jit.trace(layer, (x, e.flip(0)))(x, e),
        lambda layer, x, e: make_fx(layer, pre_dispatch=True)(x, e.flip(0))(x, e),
        lambda layer, x, e: torch.compile(layer, backend="eager")(x, e),
    ],
    ids=["jvp", "vmap", "checkpoint", "hvp", "inference", "trace", "make_fx before dispatch", "compile"],
)
def test_each_mode_on_a_fresh_graph_and_training_after_it(pair, run):
    x, edge_index = numbers(NODES, WIDTH), edges()
    assert_close(*(run(layer, x, edge_index) for layer in pair))
    assert_close(*(results(layer, x, edge_index) for layer in pair))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("name", ["GCNConv", "SAGEConv"])
def test_a_layer_that_pyg_can_script_still_can_be(any_size, name):
    x, edge_index = numbers(NODES, WIDTH), edges()
    assert_close(torch.jit.script(accelerate(build(name)))(x, edge_index), build(name)(x, edge_index))


def test_autocast_keeps_the_dtypes_of_stock(pair):
    x, edge_index = torch.randn(NODES, WIDTH), edges()
    with torch.autocast("cpu"):
        # These two have steps in bfloat16, which we take with fewer roundings.
        rounding = {"atol": 0.03, "rtol": 0} if type(pair[0]).__name__ in ("GATv2Conv", "TransformerConv") else {}
        assert_close(*(layer.float()(x, edge_index) for layer in pair), **rounding)
    assert usage(pair[0]) == {"": (1, 1)}


@pytest.mark.parametrize(("side", "node"), [(0, NODES), (0, -1), (1, NODES)])
def test_a_bad_edge_gets_the_error_of_stock(any_size, side, node):
    edge_index, errors = edges(), []
    edge_index[side, 3] = node
    for layer in (accelerate(build("SAGEConv")), build("SAGEConv")):
        with pytest.raises((IndexError, ValueError)) as raised:
            layer(numbers(NODES, WIDTH), edge_index)
        errors.append(str(raised.value))
    assert errors[0] == errors[1]


def test_only_a_module_can_be_accelerated():
    with pytest.raises(sc.DTypeError, match=r"must be a torch\.nn\.Module"):
        accelerate([build("SAGEConv")])


# Layers that users write


class Custom(MessagePassing):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x, edge_index, weight):
        return self.propagate(edge_index, x=x.clone(), weight=weight.clone())

    def message(self, x_j, weight):
        return self.function(x_j, weight)


class Cube(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x**3

    @staticmethod
    def backward(ctx, grad):
        return 3 * ctx.saved_tensors[0] ** 2 * grad


def doubled(x: torch.Tensor) -> torch.Tensor:
    return 2 * x


def scaled_without_gradients(x_j, weight):
    with torch.no_grad():
        constant = x_j * weight
    return constant + x_j


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(
    ("function", "products"),
    [
        (lambda x_j, w: w * (x_j * w), 1),
        (lambda x_j, w: x_j * w.float(), 1),
        (lambda x_j, w: x_j * x_j.size(-1), 0),
        (lambda x_j, w: x_j * w[:WIDTH, 0], 0),
        (lambda x_j, w: x_j * x_j, 0),
        (lambda x_j, w: Cube.apply(w * x_j), 0),
        (lambda x_j, w: torch.jit.script(doubled)(w * x_j), 0),
        (lambda x_j, w: (x_j.mul_(2), x_j * w)[1], 0),
        (lambda x_j, w: (x_j[0].zero_(), x_j)[1], 0),
        (lambda x_j, w: (w.detach() * x_j, x_j.zero_())[0], 1),
        (lambda x_j, w: torch.cat([x_j, w * x_j], dim=1), 0),
        (lambda x_j, w: checkpoint(torch.sin, x_j, use_reentrant=True), None),
        (scaled_without_gradients, 0),
    ],
)
def test_whatever_message_does_is_right(function, products):
    x, edge_index, weight = numbers(NODES, WIDTH), edges(), numbers(EDGES, 1)
    if products is not None:
        assert compare(Custom(function), x, edge_index, weight) == products
        return
    # This form of checkpoint allows only `backward`.
    gradients = []
    for layer in (accelerate(Custom(function)), Custom(function)):
        with pyg_layers.at_any_size():
            layer(leaf := x.detach().requires_grad_(), edge_index, weight).sum().backward()
        gradients.append(leaf.grad)
    assert_close(*gradients)


def test_a_weight_that_changes_under_its_messages_is_refused(any_size):
    layer = accelerate(Custom(lambda x_j, w: (w * x_j, w.zero_())[0]))
    with pytest.raises(sc.UnsupportedError, match="in place"):
        layer(numbers(NODES, WIDTH), edges(), numbers(EDGES, 1))


def test_a_model_may_be_made_heterogeneous_afterwards(any_size):
    metadata, stock = (["paper"], [("paper", "cites", "paper")]), build("GraphSAGE")
    stock, ours = (to_hetero(model, metadata) for model in (stock, accelerate(copy.deepcopy(stock))))
    ours.load_state_dict(stock.state_dict())
    graph = {"paper": numbers(NODES, WIDTH)}, {metadata[1][0]: edges()}
    assert_close(ours(*graph), stock(*graph))
    assert {layer.products for layer in usage(ours).values()} == {1}


def test_attention_weights_that_are_returned_have_their_gradient(any_size):
    def saliency(layer):
        out, (_, weights) = layer(*graph, return_attention_weights=True)
        return torch.autograd.grad(out.square().sum() + weights.square().sum(), weights)

    ours, graph = accelerate(build("GATConv")), (numbers(NODES, WIDTH), edges())
    assert_close(saliency(ours), saliency(build("GATConv")))
    assert usage(ours)[""].products == 1


def test_messages_that_a_hook_keeps_have_their_gradient(pair):
    def saliency(layer):
        kept = []
        layer.register_message_forward_hook(lambda layer, inputs, messages: kept.append(messages))
        return torch.autograd.grad(layer(*graph).square().sum(), kept)

    graph = numbers(NODES, WIDTH), edges()
    assert_close(*map(saliency, pair))


def test_messages_that_were_never_computed_refuse_to_give_a_gradient(any_size):
    class Keeping(MessagePassing):
        def forward(self, x, edge_index):
            return self.propagate(edge_index, x=x)

        def message(self, x_j):
            self.kept = x_j
            return x_j

    layer = accelerate(Keeping())
    out = layer(numbers(NODES, WIDTH), edges())
    for ask in (layer.kept.retain_grad, lambda: torch.autograd.grad(out.sum(), layer.kept)):
        with pytest.raises(sc.UnsupportedError, match="never computed"):
            ask()


def test_attention_compiles_into_one_graph():
    layer, graph = accelerate(build("GATConv", add_self_loops=False)), (numbers(NODES, WIDTH), edges())
    assert_close(torch.compile(layer, backend="eager", fullgraph=True)(*graph), layer(*graph))


def test_a_model_that_release_ded2529_saved_is_still_accelerated(any_size):
    ours = torch.load(ROOT / "tests/released/ded2529/accelerated.pt", weights_only=False).double()
    stock, graph = GATConv(4, 4, heads=2).double(), (numbers(NODES, 4), edges())
    stock.load_state_dict(ours.state_dict())
    assert_close(results(ours, *graph), results(stock, *graph))
    assert usage(ours) == {"": (1, 1)}


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore:The .grad attr")
@pytest.mark.parametrize("name", ["SAGEConv", "GATv2Conv", "TransformerConv", "EdgeConv"])
def test_a_compiled_model_runs_products_or_else_goes_back_into_the_graph(any_size, name):
    torch.compiler.reset()
    stock = Sequential("x, e", [(build(name), "x, e -> x"), torch.nn.Tanh()])
    ours = accelerate(copy.deepcopy(stock))
    compiled = torch.compile(ours, backend="aot_eager")
    for _ in range(3):
        graph = numbers(NODES, WIDTH), edges()
        assert_close(results(compiled, *graph), results(stock, *graph))
    (found,) = usage(ours).values()
    assert found == ((1, 0) if name == "EdgeConv" else (3, 3))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(("fullgraph", "reason"), [(True, "compiled as one graph"), (False, "too few edges")])
def test_a_layer_stays_in_a_graph_that_may_not_break_or_has_nothing_to_gain(fullgraph, reason):
    torch.compiler.reset()
    layer, counter = accelerate(build("SAGEConv")), CompileCounter()
    compiled = torch.compile(layer, backend=counter, fullgraph=fullgraph)
    with pyg_layers.at_any_size() if fullgraph else contextlib.nullcontext():
        for _ in range(3):
            graph = numbers(NODES, WIDTH), edges()
            assert_close(compiled(*graph), build("SAGEConv")(*graph))
    assert (counter.frame_count, usage(layer)[""].reasons) == (1, {reason: 0})


def test_usage_gives_the_reason_for_each_call_that_was_left():
    layers = accelerate(torch.nn.ModuleList([SimpleConv(), EdgeConv(torch.nn.Linear(128, 1))]))
    x, edge_index = torch.ones(100, 64), torch.randint(100, (2, 80_000))
    for layer in layers:
        layer(x, edge_index)
    for arguments in ((x, edge_index[:, :900]), (torch.ones(60_000, 64), edge_index), *[(x[:, :1], edge_index)] * 2):
        layers[0](*arguments)
    layers[0](x.to("meta"), edge_index.to("meta"))
    torch.vmap(lambda x: layers[0](x, edge_index))(x[None])
    assert usage(layers)["0"].reasons == {
        "too few edges": 1,
        "too few edges for each node": 1,
        "too few features": 2,
        "not on the CPU, and it is switched off elsewhere": 1,
        "under a transform or a tracer": 1,
    }
    assert usage(layers)["1"].reasons == {"its messages were not used as a product": 1}


@pytest.mark.parametrize(
    ("layer", "width", "count", "products"),
    [(lambda: RGCNConv(64, 8, 8), 64, 300_000, 8), (lambda: APPNP(2, 0.1), 7, 900_000, 2)],
    ids=["RGCNConv", "APPNP"],
)
def test_relations_and_few_classes_are_worth_it(layer, width, count, products):
    stock, x, edge_index = layer(), torch.randn(10_000, width, requires_grad=True), torch.randint(10_000, (2, count))
    ours, rest = accelerate(copy.deepcopy(stock)), [torch.randint(8, (count,))] * (products == 8)
    assert_close(results(ours, x, edge_index, *rest), results(stock, x, edge_index, *rest), rtol=1e-3, atol=1e-3)
    assert usage(ours) == {"": (products, products)}


def test_a_replica_and_the_signature_are_those_of_the_stock_layer():
    layer = accelerate(build("GATv2Conv"))
    assert inspect.signature(layer.forward) == inspect.signature(build("GATv2Conv").forward)
    replica = layer._replicate_for_data_parallel()
    assert replica.forward.__self__ is replica


def test_a_shallow_copy_runs_by_its_own_settings(any_size):
    layer, x, graph = accelerate(GATConv(WIDTH, WIDTH, dropout=0.5)), torch.randn(NODES, WIDTH), edges()
    twin = copy.copy(layer).eval()
    assert torch.equal(twin(x, graph), twin.forward(x, graph))
    assert not torch.equal(layer(x, graph), layer(x, graph))


def test_a_layer_is_exported():
    layer, x, graph = accelerate(SimpleConv()), torch.randn(NODES, WIDTH), edges()
    assert_close(torch.export.export(layer, (x, graph)).module()(x, graph), layer(x, graph))


@pytest.mark.parametrize(
    "change",
    [
        lambda layer: setattr(layer, "update", lambda inputs: inputs.relu()),
        lambda layer: setattr(layer, "aggr_module", MaxAggregation()),
        lambda layer: layer.lin_edge.register_full_backward_hook(lambda _, grads, __: (2 * grads[0],)),
    ],
)
def test_what_a_user_adds_to_a_transformer_still_runs(any_size, change):
    stock, graph = TransformerConv(WIDTH, 4, heads=2, edge_dim=3), edges()
    x, features = torch.randn(NODES, WIDTH), torch.randn(EDGES, 3, requires_grad=True)
    found = []
    for layer in (accelerate(copy.deepcopy(stock)), stock):
        change(layer)
        found.append((out := layer(x, graph, features), torch.autograd.grad(out.sum(), features)))
    assert_close(*found)
