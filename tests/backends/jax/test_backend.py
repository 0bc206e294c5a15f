"""What is particular to the `jax` backend, with x64 off unless a test asks for it."""

import gc
import pickle
import weakref
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import scipy.sparse
from jax.experimental import sparse
from support import run_python

import sparsecore as sc
from sparsecore_backends import JaxBackend
from sparsecore_backends._jax import callback

T = sc.CsrTensor
DENSE = np.float32([[0, 2, 0], [3, 0, 4]])


def matrix(backend="jax"):
    return T.from_dense(jnp.asarray(DENSE), backend=backend)


def test_jax_arrays_choose_the_backend_and_are_all_that_it_gives():
    A = T.from_dense(jnp.asarray(DENSE))
    assert A.backend.name == "jax"
    assert all(isinstance(array, jax.Array) for array in (A.indptr, A.indices, *A.to_coo(), A @ np.ones(3)))


@pytest.mark.parametrize(
    "build",
    [
        lambda A, x: T.from_dense(x),
        lambda A, x: T.from_coo(x[0].astype(int), x[1].astype(int), x[0], (5, 5)),
        lambda A, x: A.with_values(x[0]).without_zeros(),
        lambda A, x: A.filter(x[0] > 0),
        lambda A, x: A[x[0].astype(int) // 2],
    ],
)
@pytest.mark.parametrize("transform", [jax.jit, lambda f: lambda x: jax.vmap(f)(x[None])], ids=["jit", "vmap"])
def test_a_pattern_that_depends_on_a_tracer_says_what_to_do(build, transform):
    function = transform(partial(build, matrix()))
    with pytest.raises(sc.UnsupportedError, match=r"cannot depend on a tracer.*with_values"):
        function(jnp.asarray(DENSE))


def test_grad_alone_knows_the_numbers_and_may_build_a_pattern():
    np.testing.assert_array_equal(jax.grad(lambda x: T.from_dense(x).sum())(jnp.asarray(DENSE)), DENSE != 0)


def test_a_tensor_is_a_pytree_that_an_optimiser_can_train():
    A, optimiser = matrix(), optax.adam(0.5)

    @jax.jit
    def step(A, state):
        updates, state = optimiser.update(jax.grad(lambda A: A.sum())(A), state)
        return optax.apply_updates(A, updates), state

    trained, _ = step(*step(A, optimiser.init(A)))
    np.testing.assert_allclose(trained.toarray(), DENSE - (DENSE != 0), atol=1e-4)
    assert step._cache_size() == 1


def test_equal_patterns_share_a_compiled_function_and_others_do_not():
    product = jax.jit(lambda A: A @ jnp.arange(3.0))
    assert product(matrix()).tolist() == product(matrix()).tolist() == [2, 8]
    assert product._cache_size() == 1
    assert product(T.from_dense(jnp.asarray(DENSE[::-1]))).tolist() == [8, 2]


def test_a_tensor_of_another_backend_refuses_tracers():
    with pytest.raises(sc.BackendError, match="to_backend"):
        jax.jit(lambda A: A.sum())(T.from_dense(DENSE))


@pytest.mark.parametrize("route", ["auto", "xla"])
def test_a_pickle_keeps_the_route(route):
    A = pickle.loads(pickle.dumps(matrix(JaxBackend(route))))
    assert A.backend.options == JaxBackend(route).options
    np.testing.assert_array_equal(A.toarray(), DENSE)


def test_a_checked_backend_differentiates():
    A = matrix(sc.checked("jax"))
    assert jax.jit(jax.grad(lambda x: (A @ x).sum()))(jnp.ones(3)).tolist() == [3, 2, 4]


@pytest.mark.parametrize("route", ["auto", "xla"])
def test_a_diagonal_tensor_is_made_dense_under_jit(route):
    def dense(x):
        return sc.StructuredTensor.from_diagonal(x, backend=JaxBackend(route)).to_dense()

    with jax.checking_leaks():
        assert jax.jit(dense)(jnp.array([1.0, 2])).tolist() == [[1, 0], [0, 2]]


@pytest.mark.parametrize("scale", [lambda A, s: A * s, lambda A, s: A / s, lambda A, s: A.add_scaled(A, s, 1)])
@pytest.mark.parametrize(("number", "dtype"), [(2.0, "bfloat16"), (2, "bfloat16"), (2j, "complex64")])
def test_a_traced_python_number_widens_nothing(scale, number, dtype):
    assert jax.jit(scale)(matrix().astype("bfloat16"), number).dtype.name == dtype


def test_a_tensor_can_be_an_argument_of_an_exported_function():
    A = matrix(JaxBackend("xla"))
    assert jax.export.export(jax.jit(lambda A: A @ jnp.ones(3)))(A).call(A).tolist() == [2, 7]


def every_kind_of_product(A, x):
    attention = A.sampled_matmul(x, x.mT).softmax()
    return attention @ x + A.matmul(x, reduce="max") * A.matmul(x, reduce="mean") + (A @ A) @ x


def test_an_exported_gradient_takes_any_batch_and_any_width():
    A = T.from_dense(np.tri(20, dtype=np.float32) / 20, backend=JaxBackend("xla"))
    gradient = jax.jit(jax.grad(lambda A, x: every_kind_of_product(A, x).sum(), (0, 1)))
    shape = jax.export.symbolic_shape("b, 20, k", constraints=["k <= 1000"])
    exported = jax.export.export(gradient)(A, jax.ShapeDtypeStruct(shape, np.float32))
    x = np.random.default_rng(0).random((3, 20, 2), np.float32)
    found, expected = exported.call(A, x), gradient(A.to_backend("jax"), x)
    for ours, theirs in zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-5)


