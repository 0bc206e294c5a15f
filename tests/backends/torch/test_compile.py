import functools
import gc

import pytest
import torch
from support import run_python
from torch._dynamo.testing import CompileCounterWithBackend
from torch.testing import assert_close
from torch_operations import AGGREGATING, BUILDING, ON_A_PATTERN, T, dense, operands, pair, pattern

import sparsecore as sc
from sparsecore.nn import CsrParameter
from sparsecore_backends._torch.tokens import target_of

# torch warns about its own internals while it compiles.
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::UserWarning")


@pytest.fixture(autouse=True)
def _fresh_compiler():
    torch.compiler.reset()


def with_gradients(function, *inputs):
    inputs = [x.detach().requires_grad_() for x in inputs]
    result = function(*inputs)
    return result, torch.autograd.grad(result.abs().sum(), inputs)


@pytest.mark.parametrize("name", ON_A_PATTERN | AGGREGATING)
def test_methods_compile_to_one_graph_on_a_cold_pattern_that_works_afterwards(name):
    ours, definition = pair(name)
    expected = with_gradients(definition, *operands())
    assert_close(with_gradients(torch.compile(ours, fullgraph=True, backend="aot_eager"), *operands()), expected)
    assert_close(with_gradients(ours, *operands()), expected)


@pytest.mark.parametrize("name", BUILDING)
def test_constructors_and_operators_break_the_graph_but_stay_right(name):
    ours, definition = pair(name)
    compiled = torch.compile(ours, backend="aot_eager")
    for seed in (0, 1):
        assert_close(with_gradients(compiled, *operands(seed=seed)), with_gradients(definition, *operands(seed=seed)))


def random_matrix(size, nnz):
    rows, columns = torch.randint(size, (2, nnz), generator=torch.Generator().manual_seed(nnz))
    return T.from_coo(rows, columns, torch.arange(1.0, nnz + 1), (size, size))


def test_one_graph_serves_many_patterns():
    counter = CompileCounterWithBackend("aot_eager")
    layer = torch.compile(lambda a, x: a.mul(x[:, :1]).matmul(x) + a.sum(1)[:, None], fullgraph=True, backend=counter)
    for size in range(5, 17):
        a, x = random_matrix(size, 3 * size), torch.rand(size, 3)
        assert_close(layer(a, x), (a.to_dense() * x[:, :1]) @ x + a.to_dense().sum(1)[:, None])
    assert counter.frame_count == 2


def test_a_graph_with_a_plan_in_it_is_not_reused_for_a_lookalike_pattern():
    flipped = torch.compile(lambda a: a.transpose().to_dense(), fullgraph=True, backend="aot_eager")
    for columns in ([0, 1], [1, 0], [1, 1]):
        a = T.from_csr([0, 1, 2], columns, torch.tensor([1.0, 2.0]), (2, 2))
        assert_close(flipped(a), a.to_dense().T)


def test_a_pattern_outlives_its_tensor_until_backward():
    values, x = operands()
    result = torch.compile(T.matmul, fullgraph=True, backend="aot_eager")(
        pattern().with_values(values), x.requires_grad_()
    )
    gc.collect()
    result.sum().backward()
    assert_close(x.grad, dense(values).T @ torch.ones_like(x))


def test_inductor_with_a_plan_a_parameter_and_autocast():
    weight, other = CsrParameter(pattern()), pattern().T
    plan, x = weight().add_prepare(other), operands(torch.float32)[1]

    def step(x):
        with torch.autocast("cpu"):
            return weight().add_scaled(other, 2, 0.5, plan=plan).matmul(x.sin()).relu()

    result, expected = torch.compile(step, fullgraph=True)(x), step(x)
    assert_close(result, expected)
    by_definition = ((2 * dense(torch.ones(7)) + 0.5 * dense(torch.ones(7)).T) @ x.sin()).relu()
    assert_close(result.float(), by_definition, rtol=0.02, atol=0.03)
    assert_close(*(torch.autograd.grad(y.sum(), weight.values) for y in (result, expected)))


