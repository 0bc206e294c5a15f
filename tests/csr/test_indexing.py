import array
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import assert_same, matrices, random_tensor, summed

import sparsecore as sc


def subscripts(size):
    positions = st.integers(-size, size - 1)
    masks = st.lists(st.booleans(), min_size=size, max_size=size).map(np.array)
    return positions | st.slices(size + 2) | st.lists(positions, max_size=6) | masks


@settings(max_examples=300)
@given(st.data(), st.integers(1, 5), st.integers(1, 5))
def test_submatrices_match_numpy(data, m, n):
    a = sc.CsrTensor.from_data(data.draw(matrices((m, n), "float64")))
    rows, columns = data.draw(subscripts(m)), data.draw(subscripts(n))
    expected = summed(a)[np.ix_(np.atleast_1d(np.arange(m)[rows]), np.atleast_1d(np.arange(n)[columns]))]
    assert_same(summed(a[rows][:, columns]), expected)
    if slice in (type(rows), type(columns)) or (type(rows) is int) != (type(columns) is int):
        assert_same(summed(a[rows, columns]), expected)


def test_two_integers_or_two_arrays_select_pointwise_and_sum_duplicates():
    a = random_tensor(0, (4, 5), 40)
    keys = [
        (3, -1),
        (np.int8(1), np.array(2)),
        ([0, 3, 3, -1], [4, 0, 0, 2]),
        np.ix_([2, 0], [1, 1, 3])[::-1],
        ([], []),
    ]
    for key in [*keys, (np.arange(4) > 1, [0, 1])]:
        assert_same(a[key], summed(a)[key])


def test_an_ellipsis_fills_the_other_axis():
    a = random_tensor(0, (4, 5), 12)
    assert_same(a[..., 1:], a[:, 1:])
    assert_same(a[2, ...], a[2])
    assert_same(summed(a[..., 1:]), summed(a)[:, 1:])
    assert_same(summed(a[2, ...]), summed(a)[2:3])


def test_a_very_wide_matrix_can_be_indexed():
    a = sc.CsrTensor.from_csr([0, 1, 3], [2**61, 5, 2**61], [1.0, 2.0, 3.0], (2, 2**62))
    assert a[[1, 0], [2**61, 2**61]].tolist() == [3, 1]
    assert a[:, [2**61, 5]].to_dense().tolist() == [[1, 0], [3, 2]]
    assert a[1, :: 2**60].to_dense().tolist() == [[0, 0, 3, 0]]


def test_selecting_rows_touches_only_those_rows():
    n = 1_000_000
    a = sc.eye(n).with_values(np.ones(2 * n)[::2])
    tracemalloc.start()
    selected = a[[5, 9]], a[100:110, 50:], a[3, 3], a[np.arange(5000)]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (selected[1].nnz, peak < n) == (10, True)


@pytest.mark.parametrize(
    "key",
    [
        4,
        -5,
        (0, 5),
        [0, 4],
        [-5],
        np.uint64([2**64 - 1]),
        [2**70],
        [0.0],
        1.5,
        "a",
        None,
        True,
        [True],
        (0, 0, 0),
        np.s_[::0],
        np.s_[0.5:],
        [[0]],
        ([0, 1], [0, 1, 2]),
        (..., ...),
    ],
    ids=repr,
)
def test_a_bad_subscript_is_an_index_error(key):
    with pytest.raises(sc.SparseIndexError):
        random_tensor(0, (4, 5), 12)[key]


def test_a_selection_larger_than_memory_is_refused():
    row = sc.CsrTensor.from_dense(np.ones((1, 1_000_000)))
    with pytest.raises(sc.SizeError):
        row[np.zeros(1_000_000, int)]


class ArrayLike:
    def __array__(self, dtype=None, copy=None):
        return np.array([2, 0])


@pytest.mark.parametrize("backend", ["numpy", "torch"])
@pytest.mark.parametrize("rows", [range(2, -1, -2), array.array("h", [2, 0]), ArrayLike(), np.uint8([2, 0]), (2, 0)])
def test_a_subscript_is_whatever_numpy_takes(backend, rows):
    dense = np.arange(9.0).reshape(3, 3)
    a = sc.CsrTensor.from_dense(dense, backend=backend)
    assert a[rows, :].to_dense().tolist() == dense[rows, :].tolist()
    assert a[rows, rows].tolist() == dense[rows, rows].tolist()
    assert a[dense > 4].tolist() == dense[dense > 4].tolist()