def test_exported_attention_takes_any_number_of_heads():
    def gradient(backend):
        A = T.from_dense(np.tri(6, dtype=np.float32), backend=backend)
        return jax.jit(jax.grad(lambda q: A.attention(q, q, q).sum()))

    like = jax.ShapeDtypeStruct(jax.export.symbolic_shape("h, 6, 4"), np.float32)
    q = np.random.default_rng(0).random((3, 6, 4), np.float32)
    found = jax.export.export(gradient(JaxBackend("xla")))(like).call(q)
    np.testing.assert_allclose(found, gradient("jax")(q), rtol=1e-4, atol=1e-5)


def test_an_exported_einsum_takes_any_batch():
    def scaled(x):
        scales = sc.StructuredTensor.from_diagonal(jnp.array([2.0, 3]), backend=JaxBackend("xla"))
        return sc.einsum("ij,bj->bi", scales, x).to_dense()

    exported = jax.export.export(jax.jit(scaled))(jax.ShapeDtypeStruct(jax.export.symbolic_shape("b, 2"), np.float32))
    assert exported.call(jnp.ones((3, 2))).tolist() == [[2, 3]] * 3


@pytest.mark.parametrize("route", ["auto", "xla"])
def test_a_shape_that_fits_no_memory_can_be_traced_and_cannot_be_run(route):
    A, huge = sc.eye(2**10, backend=JaxBackend(route)), jax.ShapeDtypeStruct((2**20, 2**10, 2**20), np.float32)
    assert jax.eval_shape(every_kind_of_product, A, huge).shape == huge.shape
    outer = jax.eval_shape(lambda x: sc.einsum("i,j->ij", x, x).to_dense(), jax.ShapeDtypeStruct((2**24,), np.float32))
    assert outer.shape == (2**24, 2**24)
    wide = T.from_coo([0], [0], [1.0], (2**20, 1), backend=JaxBackend(route))
    for product in (T.matmul, jax.jit(T.matmul)):
        with pytest.raises(sc.SizeError, match="4 TiB"):
            product(wide, jnp.ones((1, 2**20)))


def test_an_operand_that_xla_has_yet_to_refuse_raises_and_does_not_abort():
    printed = run_python("""
        import jax, jax.numpy as jnp, sparsecore as sc
        slowly, square = jax.jit(lambda m: (m @ m)[:3, :1]), jnp.ones((600, 600))
        for _ in range(10):
            try:
                sc.get_backend("jax").to_host(jnp.broadcast_to(slowly(square), (3, 2**48)))
            except jax.errors.JaxRuntimeError as error:
                print("Out of memory" in str(error))
    """)
    assert printed.split() == ["True"] * 10


def test_a_subnormal_entry_is_not_zero():
    A = T.from_dense(np.float32([[1e-40, 0]]), backend="jax")
    assert (A.without_zeros().nnz, len(A.nonzero()[0]), (A > 0).nnz) == (1, 1, 1)


# 64 bits


def test_double_precision_is_rounded_only_while_x64_is_off():
    third = scipy.sparse.csr_array([[1 / 3]])
    assert T.from_scipy(third, backend="jax").dtype == np.float32
    with jax.enable_x64(True):
        assert (T.from_scipy(third, backend="jax") @ jnp.ones(1)).item() == 1 / 3