def test_torch_func_inside_a_compiled_graph():
    ours, definition = pair("matmul")
    transformed = [torch.func.grad(lambda *args, f=f: f(*args).sin().sum(), (0, 1)) for f in (ours, definition)]
    assert_close(
        torch.compile(transformed[0], fullgraph=True, backend="aot_eager")(*operands()), transformed[1](*operands())
    )


def test_a_traced_graph_does_not_bake_in_the_result():
    ours, definition = pair("matmul")
    graph = torch.fx.experimental.proxy_tensor.make_fx(ours)(*operands())
    assert_close(graph(*operands(seed=1)), definition(*operands(seed=1)))


def test_a_mistake_under_compile_keeps_its_error():
    with pytest.raises(sc.ShapeError):
        torch.compile(lambda x: pattern().matmul(x), backend="aot_eager")(torch.ones(3))


@pytest.mark.parametrize("strict", [False, True])
def test_an_exported_graph_backpropagates(strict):
    a = pattern()

    class Product(torch.nn.Module):
        def forward(self, values, x):
            return a.with_values(values).matmul(x)

    graph = torch.export.export(Product(), operands(), strict=strict).module()
    expected = with_gradients(lambda values, x: dense(values) @ x, *operands(seed=1))
    assert_close(with_gradients(graph, *operands(seed=1)), expected)


@pytest.mark.parametrize("name", ["matmul", "triangles", "sums"])
def test_a_traced_graph_checks_the_operands_that_it_is_given(name):
    graph = torch.fx.experimental.proxy_tensor.make_fx(pair(name)[0])(*operands())
    values, x = operands()
    with pytest.raises(sc.ShapeError, match="traced for another size"):
        graph(values[:3], x)


def test_a_traced_graph_backpropagates_and_refuses_torch_func():
    ours, definition = pair("matmul")
    graph = torch.fx.experimental.proxy_tensor.make_fx(ours)(*operands())
    assert_close(with_gradients(graph, *operands()), with_gradients(definition, *operands()))
    with pytest.raises(sc.UnsupportedError, match="already traced"):
        torch.func.jvp(graph, operands(), operands())


def test_a_token_of_another_process_names_nothing():
    script = "import sparsecore as sc; print(int(sc.eye(1, backend='torch')._pattern.token))"
    with pytest.raises(sc.UnsupportedError, match="another process"):
        target_of(torch.tensor(int(run_python(script))))


def test_the_first_call_of_a_process_may_be_compiled():
    script = """
        import torch, sparsecore as sc
        product = torch.compile(lambda v, x: sc.spmm([0, 1], [1, 0], v, (2, 2), x), backend="aot_eager")
        print(product(torch.tensor([2.0, 3.0]), torch.eye(2)).tolist())
    """
    assert run_python(script) == "[[0.0, 2.0], [3.0, 0.0]]"


def test_staying_on_a_device_needs_no_graph_break():
    a, x = pattern(), torch.ones(4)
    assert_close(torch.compile(lambda: a.to_device(x.device).matmul(x), fullgraph=True, backend="aot_eager")(), a @ x)
    assert (a @ x).tolist() == [3, 0, 2, 2]


OUTSIDE = sc.linalg.BiCGStab(rtol=1e-12)


@pytest.mark.parametrize(
    "solution",
    [
        lambda A, b: sc.linalg.solve(A, b),
        lambda A, b: sc.linalg.solve(A, b, sc.linalg.CG(rtol=1e-12)),
        lambda A, b: sc.linalg.solve(A, b, sc.linalg.CG(rtol=1e-12), x0=b),
        lambda A, b: sc.linalg.solve(A, b, OUTSIDE),
        lambda A, b: sc.linalg.factorize(A, sc.linalg.LU(symmetric=True)).solve(b),
    ],
)
def test_a_compiled_solve_follows_its_values(solution):
    A = sc.CsrTensor.from_dense(torch.tensor([[2.0, 1.0], [1.0, 3.0]], dtype=torch.float64))
    compiled = torch.compile(lambda values, b: solution(A.with_values(values), b), backend="aot_eager", fullgraph=True)
    operands = [(scale * A.values, torch.ones(2, dtype=torch.float64)) for scale in (1, 2)]
    # Both run forward before either runs backward.
    results = [compiled(values.requires_grad_(), b.requires_grad_()) for values, b in operands]
    for x, (values, b) in zip(results, operands, strict=True):
        expected = torch.linalg.solve(values.reshape(2, 2), b)
        torch.testing.assert_close(x, expected)
        torch.testing.assert_close(*(torch.autograd.grad(y.square().sum(), (values, b)) for y in (x, expected)))


