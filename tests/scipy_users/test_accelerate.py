"""`sparsecore.scipy`, against the same matrices under SciPy's own classes."""

import copy
import pickle

import numpy as np
import pytest
import scipy.sparse
from sklearn.decomposition import TruncatedSVD
from support import random_data, run_python, whole_numbers

import sparsecore as sc
from sparsecore.scipy import _products, accelerate, plain
from sparsecore_backends._kernels.cpu.runtime import launch

KINDS = [scipy.sparse.csr_array, scipy.sparse.csc_array, scipy.sparse.csr_matrix, scipy.sparse.csc_matrix]
each_kind = pytest.mark.parametrize("kind", KINDS)


@pytest.fixture
def by_kernels(monkeypatch):
    """Take any size, and refuse to fall back on SciPy's loops for our classes."""
    monkeypatch.setattr(_products, "_FEWEST_TERMS", 0)
    monkeypatch.setattr("sparsecore.scipy._classes.require_valid", None)


def matrix(kind, dtype="float64", index="int32", shape=(300, 300), nnz=9000):
    """It has duplicates and unsorted lines."""
    data = random_data(np.random.default_rng(0), shape, nnz, dtype)
    made = kind(
        (np.array(data.values), np.array(data.indices), np.array(data.indptr)),
        shape[:: 1 if "csr" in kind.__name__ else -1],
    )
    made.indptr, made.indices = made.indptr.astype(index), made.indices.astype(index)
    return made


def assert_identical(found, expected):
    np.testing.assert_array_equal(found, expected, strict=True)
    assert (type(found), found.strides, found.flags.writeable) == (type(expected), expected.strides, True)


@each_kind
@pytest.mark.parametrize(
    ("dtype", "other", "index", "width"),
    [
        ("float64", "float64", "int32", ()),
        ("float64", "float64", "int32", (1,)),
        ("float32", "float64", "int32", (20,)),
        ("float64", "float32", "int64", (3,)),
        ("float32", "float32", "int32", (75,)),
        ("float64", "float64", "int32", (16,)),
        ("float64", "float64", "int32", (130,)),
    ],
)
@pytest.mark.usefixtures("by_kernels")
def test_products_have_scipys_type_dtype_layout_and_values(kind, dtype, other, index, width):
    X, rng = matrix(kind, dtype, index, (200, 310)), np.random.default_rng(1)
    right, left = whole_numbers(rng, (X.shape[1], *width), other), whole_numbers(rng, (*width, X.shape[0]), other)
    for order in "CF":
        right, left = np.asarray(right, order=order), np.asarray(left, order=order)
        assert_identical(accelerate(X) @ right, X @ right)
        assert_identical(accelerate(X).dot(right[::-1]), X @ right[::-1])
        assert_identical(left @ accelerate(X), left @ X)
        if "matrix" in kind.__name__:
            assert_identical(accelerate(X) * right, X * right)
            assert_identical(left * accelerate(X), left * X)


@pytest.mark.parametrize("kind", KINDS[:2])
@pytest.mark.parametrize("width", [(), (20,)])
@pytest.mark.usefixtures("by_kernels")
def test_work_is_split_for_every_thread(monkeypatch, kind, width):
    X, dense = accelerate(matrix(kind, nnz=60_000)), whole_numbers(np.random.default_rng(0), (300, *width))
    expected, shares, run = plain(X) @ dense, [], launch.Team._launch
    monkeypatch.setattr(launch.Team, "size", lambda self, work: 12)
    monkeypatch.setattr(
        launch.Team,
        "_launch",
        lambda self, code, work, parts, *rest: run(self, code, 0, shares.append(parts or 12) or shares[-1], *rest),
    )
    assert_identical(X @ dense, expected)
    assert set(shares) == {12}


@each_kind
@pytest.mark.usefixtures("by_kernels")
def test_each_change_is_seen(kind, tmp_path):
    X, dense = matrix(kind), whole_numbers(np.random.default_rng(1), (300, 20))
    fast = accelerate(X)
    for name in ("data", "indices", "indptr"):
        np.save(tmp_path / name, getattr(X, name))
    changes = [
        lambda: X.data.__imul__(2),
        lambda: X.indices.__setitem__(slice(50), 7),
        X.sum_duplicates,
        fast.eliminate_zeros,
        lambda: vars(X).update(
            {name: np.load(tmp_path / f"{name}.npy", "r") for name in ("data", "indices", "indptr")}
        ),
    ]
    for change in changes:
        change()
        assert_identical(fast @ dense, X @ dense)