@pytest.mark.parametrize("route", ["auto", "xla"])
def test_cells_past_32_bits_do_not_wrap(route):
    # As keys in 32 bits, these two cells would be one.
    size, on = 2**17, {"backend": JaxBackend(route)}
    A, B = (T.from_coo([row], [7], [1.0], (size, size), **on) for row in (1, 1 + 2**15))
    assert jax.jit(lambda A, B: A + B)(A, B).to_coo()[0].tolist() == [1, 1 + 2**15]
    assert (A * B).nnz == 0
    assert (A @ B.T).to_coo()[1].tolist() == [1 + 2**15]


def test_a_shape_that_needs_64_bits_works_or_is_refused():
    def wide():
        return T.from_coo([0], [2**32 + 1], [2.0], (1, 2**33), backend="jax")

    with pytest.raises(sc.SizeError, match="Turn on its 64-bit integers"):
        wide()
    with jax.enable_x64(True):
        assert (wide() + wide()).indices.tolist() == [2**32 + 1]


# jax.experimental.sparse


@pytest.mark.parametrize(
    "native",
    [
        sparse.BCOO.fromdense,
        sparse.BCSR.fromdense,
        lambda dense: sparse.BCOO.fromdense(dense, nse=5),
        lambda dense: sparse.BCSR.fromdense(dense, nse=5),
        lambda dense: sparse.BCOO.fromdense(dense, n_batch=1),
    ],
)
def test_from_native_takes_every_layout_and_drops_padding(native):
    A = T.from_native(native(jnp.asarray(DENSE)), backend="jax")
    assert A.nnz == 3
    np.testing.assert_array_equal(A.toarray(), DENSE)


@pytest.mark.parametrize(("format", "kind"), [("csr", sparse.BCSR), ("coo", sparse.BCOO)])
def test_to_native_and_back_under_grad(format, kind):
    A = matrix()
    native = A.to_native(format)
    assert type(native) is kind
    np.testing.assert_array_equal(native.todense(), DENSE)
    A.to_native(format).data.delete()
    assert A.sum() == 9
    gradient = jax.grad(lambda A: T.from_native(A.to_native(format)).sum())(matrix())
    assert gradient.values.tolist() == [1, 1, 1]


# Inside a compiled program


def test_subnormals_survive_on_every_thread():
    pattern = scipy.sparse.random_array((20_000, 2000), density=0.01, rng=0, dtype=np.float32, format="csr")
    A, x = T.from_scipy(pattern * np.float32(1e-20)), np.full((2000, 16), 1e-20, np.float32)
    expected = A @ x
    assert 0 < expected.max() < np.finfo(np.float32).tiny
    product, A = jax.jit(lambda A, x: A @ x), A.to_backend("jax")
    assert {np.asarray(product(A, x)).tobytes() for _ in range(10)} == {expected.tobytes()}


@pytest.mark.parametrize("batch", [(), (3,)])
def test_a_product_that_is_written_in_place_is_right(batch):
    A = T.from_scipy(scipy.sparse.random_array((500, 500), density=0.05, rng=0), dtype="float32")
    values, x = (np.random.default_rng(0).random(shape, np.float32) for shape in ((*batch, A.nnz), (500, 64)))
    twice = jax.jit(lambda A, x: A @ (A @ x))
    B = A.with_values(values)
    np.testing.assert_allclose(twice(B.to_backend("jax"), x), B @ (B @ x), rtol=1e-5)


def test_the_public_callback_serves_where_the_experimental_one_is_gone(monkeypatch):
    monkeypatch.setattr(callback, "buffer_callback", None)
    gradient = jax.jit(jax.grad(lambda A, x: (A @ x).sum()))
    assert "python_cpu_callback" in gradient.lower(matrix(), jnp.ones((3, 2))).as_text()
    assert gradient(matrix(), jnp.ones((3, 2))).values.tolist() == [2, 2, 2]


@pytest.mark.parametrize("route", ["auto", "xla"])
def test_only_the_tuned_route_calls_back(route):
    text = jax.jit(lambda A: (A @ A.T).softmax() @ jnp.ones(2)).lower(matrix(JaxBackend(route))).as_text()
    assert ("callback" in text) == (route == "auto")


def test_a_failed_solve_under_jit_still_names_its_cause():
    with pytest.raises(Exception, match="LU: the matrix is singular"):
        jax.jit(sc.linalg.solve)(sc.diag(jnp.array([1.0, 0])), jnp.ones(2)).block_until_ready()