def test_a_solver_that_is_made_in_a_compiled_function_keeps_its_options():
    A, b = sc.diags([-1.0, 2.5, -1.0], [-1, 0, 1], shape=(50, 50), backend="torch"), torch.ones(50)
    upper = A.triu()

    def compiled(function):
        return torch.compile(function, backend="aot_eager", fullgraph=True)

    assert_close(upper @ compiled(lambda b: sc.linalg.solve(upper, b, sc.linalg.Triangular(lower=False)))(b), b)
    in_steps = compiled(lambda b, solver: sc.linalg.solve(A, b, solver))
    assert_close(A @ in_steps(b, sc.linalg.CG(maxiter=99)), b, atol=1e-3, rtol=0)
    for hurried in (
        compiled(lambda b: sc.linalg.solve(A, b, sc.linalg.CG(maxiter=1))),
        lambda b: in_steps(b, sc.linalg.CG(maxiter=1)),
    ):
        with pytest.raises(sc.SolveError, match="no convergence in 1 steps"):
            hurried(b)


@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_spmm_takes_each_new_graph_in_one_compiled_graph(backend):
    def by_edges(rows, cols, values, size, x):
        return x.new_zeros(size[0], x.shape[1]).index_add(0, rows, values[:, None] * x[cols])

    def two_layers(multiply, rows, cols):
        return lambda values, x: multiply(cols, rows, values, (5, 4), multiply(rows, cols, values, (4, 5), x).sin())

    counter = CompileCounterWithBackend(backend)
    compiled = torch.compile(lambda i, j, *rest: two_layers(sc.spmm, i, j)(*rest), backend=counter, fullgraph=True)
    for _ in range(3):
        rows, cols, values, x = torch.randint(4, (9,)), torch.randint(5, (9,)), torch.randn(9), torch.randn(5, 3)
        found = with_gradients(functools.partial(compiled, rows, cols), values, x)
        assert_close(found, with_gradients(two_layers(by_edges, rows, cols), values, x))
    assert counter.frame_count == 1
    with pytest.raises(sc.FormatError, match=r"spmm: cols\[0\] is 5, outside 5 columns"):
        compiled(rows, torch.full((9,), 5), values.requires_grad_(), x.requires_grad_())


def test_spmm_takes_any_number_of_nodes_and_edges():
    compiled = torch.compile(
        lambda i, j, v, x: sc.spmm(i, j, v, (len(x), len(x)), x), backend="aot_eager", fullgraph=True
    )
    for nodes in range(4, 16):
        (rows, cols), values, x = torch.randint(nodes, (2, 3 * nodes)), torch.randn(3 * nodes), torch.randn(nodes, 3)
        expected = with_gradients(lambda v, x, i=rows, j=cols: sc.spmm(i, j, v, (len(x), len(x)), x), values, x)
        assert_close(with_gradients(functools.partial(compiled, rows, cols), values, x), expected)


def test_spmm_compiles_as_the_first_use_of_the_backend():
    run_python("""
        import torch, sparsecore as sc
        def product(index, x):
            return sc.spmm(index, index, None, (2, 2), x, return_num_nonzero=True)
        found = torch.compile(product, backend="eager", fullgraph=True)(torch.tensor([1, 1]), torch.ones(2, 1))
        assert [part.tolist() for part in found] == [[[0], [2]]] * 2
    """)
