"""Every message-passing layer of PyG, with inputs. Run this file to print the table of docs/pyg.md."""

import copy
import inspect
from unittest import mock

import torch
from torch.nn import Linear
from torch_geometric import nn

import sparsecore.pyg
from sparsecore.pyg import _usage

NODES, EDGES, WIDTH = 30, 120, 16
NEED_EXTENSIONS = {"DynamicEdgeConv", "FusedGATConv", "GravNetConv", "SplineConv", "PANConv"}
LAYERS = sorted(
    {
        kind.__name__
        for kind in vars(nn).values()
        if isinstance(kind, type) and issubclass(kind, nn.MessagePassing) and kind is not nn.MessagePassing
    }
    - NEED_EXTENSIONS
)
EDGE_TYPES = [("paper", "cites", "paper"), ("author", "writes", "paper"), ("paper", "by", "author")]

# For each parameter that a constructor requires.
_REQUIRED = {
    **dict.fromkeys(("in_channels", "out_channels", "channels", "hidden_channels"), WIDTH),
    **dict.fromkeys(("K", "num_relations", "num_layers", "kernel_size", "num_node_types", "num_edge_types"), 2),
    **dict.fromkeys(("edge_dim", "dim", "edge_type_emb_dim", "edge_attr_emb_dim"), WIDTH),
    "alpha": 0.2,
    "first_aggr": True,
    "metadata": (["paper", "author"], EDGE_TYPES),
    "aggregators": ["mean", "max", "std"],
    "scalers": ["identity", "amplification"],
    "deg": torch.tensor([1, 2, 3]),
}
_OPTIONS = {
    "EdgeConv": lambda: {"nn": Linear(2 * WIDTH, WIDTH)},
    "GINConv": lambda: {"nn": Linear(WIDTH, WIDTH), "train_eps": True},
    "GINEConv": lambda: {"nn": Linear(WIDTH, WIDTH)},
    "NNConv": lambda: {"nn": Linear(WIDTH, WIDTH**2)},
    "PointGNNConv": lambda: {"mlp_h": Linear(WIDTH, 3), "mlp_f": Linear(WIDTH + 3, 4), "mlp_g": Linear(4, WIDTH)},
    "CGConv": lambda: {"dim": WIDTH},
    "EGConv": lambda: {"num_heads": 2},
    **{name: lambda: {"heads": 2} for name in ("GATConv", "GATv2Conv", "TransformerConv", "SuperGATConv")},
}
_WITH_EDGE_FEATURES = {"CGConv", "GINEConv", "GMMConv", "HEATConv", "NNConv", "PDNConv"}


def _required(function):
    parameters = inspect.signature(function).parameters.values()
    return [one.name for one in parameters if one.default is one.empty and one.kind is one.POSITIONAL_OR_KEYWORD]


def build(name, **options):
    torch.manual_seed(0)
    kind, given = getattr(nn, name), _OPTIONS.get(name, dict)() | options
    return kind(**{key: _REQUIRED[key] for key in _required(kind.__init__)[1:] if key not in given}, **given).double()


def numbers(*shape):
    return torch.randn(shape, dtype=torch.float64, requires_grad=True)


def edges(sources=NODES, targets=NODES):
    """They have repeats and loops, and the last nodes have none."""
    some = torch.stack([torch.randint(size - 2, (EDGES - 20,)) for size in (sources, targets)])
    return torch.cat([some, some[:, :20]], dim=1)


def inputs(layer):
    name, accepted = type(layer).__name__, inspect.signature(layer.forward).parameters
    graphs = ("edge_index", "hyperedge_index", "pos_edge_index", "neg_edge_index")
    sizes = {"paper": NODES, "author": 11}
    known = {
        **{key: numbers(NODES, WIDTH) for key in ("x", "x_0", "y")},
        **{key: numbers(NODES, 3) for key in ("pos", "normal")},
        **{key: edges() for key in graphs},
        "edge_type": torch.randint(2, (EDGES,)),
        "node_type": torch.randint(2, (NODES,)),
        "x_dict": {kind: numbers(size, WIDTH) for kind, size in sizes.items()},
        "edge_index_dict": {kind: edges(sizes[kind[0]], sizes[kind[2]]) for kind in EDGE_TYPES},
        "edge_weight": numbers(EDGES).detach().exp().requires_grad_(),
        "edge_attr": numbers(EDGES, WIDTH),
    }
    if name == "DNAConv":
        known["x"] = numbers(NODES, 2, WIDTH)
    optional = ["edge_type", "edge_weight"] + ["edge_attr"] * (name in _WITH_EDGE_FEATURES)
    # This one refuses weights unless it is told not to normalise.
    optional = [] if name == "FAConv" else optional
    return {key: known[key] for key in (*_required(layer.forward), *optional) if key in accepted}


def results(model, *args, **arguments):
    """Return the outputs, and the gradients of all parameters and inputs. Random numbers repeat from call to call."""
    torch.manual_seed(1)
    flat = torch.utils._pytree.tree_leaves
    outputs = [output for output in flat(model(*args, **arguments)) if output is not None]
    leaves = [leaf for leaf in (*flat((args, arguments)), *model.parameters()) if getattr(leaf, "requires_grad", False)]
    loss = sum((output * torch.randn(output.shape, dtype=output.dtype)).sum() for output in outputs)
    return outputs, torch.autograd.grad(loss, leaves, allow_unused=True) if loss.requires_grad else ()


def at_any_size():
    return mock.patch.multiple(_usage, _FEWEST_NUMBERS=1, _FEWEST_EDGES_PER_NODE=0)


def compare(stock, *args, **arguments):
    """Assert that acceleration changes no result, and return how many sparse products it ran."""
    ours = sparsecore.pyg.accelerate(copy.deepcopy(stock))
    with at_any_size():
        found = results(ours, *args, **arguments)
    torch.testing.assert_close(found, results(stock, *args, **arguments), rtol=1e-10, atol=1e-10)
    assert all(type(output) is torch.Tensor for output in found[0])
    return sum(products for _, products in sparsecore.pyg.usage(ours).values())


def products_of(name):
    layer = build(name)
    return compare(layer, **inputs(layer))


def table(products):
    rows = {
        "run on our kernels": [name for name in LAYERS if products[name]],
        "run as before": [name for name in LAYERS if not products[name]],
        "not checked, as they need compiled extensions": sorted(NEED_EXTENSIONS),
    }
    return "| | layers |\n|---|---|\n" + "".join(f"| {how} | {', '.join(names)} |\n" for how, names in rows.items())


if __name__ == "__main__":
    print(table({name: products_of(name) for name in LAYERS}), end="")
