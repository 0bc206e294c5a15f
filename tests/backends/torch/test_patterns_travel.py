"""torch's tools move a module's tensors about. The values never end up on another pattern than their own."""

import copy
import io
import pickle

import pytest
import torch
from torch._dynamo.testing import CompileCounter
from torch.func import functional_call, stack_module_state
from torch.nn.utils import parametrize, prune
from torch.optim.swa_utils import AveragedModel, get_ema_avg_fn, get_ema_multi_avg_fn
from torch.testing import assert_close

import sparsecore as sc
from sparsecore.nn import CsrParameter, SparseLinear

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")
X = torch.randn(3, 8, generator=torch.Generator().manual_seed(0))


def layer(seed, density=0.5, width=6):
    torch.manual_seed(seed)
    return SparseLinear.from_dense(torch.nn.Linear(8, width), density)


def by_definition(module):
    return X @ module.weight().toarray().T + module.bias


def tensors_of(module):
    return dict(module.named_parameters()), dict(module.named_buffers())


def test_a_parameter_has_the_shape_dtype_and_device_of_its_matrix():
    weight = layer(0).double().weight
    assert (weight.shape == (6, 8), weight.dtype, weight.device) == (True, torch.float64, torch.device("cpu"))
    assert CsrParameter(sc.diag(torch.ones(2, 3))).shape == (2, 3, 3)
    assert weight.state_dict()["shape"].tolist() == [6, 8]


@pytest.mark.parametrize("options", [{}, {"density": 0.25}, {"width": 4}], ids=str)
def test_a_functional_call_takes_the_pattern_of_a_state_dict_for_that_call(options):
    a, b = layer(0), layer(1, **options)
    before, state = a(X), b.state_dict()
    assert_close(functional_call(a, state, X), by_definition(b))

    def loss(values):
        return functional_call(a, {**state, "weight.values": values}, X).square().sum()

    (expected,) = torch.autograd.grad(by_definition(b).square().sum(), b.weight.values)
    assert_close(torch.func.grad(loss)(state["weight.values"]), expected)
    assert_close(a(X), before)


def test_a_functional_call_with_the_own_pattern_keeps_its_plans():
    weight = layer(0).weight
    assert functional_call(weight, weight.state_dict(), ()).handle is weight().handle


def test_a_compiled_functional_call_follows_the_pattern():
    a, call = layer(0), torch.compile(lambda module, state: functional_call(module, state, X), backend="eager")
    for b in (layer(1), layer(2)):
        assert_close(call(a, b.state_dict()), by_definition(b))


def test_a_functional_call_refuses_a_damaged_pattern_or_a_part_of_one():
    a, state = layer(0), layer(1).state_dict()
    with pytest.raises(sc.FormatError, match="functional_call"):
        functional_call(a, {**state, "weight.indices": state["weight.indices"] + 8}, X)
    del state["weight.indptr"]
    with pytest.raises(sc.FormatError, match="or none"):
        functional_call(a, state, X)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("wrap", [lambda f: f, lambda f: torch.compile(f, backend="eager")], ids=["eager", "compiled"])
def test_a_functional_call_refuses_the_buffers_of_another_pattern(wrap):
    torch.compiler.reset()
    a, b = layer(0), layer(1)
    call = wrap(lambda state: functional_call(a, state, X))
    assert_close(call(tensors_of(a)), by_definition(a))
    with pytest.raises(sc.ShapeError, match="another pattern"):
        call(tensors_of(b))
    with pytest.raises(sc.ShapeError, match="another pattern"):
        torch.vmap(call)(stack_module_state([b, b]))


def test_modules_are_stacked_only_if_they_share_a_pattern():
    a, twin = layer(0), pickle.loads(pickle.dumps(layer(0)))
    twin.weight.values.data *= 2
    base = copy.deepcopy(a).to("meta")
    found = torch.vmap(lambda state: functional_call(base, state, X))(stack_module_state([a, twin]))
    assert_close(found, torch.stack([by_definition(a), by_definition(twin)]))
    for cast in (torch.float32, torch.half):
        with pytest.raises(sc.ShapeError, match="different patterns"):
            stack_module_state([copy.deepcopy(a).type(cast), layer(1).type(cast)])


