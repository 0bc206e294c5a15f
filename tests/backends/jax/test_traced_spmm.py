"""`spmm` on indices that are tracers."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import sparsecore as sc
from sparsecore._csr.building import spmm

SIZE = (6, 6)


def graphs(*leading, seed=0):
    rng = np.random.default_rng(seed)
    return *jnp.asarray(rng.integers(0, 6, (2, *leading, 20))), jnp.asarray(
        rng.standard_normal((*leading, 20)), "float32"
    )


def by_edges(rows, cols, values, size, x):
    return jax.ops.segment_sum(values[:, None] * x[cols], rows, size[0])


def step(multiply):
    def loss(rows, cols, values, x):
        for _ in range(3):
            x = jnp.tanh(multiply(rows, cols, values, SIZE, x))
        return (x**2).sum()

    return jax.value_and_grad(loss, (2, 3))


def assert_close(found, expected):
    for ours, theirs in zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=2e-4, rtol=1e-4)


X = np.random.default_rng(9).standard_normal((6, 3), np.float32)


def test_new_graphs_compile_once_and_are_sorted_once(monkeypatch):
    sorts, traces, original = [], [], spmm.formats.coordinate_plan
    monkeypatch.setattr(spmm.formats, "coordinate_plan", lambda *args: sorts.append(1) or original(*args))
    compiled = jax.jit(lambda *args: traces.append(1) or step(sc.spmm)(*args))
    for seed in (1, 2, 3):
        assert_close(compiled(*graphs(seed=seed), X), step(by_edges)(*graphs(seed=seed), X))
    assert (len(traces), len(sorts)) == (1, 3)


def test_under_vmap_and_scan():
    def both(multiply):
        mapped = jax.vmap(step(multiply), (0, 0, 0, None))(*graphs(5), X)
        return mapped, jax.lax.scan(lambda x, graph: (x, step(multiply)(*graph, x)), jnp.asarray(X), graphs(5))[1]

    assert_close(both(sc.spmm), both(by_edges))


@pytest.mark.parametrize("bad", [-1, 6, 2**31 - 1])
def test_an_index_out_of_range_is_an_error_when_the_graph_runs(bad):
    rows, cols, values = graphs()
    with pytest.raises(Exception, match=rf"spmm: rows\[3\] is {bad}, outside 6 rows"):
        jax.block_until_ready(jax.jit(step(sc.spmm))(rows.at[3].set(bad), cols, values, X))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda i, j, v: sc.spmm(i, j[:5], v, SIZE, X), sc.FormatError, "of one length"),
        (lambda i, j, v: sc.spmm(i, j, v, (6, 5), X), sc.ShapeError, "needs 5 rows"),
        (lambda i, j, v: sc.spmm(i, j, v.astype("float16"), SIZE, X), sc.DTypeError, "one dtype"),
        (lambda i, j, v: sc.CsrTensor.from_coo(i, j, v, SIZE), sc.UnsupportedError, r"sc.spmm\(rows"),
    ],
)
def test_mistakes_are_named_while_tracing(call, error, message):
    with pytest.raises(error, match=message):
        jax.eval_shape(call, *graphs())


def test_a_list_of_values_is_not_cut_to_the_integers_of_the_operand():
    product = jax.jit(lambda index: sc.spmm(index, index, [0.5, 0.5], (2, 2), jnp.ones((2, 1), int)))
    assert product(jnp.arange(2)).tolist() == [[0.5], [0.5]]
    with pytest.raises(jax.errors.JaxRuntimeError, match="integer"):
        product(jnp.arange(2.0)).block_until_ready()
