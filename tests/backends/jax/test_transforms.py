"""Every operation under JAX's transforms, on the CPU's route and on that of other devices."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from jax.test_util import check_grads
from jax_operations import OPERATIONS, REAL_ONLY, operands, pair
from torch_operations import INDICES, ROWS, pattern

import sparsecore as sc
from sparsecore.extensions import PRIMITIVES
from sparsecore_backends import JaxBackend
from sparsecore_backends._jax import primitive as adapter

pytestmark = pytest.mark.usefixtures("x64")
BACKENDS = {"auto": JaxBackend(), "xla": JaxBackend(kernels="xla")}


def assert_close(found, expected):
    for ours, theirs in zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-9, atol=1e-10, strict=True)


def on_torch(arrays):
    return tuple(torch.tensor(np.asarray(array)) for array in arrays)


@pytest.mark.parametrize("route", BACKENDS)
@pytest.mark.parametrize("name", OPERATIONS)
def test_jit_grad_jvp_vmap_and_scan_agree_with_the_dense_definition(name, route):
    ours, definition = pair(name, BACKENDS[route])
    point, direction = operands(), operands(seed=1)
    stacks = jax.tree.map(lambda *arrays: jnp.stack(arrays), point, direction)

    @jax.jit
    def transformed(point, direction, stacks):
        return (
            jax.jvp(ours, point, direction),
            jax.grad(lambda *point: (ours(*point) ** 2).sum(), (0, 1))(*point),
            jax.vmap(ours)(*stacks),
            jax.vmap(ours, (None, 2))(point[0], jnp.moveaxis(stacks[1], 0, 2)),
            jax.lax.scan(lambda carry, one: (carry, ours(*one)), 0, stacks)[1],
        )

    found = transformed(point, direction, stacks)
    eager = ours(*point)
    point, direction = on_torch(point), on_torch(direction)
    both = torch.stack([definition(*point), definition(*direction)])
    expected = (
        torch.func.jvp(definition, point, direction),
        torch.func.grad(lambda *point: (definition(*point) ** 2).sum(), (0, 1))(*point),
        both,
        torch.stack([both[0], definition(point[0], direction[1])]),
        both,
    )
    assert_close((found, eager), (expected, both[0]))


@pytest.mark.parametrize("name", sorted(OPERATIONS.keys() - REAL_ONLY))
def test_a_complex_gradient_is_the_conjugate_of_torchs(name):
    ours, definition = pair(name)
    point = operands("complex128")
    found = jax.jit(jax.grad(lambda *point: (ours(*point) ** 2).sum().real, (0, 1)))(*point)
    expected = torch.func.grad(lambda *point: (definition(*point) ** 2).sum().real, (0, 1))(*on_torch(point))
    assert_close(found, [gradient.conj().resolve_conj() for gradient in expected])


def test_complex_gradients_equal_those_of_dense_jax():
    a, point = pattern("jax"), operands("complex128")

    def loss(matrix, solve, eye):
        def function(values, x):
            A = matrix(values)
            return (solve(A + 9 * eye, (A @ A.conj().T) @ x) ** 2).sum()

        return jax.jit(jax.grad(lambda *point: abs(function(*point)), (0, 1)))(*point)

    def dense(values):
        return jnp.zeros((4, 4), values.dtype).at[np.array(ROWS), np.array(INDICES)].add(values)

    expected = loss(dense, jnp.linalg.solve, jnp.eye(4))
    assert_close(loss(a.with_values, sc.linalg.solve, sc.eye(4, backend="jax")), expected)


@pytest.fixture(scope="module")
def calls():
    """One call of each primitive, as the operations and their derivatives make it."""
    found, apply = {}, adapter.apply

    def recording(context, primitive, args, tuned):
        known = [arg.to_concrete_value() if isinstance(arg, jax.core.Tracer) else arg for arg in args]
        if all(arg is not None for arg in known[: len(primitive.ranks)]):
            found.setdefault(primitive.name, (context, known))
        return apply(context, primitive, args, tuned)

    with pytest.MonkeyPatch.context() as patch, jax.enable_x64(True):
        patch.setattr(adapter, "apply", recording)
        for name in OPERATIONS:
            function = pair(name)[0]
            result, pull_back = jax.vjp(function, *operands())
            pull_back(result)
            jax.jvp(lambda *point, function=function: jax.jvp(function, point, point), operands(), operands())
        jax.jvp(jax.grad(lambda *point: pair("attention")[0](*point).sum(), 1), operands(), operands())
    return found


# These have a first derivative at most, which test_spectra.py checks.
_SPECTRAL = {"eigsh", "eigsh_with_mass", "truncated_svd", "logdet", "selected_inverse", "missing"}


@pytest.mark.parametrize("tuned", [True, False], ids=BACKENDS)
@pytest.mark.parametrize("name", [name for name, one in PRIMITIVES.items() if one.derivative and name not in _SPECTRAL])
def test_first_and_second_derivatives_of_each_primitive(calls, name, tuned):
    (context, args), primitive = calls[name], PRIMITIVES[name]
    floating = [at for at in range(len(primitive.ranks)) if args[at].dtype.kind == "f"]

    def function(*given):
        moved = dict(zip(floating, given, strict=True))
        return adapter.apply(context, primitive, tuple(moved.get(at, arg) for at, arg in enumerate(args)), tuned)

    # Away from ties, where a maximum has no derivative.
    rng = np.random.default_rng(0)
    point = [args[at] + rng.uniform(0.1, 0.2, args[at].shape) for at in floating]
    check_grads(function, point, order=2, modes=("fwd", "rev"))


def test_a_hessian_through_a_scan_over_tensors():
    a, (values, x) = pattern("jax"), operands()

    def sparse(values):
        step = lambda A, x: (A.with_values(jnp.sin(A.values)), (A @ x).sum())  # noqa: E731
        return (jax.lax.scan(step, a.with_values(values), x)[1] ** 2).sum()

    def dense(values):
        total = 0
        for row in x:
            total, values = total + (values * row[np.array(INDICES)]).sum() ** 2, jnp.sin(values)
        return total

    assert_close(*(jax.jit(jax.hessian(function))(values) for function in (sparse, dense)))