def test_a_tensor_follows_its_values_to_a_second_device():
    script = """
        import jax, jax.numpy as jnp, sparsecore as sc
        jax.config.update("jax_num_cpu_devices", 2)
        second = jax.devices()[1]
        A = jax.device_put(sc.diag(jnp.array([2.0, 3.0])), second)
        x = jax.device_put(jnp.ones(2), second)
        results = [A @ x, jax.jit(lambda A, x: A @ x)(A, x), (A + A.T).values / 2, A.to_device("cpu:1").indptr[1:] + 1]
        print({(result.device.id, tuple(map(float, result))) for result in results})
    """
    assert run_python(script) == "{(1, (2.0, 3.0))}"


@pytest.mark.parametrize("route", ["auto", "xla"])
def test_gradients_under_shard_map_are_summed_over_the_devices(route):
    script = f"""
        import jax, jax.numpy as jnp, numpy as np, sparsecore as sc, sparsecore_backends
        jax.config.update("jax_num_cpu_devices", 2)
        A = sc.diag(jnp.array([2.0, 3.0]), backend=sparsecore_backends.JaxBackend("{route}"))
        def gradients(product):
            def loss(values, scale, X):
                return jax.lax.psum((scale * product(values, X) ** 2).sum(), "d")
            mesh, specs = jax.sharding.Mesh(np.array(jax.devices()), "d"), (jax.P(), jax.P(), jax.P(None, "d"))
            gradient = jax.grad(jax.shard_map(loss, mesh=mesh, in_specs=specs, out_specs=jax.P()), (0, 1, 2))
            point = A.values, 1.5, jnp.arange(4.0).reshape(2, 2)
            return [part.tolist() for function in (gradient, jax.jit(gradient)) for part in function(*point)]
        print(gradients(lambda values, X: A.with_values(values) @ X) == gradients(lambda v, X: v[:, None] * X))
    """
    assert run_python(script) == "True"


@pytest.mark.parametrize("route", ["auto", "xla"])
@pytest.mark.parametrize("transform", [jax.grad, jax.jit])
def test_a_transform_keeps_no_pattern_alive(transform, route):
    def step():
        A = T.from_dense(jnp.eye(2), backend=JaxBackend(route))
        transform(lambda x: (A.with_values(x[0]).softmax() @ x).sum())(jnp.ones((2, 2))).block_until_ready()
        return weakref.ref(A.handle)

    pattern = step()
    gc.collect()
    assert pattern() is None


def test_an_eager_step_compiles_nothing_for_a_graph_with_a_new_number_of_entries(caplog):
    """JAX keeps thousands of programs, of a megabyte each."""

    def step(entries):
        A = T.from_coo(*np.divmod(np.arange(entries), 50), None, (50, 50), backend="jax")
        return jax.grad(lambda A, x: (A @ (A @ x)).sum(), 1)(A, x), jax.grad(lambda A: (A @ x).sum())(A)

    x = jnp.ones((50, 2))
    step(1234)
    with jax.log_compiles():
        assert step(1235)[1].values.tolist() == [2] * 1235
    assert [line for line in caplog.messages if line.startswith("Compiling")] == []


def test_an_eager_gradient_keeps_no_factors_alive():
    made = []

    class Watched:
        def factorize(self, A):
            made.append(weakref.ref(factors := sc.linalg.LU().factorize(A)))
            return factors

    gradient = jax.grad(lambda A: sc.linalg.solve(A, jnp.ones(2), Watched()).sum())(sc.diag(jnp.array([1.0, 2])))
    assert gradient.values.tolist() == [-1, -0.25]
    gc.collect()
    assert [factors() for factors in made] == [None]


def test_memory_is_flat_over_jitted_solves():
    script = """
        import resource, jax, jax.numpy as jnp, scipy.sparse as sp, sparsecore as sc

        line = sp.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(60, 60))
        A, sizes = sc.CsrTensor.from_scipy(sp.kronsum(line, line), backend="jax"), []
        step = jax.jit(jax.grad(lambda scale: sc.linalg.solve(scale * A, jnp.ones(3600)).sum()))
        for at in range(220):
            step(1.0 + at).block_until_ready()
            sizes.append(int(open("/proc/self/statm").read().split()[1]) * resource.getpagesize())
        print((sizes[-1] - sizes[19]) >> 20)
    """
    # Leaked, the 200 sets of factors take 300 MB.
    assert int(run_python(script)) < 40