@each_kind
@pytest.mark.parametrize("threshold", [0, 10**9])
@pytest.mark.parametrize(
    ("name", "place", "number"),
    [
        *(("indices", place, number) for place in (0, 8999) for number in (-1, 300, 2**31 - 1)),
        *(("indptr", place, number) for place in (0, 150, 300) for number in (-5, 2**31 - 1)),
        ("indptr", 299, 0),
        ("indptr", 300, 0),
    ],
)
def test_a_corrupt_matrix_is_a_format_error(monkeypatch, kind, threshold, name, place, number):
    monkeypatch.setattr(_products, "_FEWEST_TERMS", threshold)
    X = accelerate(matrix(kind))
    getattr(X, name)[place] = number
    for use in (
        lambda: X @ np.ones((300, 20)),
        lambda: np.ones((20, 300)) @ X,
        lambda: X @ np.ones(300),
        lambda: np.ones(300) @ X,
        lambda: X @ np.ones(300, int),
        lambda: matrix(kind) @ X,
        lambda: accelerate(matrix(kind)) @ X,
        lambda: X.tocsc().tocsr() if X.format == "csr" else X.tocsr(),
    ):
        with pytest.raises(sc.FormatError, match=f"{kind.__name__} is corrupt.*{name}"):
            use()


def test_its_transpose_is_too_and_no_option_of_ours_is_advised():
    X = accelerate(matrix(KINDS[0]))
    X.indptr[0] = 1
    with pytest.raises(sc.FormatError, match=r"must start at 0; got 1\.$"):
        X.T @ np.ones(300)


@pytest.mark.parametrize("threshold", [0, 10**9])
@pytest.mark.parametrize("name", ["data", "indices", "indptr"])
def test_an_array_that_was_cut_short_is_too(monkeypatch, name, threshold):
    monkeypatch.setattr(_products, "_FEWEST_TERMS", threshold)
    X = accelerate(matrix(KINDS[0]))
    setattr(X, name, getattr(X, name)[:-1])
    with pytest.raises(sc.FormatError, match="is corrupt"):
        X @ np.ones((300, 20))


@each_kind
def test_what_is_made_from_it_stays_accelerated_and_plain_undoes_that(kind):
    X = accelerate(matrix(kind))
    made = [
        X.copy(),
        copy.copy(X),
        copy.deepcopy(X),
        X[:5],
        X[:, [1, 2]],
        X.T,
        X.tocsc(),
        X.tocsr(),
        2 * X,
        X.astype("f"),
    ]
    assert all(accelerate(one) is one and type(plain(one)) in KINDS for one in made)
    assert type(plain(X)) is kind
    assert plain(X).data is X.data is made[1].data
    made[1].data = None
    assert not np.shares_memory(made[2].data, X.data)
    assert type(plain(X) @ X) is kind


def test_a_pickle_is_scipys():
    for kind in KINDS:
        for protocol in range(pickle.HIGHEST_PROTOCOL + 1):
            stored = pickle.dumps(accelerate(matrix(kind)), protocol)
            assert b"sparsecore" not in stored
            assert type(loaded := pickle.loads(stored)) is kind
            assert not (loaded != matrix(kind)).nnz
        assert pickle.loads(pickle.dumps(ours := type(accelerate(loaded)))) is ours


@pytest.mark.parametrize("function", [accelerate, plain])
@pytest.mark.parametrize(
    ("given", "fix"),
    [(np.eye(2), "csr_array"), (scipy.sparse.coo_array(np.eye(2)), "csr_array"), (sc.eye(2), "X.to_scipy")],
)
def test_anything_else_is_told_what_to_convert(function, given, fix):
    with pytest.raises(sc.DTypeError, match=f"{function.__name__}: X must be.*Pass .*{fix}"):
        function(given)


def test_small_and_integer_products_compile_nothing():
    run_python("""
        import sys, numpy as np, scipy.sparse as sp
        from sparsecore.scipy import accelerate
        accelerate(sp.csr_array(np.eye(50))) @ np.ones((50, 50))
        accelerate(sp.csr_array(np.ones((500, 500), int))) @ np.ones((500, 50))
        assert "numba" not in sys.modules
    """)


@pytest.mark.usefixtures("by_kernels")
def test_a_fit_of_scikit_learn():
    X = matrix(scipy.sparse.csr_matrix)
    found, expected = (TruncatedSVD(10, random_state=0).fit_transform(one) for one in (accelerate(X), X))
    np.testing.assert_allclose(found, expected, atol=1e-9)