@pytest.mark.parametrize("updates", [0, 2])
@pytest.mark.parametrize("use_buffers", [False, True])
@pytest.mark.parametrize("rule", [{}, {"avg_fn": get_ema_avg_fn()}, {"multi_avg_fn": get_ema_multi_avg_fn()}], ids=list)
def test_an_average_refuses_values_of_another_pattern(rule, use_buffers, updates):
    a = layer(0)
    average = AveragedModel(a, use_buffers=use_buffers, **rule)
    for _ in range(updates):
        average.update_parameters(a)
    a.load_state_dict(layer(1).state_dict())
    assert_close(average(X), by_definition(layer(0)))
    with pytest.raises(sc.ShapeError, match="different patterns"):
        average.update_parameters(a)
    average.module.load_state_dict(a.state_dict())
    average.update_parameters(a)
    assert_close(average(X), by_definition(layer(1)))


CHANGES = {
    "plain": lambda weight: None,
    "pruned": lambda weight: prune.l1_unstructured(weight, "values", 1),
    "parametrized": lambda weight: parametrize.register_parametrization(weight, "values", torch.nn.Tanh()),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_backward_pass_for_a_replaced_pattern_raises_even_after_another_call(change):
    a, b = layer(0), layer(1)
    for module in (a, b):
        CHANGES[change](module.weight)
    a(X).sum().backward()
    stale = a(X).sum()
    a.load_state_dict(b.state_dict())
    assert all(parameter.grad is None for parameter in a.weight.parameters())
    fresh = a(X).sum()
    # autograd gets there first if it has saved the mask, which has been overwritten.
    error, message = (RuntimeError, "inplace") if change == "pruned" else (sc.UnsupportedError, "since replaced")
    with pytest.raises(error, match=message):
        stale.backward()
    assert_close(*(torch.autograd.grad(y, list(m.weight.parameters())) for y, m in ((fresh, a), (b(X).sum(), b))))


def test_so_does_a_compiled_one_and_one_for_another_number_of_entries():
    for call, other in ((torch.compile(a := layer(0), backend="aot_eager"), layer(1)), (a, layer(2, 0.25))):
        stale = call(X).sum()
        a.load_state_dict(other.state_dict())
        with pytest.raises(sc.UnsupportedError, match="since replaced"):
            stale.backward()
        assert_close(call(X), by_definition(other))


def test_loading_the_same_pattern_disturbs_nothing():
    a = layer(0)
    held, loss = a.weight(), a(X).sum()
    a.load_state_dict(layer(0).state_dict())
    loss.backward()
    assert held == a.weight()


def test_a_module_that_was_loaded_in_inference_mode_trains():
    a, b = layer(0), layer(1)
    with torch.inference_mode():
        a.load_state_dict(b.state_dict())
    assert_close(*(torch.autograd.grad(module(X).sum(), module.weight.values) for module in (a, b)))


def test_a_matrix_that_was_returned_before_the_pattern_was_replaced_raises():
    a = layer(0)
    held = a.weight()
    a.load_state_dict(layer(1).state_dict())
    with pytest.raises(sc.ShapeError, match="build the tensor again"):
        held.toarray()


def test_layers_with_different_patterns_share_a_compiled_graph():
    torch.compiler.reset()
    counter = CompileCounter()
    call = torch.compile(lambda module: module(X), backend=counter, fullgraph=True)
    for seed in range(4):
        assert_close(call(layer(seed)), by_definition(layer(seed)))
    assert counter.frame_count == 1


def test_what_is_stored_names_no_private_class():
    torch.export.save(torch.export.export(layer(0), (X,)), file := io.BytesIO())
    for stored in (pickle.dumps(layer(0)), file.getvalue()):
        assert b"sparsecore.nn._" not in stored


def test_an_earlier_state_dict_keeps_its_values_when_another_pattern_is_loaded():
    a, b, restored = layer(0), layer(1), layer(2)
    before, state = a.weight().toarray().detach(), a.state_dict()
    a.load_state_dict(b.state_dict())
    restored.load_state_dict(state)
    assert_close(restored.weight().toarray(), before)
