"""Graphs from `torch.export`, `make_fx` and `torch.jit.trace`, away from the call that made them."""

import pytest
import torch
from support import run_python
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close
from torch_operations import AGGREGATING, ON_A_PATTERN, dense, operands, pair, pattern

import sparsecore as sc
from sparsecore.nn import SparseLinear

pytestmark = pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning", "ignore::DeprecationWarning")
TRACERS = {
    "make_fx": lambda function, *args: make_fx(function)(*args),
    "make_fx before dispatch": lambda function, *args: make_fx(function, pre_dispatch=True)(*args),
    "jit": lambda function, *args: torch.jit.trace(function, args),
}


class Model(torch.nn.Module):
    def __init__(self, solver=None):
        super().__init__()
        self.first, self.solver = SparseLinear(pattern(), torch.ones(4)), solver or sc.linalg.BiCGStab(1e-6)
        self.shift = 9 * sc.eye(4, backend="torch")

    def forward(self, x):
        A = self.first.weight()
        return sc.linalg.solve(A.transpose().add(self.shift), A.sparse_matmul(A).matmul(self.first(x)), self.solver)


@pytest.mark.parametrize("strict", [False, True])
def test_a_saved_graph_runs_and_backpropagates_in_another_process(strict, tmp_path):
    model, x = Model(), torch.randn(4, 4, requires_grad=True)
    torch.export.save(torch.export.export(model, (torch.ones(4, 4),), strict=strict), tmp_path / "model.pt2")
    torch.save((x, model(x), *torch.autograd.grad(model(x).sum(), x)), tmp_path / "expected.pt")
    script = """
        import torch, sparsecore as sc
        sc.get_backend("torch")
        graph, (x, *expected) = torch.export.load("model.pt2").module(), torch.load("expected.pt")
        torch.testing.assert_close([graph(x), *torch.autograd.grad(graph(x).sum(), x)], expected)
        print("equal")
    """
    assert run_python(script, cwd=tmp_path) == "equal"


def test_a_graph_whose_solver_cannot_be_pickled_still_runs_here():
    model, x = Model(sc.linalg.BiCGStab(1e-6, preconditioner=lambda r: r)), torch.randn(4, 4)
    assert_close(torch.export.export(model, (torch.ones(4, 4),)).module()(x), model(x))


@pytest.mark.parametrize("tracer", TRACERS)
@pytest.mark.parametrize("name", ON_A_PATTERN | AGGREGATING)
def test_a_graph_that_was_traced_on_a_fresh_pattern_follows_its_operands(tracer, name):
    ours, definition = pair(name)
    assert_close(TRACERS[tracer](ours, *operands())(*operands(seed=1)), definition(*operands(seed=1)))


@pytest.mark.parametrize("tracer", TRACERS)
@pytest.mark.parametrize(
    "build",
    [
        lambda index: sc.CsrTensor.from_coo(index, index.flip(0), None, (4, 4)),
        lambda index: sc.CsrTensor.from_csr([0, 1, 2], index + 1, None, (2, 4)),
        lambda index: sc.CsrTensor.from_csc([0, 1, 2], index, None, (4, 2)),
        lambda index: sc.CsrTensor.from_ell(index[:, None], torch.ones(2, 1), (2, 4)),
        lambda index: sc.CsrTensor.from_dense(index[None].float()),
        lambda index: sc.Assembler(index, index, (4, 4)).assemble(torch.ones(2)),
        lambda index: pattern()[index],
        lambda index: pattern()[:, index],
        lambda index: pattern()[index, index],
        lambda index: pattern().filter(torch.arange(7) > index[0]),
        lambda index: pattern()[torch.randint(4, (2,))],
    ],
)
def test_a_pattern_that_depends_on_an_argument_is_refused(tracer, build):
    with pytest.raises(sc.UnsupportedError, match="cannot depend on a traced tensor"):
        TRACERS[tracer](lambda index: build(index).sum(), torch.tensor([0, 2]))


