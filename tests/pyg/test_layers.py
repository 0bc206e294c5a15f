"""Accelerated layers give stock PyG's outputs and gradients, in float64."""

import functools
import itertools
import pickle

import pyg_layers
import pytest
import torch
from pyg_layers import EDGES, LAYERS, NEED_EXTENSIONS, NODES, WIDTH, build, compare, edges, inputs, numbers
from support import ROOT
from torch_geometric import EdgeIndex, nn

from sparsecore.pyg import _gatv2, accelerate

products_of = functools.cache(pyg_layers.products_of)


@pytest.mark.parametrize("name", LAYERS)
def test_every_layer_agrees_and_is_listed_rightly(name):
    (row,) = [line for line in (ROOT / "docs/pyg.md").read_text().splitlines() if line.startswith("| run on our")]
    assert (name in row.replace(",", " ").split()) == bool(products_of(name))


def test_the_table_in_the_docs_is_current():
    assert pyg_layers.table({name: products_of(name) for name in LAYERS}) in (ROOT / "docs/pyg.md").read_text()


@pytest.mark.parametrize("name", sorted(NEED_EXTENSIONS))
def test_the_layers_that_are_left_out_cannot_run_here(name):
    options = {
        "DynamicEdgeConv": {"nn": torch.nn.Identity(), "k": 2},
        "FusedGATConv": {"in_channels": 2, "out_channels": 2, "add_self_loops": False},
        "GravNetConv": {"space_dimensions": 2, "propagate_dimensions": 2, "k": 2},
        "PANConv": {"filter_size": 2},
    }.get(name, {})
    with pytest.raises(ImportError):  # noqa: PT012
        layer = build(name, **options)
        layer(**inputs(layer))


@pytest.mark.parametrize("flow", ["source_to_target", "target_to_source"])
@pytest.mark.parametrize("aggr", ["sum", "mean", "min", "max", ["mean", "max"]], ids=str)
@pytest.mark.parametrize("index", [torch.clone, EdgeIndex], ids=["tensor", "EdgeIndex"])
def test_bipartite_graphs_in_both_flows(flow, aggr, index):
    layer, x = build("SAGEConv", aggr=aggr, flow=flow, root_weight=False), (numbers(NODES, WIDTH), numbers(9, WIDTH))
    edge_index = edges(NODES, 9)
    if flow == "target_to_source":
        # PyG's generated code reads the first of a pair at the sources, in either flow.
        x, edge_index = (x[0], numbers(NODES, WIDTH)), edges()
    assert compare(layer, x, index(edge_index)) == (2 if isinstance(aggr, list) else 1)


@pytest.mark.parametrize("aggr", ["sum", "mean", "max"])
@pytest.mark.parametrize("batch", [(), (3,), (2, 3)])
def test_weights_and_leading_axes(aggr, batch):
    assert compare(build("GraphConv", aggr=aggr), numbers(*batch, NODES, WIDTH), edges(), numbers(EDGES))


def test_a_model_that_was_made_heterogeneous():
    model = nn.to_hetero(build("GraphSAGE"), (["paper", "author"], pyg_layers.EDGE_TYPES))
    assert compare(model, *inputs(build("HANConv")).values()) == 6


@pytest.mark.parametrize(
    "options",
    [{"dropout": 0.5}, {"flow": "target_to_source"}, {"aggr": "max"}, {"edge_dim": 3}, {"add_self_loops": False}],
    ids=str,
)
def test_attention_with_each_option(options):
    assert compare(build("GATConv", **options), numbers(NODES, WIDTH), edges(), numbers(EDGES, 3))


@pytest.mark.parametrize("has_targets", [True, False])
def test_attention_on_a_bipartite_graph(has_targets):
    x = numbers(NODES, WIDTH), numbers(9, WIDTH) if has_targets else None
    assert compare(build("GATConv"), x, edges(NODES, 9), size=(NODES, 9))


def test_attention_weights_come_back_in_the_order_of_the_edges():
    class Weights(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = build("GATConv")

        def forward(self, *args):
            output, (_, weights) = self.layer(*args, return_attention_weights=True)
            return (
                output,
                weights.clone(),
                torch.tensor(weights.detach().numpy()),
                pickle.loads(pickle.dumps(weights)).detach(),
            )

    assert compare(Weights(), numbers(NODES, WIDTH), edges())


@pytest.mark.filterwarnings("ignore:Sparse", "ignore:Converting sparse")
def test_what_is_no_plain_list_of_edges_runs_as_before():
    x, edge_index = numbers(NODES, WIDTH), edges()
    adjacency = torch.sparse_coo_tensor(edge_index, torch.ones(EDGES).double(), (NODES, NODES)).coalesce()
    assert not compare(build("SAGEConv"), x, adjacency)
    assert not compare(build("SAGEConv"), x, edge_index[:, :0])
    assert not compare(build("GCNConv", decomposed_layers=2), x, edge_index)


_OPTIONS = [{}, {"dropout": 0.5}, {"flow": "target_to_source"}, {"edge_dim": 3}, {"edge_dim": 3, "dropout": 0.5}]


@pytest.mark.parametrize("returns_weights", [None, True])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        *itertools.product(["GATv2Conv", "TransformerConv"], _OPTIONS),
        ("GATv2Conv", {"share_weights": True, "negative_slope": 0.0}),
        ("TransformerConv", {"concat": False, "beta": True}),
    ],
    ids=str,
)
def test_scores_that_are_found_on_the_pattern(monkeypatch, name, options, returns_weights):
    class Layer(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = build(name, **options)

        def forward(self, *args):
            output = self.layer(*args, return_attention_weights=returns_weights)
            return (output[0], output[1][1]) if returns_weights else output

    monkeypatch.setattr(_gatv2, "_CHUNK", 1000)
    assert compare(Layer(), numbers(NODES, WIDTH), edges(), numbers(EDGES, 3) if "edge_dim" in options else None)


@pytest.mark.parametrize("name", ["GATv2Conv", "TransformerConv"])
def test_scores_on_a_bipartite_graph(name):
    assert compare(build(name), (numbers(NODES, WIDTH), numbers(9, WIDTH)), edges(NODES, 9))


@pytest.mark.parametrize("edge_dim", [None, 3])
@pytest.mark.parametrize("name", ["GATv2Conv", "TransformerConv"])
def test_no_array_of_edges_by_features_is_made(name, edge_dim):
    layer, count = accelerate(build(name, edge_dim=edge_dim)), 320_000
    arguments = numbers(500, WIDTH), torch.randint(500, (2, count)), edge_dim and numbers(count, 3)
    with torch.profiler.profile(profile_memory=True, acc_events=True) as profile:
        layer(*arguments).sum().backward()
    assert count * 8 <= max(event.self_cpu_memory_usage for event in profile.events()) < count * WIDTH * 8
