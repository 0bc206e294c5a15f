"""The multiply family, selections and sums, against dense NumPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.linalg import lsqr
from support import assert_same, matrices, random_tensor, summed, whole_numbers

import sparsecore as sc

T = sc.CsrTensor
rng = np.random.default_rng(0)
shapes = st.tuples(st.integers(0, 5), st.integers(0, 5))


@pytest.mark.parametrize("shape", [(), (1,), (5,), (1, 1), (4, 1), (1, 5), (4, 5)])
def test_dense_factors_broadcast_as_in_numpy(shape):
    a, x = random_tensor(0, (4, 5), 14), np.asarray(2.0 ** whole_numbers(rng, shape))
    for product in (a * x, x * a, a / np.asarray(1 / x)):
        assert product.handle is a.handle
        assert_same(summed(product), summed(a) * x)


def test_a_factor_is_never_expanded_or_read_where_nothing_is_stored():
    n = 300_000
    a, factors = T.from_coo([1], [2], [3.0], (n, n)), np.full(n, np.nan)
    factors[1:3] = 5, 7
    assert (a * factors * factors[:, None]).values.tolist() == [105]


def test_scalars_keep_the_precision():
    a = sc.eye(1, dtype="float32")
    assert [x.dtype for x in (a * 2, np.float64(2) * a, a / 3, a * 1j)] == [np.float32] * 3 + [np.complex64]


@given(st.data(), shapes, shapes, st.sampled_from(["numpy", "scipy"]))
def test_sparse_factors_give_the_sorted_intersection(data, first, second, backend):
    a, b = (T.from_data(data.draw(matrices(shape, "float64")), backend) for shape in (first, second))
    shape = np.maximum(first, second)

    def padded(x):
        return np.pad(summed(x), [(0, extra) for extra in shape - x.shape])

    product = a.mul(b, grow=True)
    assert_same(summed(product), padded(a) * padded(b))
    assert product.is_canonical
    assert product.nnz == np.count_nonzero(
        padded(a.with_values(np.ones(a.nnz))) * padded(b.with_values(np.ones(b.nnz)))
    )


def test_in_place_products_change_this_object_alone():
    a = random_tensor(0, (4, 5), 14)
    before, values, earlier, alias = summed(a), a.values, a.T, a
    a.transpose_matmul(np.ones(4))
    a *= np.arange(5.0)
    assert a.mul_nnz_(np.full(14, 2.0)).mul_(3) is a is alias
    assert_same(summed(a.T), 6 * (before * np.arange(5)).T)
    assert_same(a.transpose_matmul(np.eye(4)), summed(a.T))
    assert_same(summed(earlier), before.T)
    assert_same(summed(a.with_values(values)), before)


def test_mul_nnz_in_each_layout():
    a, v = random_tensor(0, (4, 5), 14), np.arange(14.0)
    for layout in (None, "csr", "coo"):
        assert_same(a.mul_nnz(v, layout).values, a.values * v)
    assert_same(a.mul_nnz(v, layout="csc").T.values, a.T.values * v)
    places = np.argsort(np.argsort(a.indices, kind="stable"))
    assert_same(a.mul_nnz(v, layout="csc").values, a.values * v[places])


@given(st.data(), shapes, st.integers(-7, 7))
def test_selections_and_sums(data, shape, k):
    a = T.from_data(data.draw(matrices(shape, "complex64")))
    dense = summed(a)
    assert_same(summed(a.tril(k)), np.tril(dense, k))
    assert_same(summed(a.triu(k)), np.triu(dense, k))
    assert_same(a.diagonal(), dense.diagonal())
    assert_same(a.filter(a.values.real > 0).values, a.values[a.values.real > 0])
    for axis in (None, 0, 1, -1, -2):
        assert_same(a.sum(axis), dense.sum(axis))


def test_scipys_solvers_get_the_conjugate_transpose():
    dense, x = whole_numbers(rng, (8, 3), "complex128"), np.array([1, 2j, 3])
    np.testing.assert_allclose(lsqr(T.from_dense(dense), dense @ x, atol=1e-12, btol=1e-12)[0], x, atol=1e-9)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda a: a * np.ones(4), sc.ShapeError, r"v\[:, None\]"),
        (lambda a: a * np.ones((1, 4, 5)), sc.ShapeError, "broadcast"),
        (lambda a: a[0] * np.ones((4, 5)), sc.ShapeError, "broadcast"),
        (lambda a: a * a.T, sc.ShapeError, "grow=True"),
        (lambda a: a * [1.0] * 5, sc.DTypeError, "list"),
        (lambda a: a / a, sc.DTypeError, "CsrTensor"),
        (lambda a: a.mul_(a), sc.DTypeError, r"A = A \* B"),
        (lambda a: a.mul_nnz_(np.ones(3)), sc.ShapeError, "14 entries"),
        (lambda a: a.mul_nnz_(np.ones(14), "bsr"), ValueError, "'csc'"),
        (lambda a: a.filter(np.ones(14)), sc.DTypeError, "boolean"),
        (lambda a: a.filter([True]), sc.ShapeError, "14"),
        (lambda a: a.tril(0.5), sc.DTypeError, "integer"),
        (lambda a: a.sum(2), sc.ShapeError, "axis"),
    ],
)
def test_bad_input_changes_nothing(call, error, message):
    a = random_tensor(0, (4, 5), 14)
    with pytest.raises(error, match=message):
        call(a)
    assert_same(a, random_tensor(0, (4, 5), 14))