@pytest.mark.parametrize("tracer", TRACERS)
def test_a_pattern_of_constants_may_be_built_while_tracing(tracer):
    def product(values):
        index = torch.arange(2)
        return sc.CsrTensor.from_coo(index, 1 - index, values, (2, 2)).T @ torch.tensor([1.0, 10])

    assert TRACERS[tracer](product, torch.ones(2))(torch.tensor([2.0, 3])).tolist() == [30, 2]


@pytest.mark.parametrize("tracer", TRACERS)
def test_a_trainable_layer_is_traced_with_its_gradients(tracer):
    layer = SparseLinear.from_dense(torch.nn.Linear(4, 3), 0.5)
    traced, x = TRACERS[tracer](layer, torch.ones(2, 4, requires_grad=True)), torch.randn(2, 4, requires_grad=True)
    assert_close(*(torch.autograd.grad(model(x).square().sum(), x) for model in (traced, layer)))


@pytest.mark.parametrize("tracer", TRACERS)
def test_a_traced_bound_of_a_slice_is_refused(tracer):
    a = sc.eye(3, backend="torch")
    with pytest.raises(sc.UnsupportedError, match="traced tensor"):
        TRACERS[tracer](lambda row: a[row : row + 1].toarray(), torch.tensor(1))


@pytest.mark.parametrize(
    "use",
    [
        lambda a, k: a.tril(k).toarray(),
        lambda a, k: a.triu(k).toarray(),
        lambda a, k: a.diagonal(k),
        lambda a, k: a.trace(k),
        lambda a, k: a.with_diagonal(1.0, k).toarray(),
        lambda a, k: a.sum(k),
        lambda a, k: a.argmax(k),
        lambda a, k: a.softmax(k).values,
        lambda a, k: (a > k).sum(),
        lambda a, k: sc.eye(4, k=k, backend="torch").toarray(),
        lambda a, k: sc.eye(k, backend="torch").toarray(),
        lambda a, k: sc.diags(a.values, k).toarray(),
        lambda a, k: sc.diags([a.values], k[None]).toarray(),
        lambda a, k: sc.diags(a.values, shape=(k, k)).toarray(),
        lambda a, k: sc.random(k, k, rng=0, backend="torch").toarray(),
        lambda a, k: sc.CsrTensor.from_coo([0], [0], a.values[:1], (k, 2)).toarray(),
    ],
)
def test_a_traced_offset_size_axis_or_threshold_is_refused_and_a_constant_one_is_not(use):
    a, one = pattern(), torch.tensor(1)
    with pytest.raises(sc.UnsupportedError, match="traced tensor"):
        torch.jit.trace(lambda k: use(a, k), one)
    assert_close(torch.jit.trace(lambda x: x * use(a, one), torch.ones(()))(torch.ones(())), 1.0 * use(a, one))


def test_a_size_of_a_traced_operand_may_decide_a_pattern():
    traced = torch.jit.trace(lambda x: sc.eye(x.shape[0], k=1, backend="torch") @ x, torch.ones(3))
    assert traced(torch.tensor([1.0, 2, 3])).tolist() == [2, 3, 0]


def test_a_trace_that_makes_a_new_pattern_passes_its_check():
    a, (values, x) = pattern(), operands(torch.float32)
    traced = torch.jit.trace(lambda v, x: (a.with_values(v) + a.with_values(v).T) @ x, (-values, -x))
    assert_close(traced(values, x), (dense(values) + dense(values).T) @ x)


def test_an_export_may_be_the_first_to_need_a_compiled_kernel():
    script = """
        import torch, sparsecore as sc

        class Model(torch.nn.Module):
            A = sc.eye(3, backend="torch")

            def forward(self, x):
                return self.A.add(self.A.transpose()).matmul(x, reduce="max")

        print(torch.export.export(Model(), (torch.ones(3, 2),), strict=False).module()(torch.ones(3, 2)).sum().item())
    """
    assert run_python(script) == "12.0"
