"""`eigsh`, against LAPACK and closed forms."""

import itertools
import logging

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse
from bare_backend import Bare
from support import DTYPES
from systems import dense_matrix, draw, poisson, untidy

import sparsecore as sc
from sparsecore.linalg import eigsh
from sparsecore.linalg._spectra import lanczos

from_scipy = sc.CsrTensor.from_scipy


def hermitian(size, dtype, seed=0):
    rng = np.random.default_rng(seed)
    matrix = draw(rng, (size, size), dtype) * (rng.random((size, size)) < 8 / size)
    return matrix + matrix.conj().T


def chosen(values, k, which, sigma=None):
    """Pick from a whole spectrum, as SciPy's manual says."""
    seen = values if sigma is None else 1 / (values - sigma)
    order = np.argsort({"LM": -abs(seen), "SM": abs(seen), "LA": -seen}.get(which, seen))
    return np.sort(values[np.r_[order[: k // 2], order[k // 2 - k :]] if which == "BE" else order[:k]])


def assert_eigenpairs(found, dense, expected, mass=None):
    (w, V), mass = found, np.eye(len(dense)) if mass is None else mass
    tolerance = 3e-5 if np.finfo(V.dtype).bits == 32 else 1e-11
    assert (w.dtype, V.dtype) == (dense.real.dtype, dense.dtype)
    np.testing.assert_allclose(w, expected, atol=tolerance * abs(dense).max())
    np.testing.assert_allclose(V.conj().T @ mass @ V, np.eye(len(w)), atol=tolerance)
    np.testing.assert_allclose(dense @ V, mass @ V * w, atol=10 * tolerance * abs(dense).max())


def grid_spectrum(side, axes):
    line = 4 * np.sin(np.arange(1, side + 1) * np.pi / (2 * side + 2)) ** 2
    return np.sort([sum(terms) for terms in itertools.product(line, repeat=axes)])


def path_laplacian(size):
    return scipy.sparse.diags_array(
        [-np.ones(size - 1), [1, *[2] * (size - 2), 1], -np.ones(size - 1)], offsets=[-1, 0, 1]
    )


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("size", [7, 150])
@pytest.mark.parametrize("sigma", [None, 0.37])
@pytest.mark.parametrize("which", ["LM", "SM", "LA", "SA", "BE"])
@pytest.mark.parametrize("has_mass", [False, True])
def test_each_choice_gives_lapacks_values(has_mass, which, sigma, size, dtype):
    dense, mass = hermitian(size, dtype), dense_matrix("definite", size, dtype, 1) / size if has_mass else None
    spectrum = scipy.linalg.eigvalsh(dense.astype(complex), mass)
    found = eigsh(untidy(dense), 5, untidy(mass) if has_mass else None, sigma, which)
    assert_eigenpairs(found, dense, chosen(spectrum, 5, which, sigma), mass)


@pytest.mark.parametrize("backend", ["reference", "scipy", "torch", "example", pytest.param(Bare(), id="bare")])
@pytest.mark.parametrize("sigma", [None, 0.37])
def test_it_runs_on_any_backend(backend, sigma):
    dense, ops = hermitian(60, "complex128"), sc.get_backend(backend) if isinstance(backend, str) else backend
    found = eigsh(untidy(dense, backend=backend), 2, sc.eye(60, backend=backend), sigma)
    assert_eigenpairs(map(ops.to_host, found), dense, chosen(np.linalg.eigvalsh(dense), 2, "LM", sigma))


def test_it_runs_on_arrays_that_cannot_be_written(monkeypatch):
    dense = hermitian(100, "float64")
    A = untidy(dense, backend="scipy")
    expected = eigsh(A, 3)
    monkeypatch.setattr(A._pattern.context, "can_write_like", lambda array: False)
    assert_eigenpairs(eigsh(A, 3), dense, expected[0])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("options", [{"sigma": 0}, {"which": "SA"}, {"which": "SM"}], ids=str)
@pytest.mark.parametrize("k", [7, 14, 20])
def test_the_sixfold_modes_of_a_cube_are_all_found(k, options, dtype):
    matrix = poisson(8, 3).astype(dtype)
    assert_eigenpairs(eigsh(from_scipy(matrix), k, **options), matrix.toarray(), grid_spectrum(8, 3)[:k])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("options", [{"sigma": 0}, {"sigma": -1e-6}, {"which": "SA"}, {"which": "SM"}], ids=str)
def test_a_laplacian_has_a_zero_for_each_component(options, dtype):
    matrix = scipy.sparse.block_diag([path_laplacian(size) for size in range(5, 18)] + [[[0]]] * 2).astype(dtype)
    expected = np.r_[np.zeros(15), 4 * np.sin(np.pi / 2 / np.array([17, 16, 15])) ** 2]
    assert_eigenpairs(eigsh(from_scipy(matrix), 18, **options), matrix.toarray(), expected)


def test_the_ten_largest_of_enrons_normalised_adjacency_are_all_one(data):
    A = sc.load(data / "matrices" / "email-Enron.mtx.gz").astype("float64")
    scales = A.sum(axis=1) ** -0.5
    w, V = eigsh(A * scales * scales[:, None], 10, which="LA")
    np.testing.assert_allclose(w, np.ones(10), atol=1e-12)
    np.testing.assert_allclose(V.T @ V, np.eye(10), atol=1e-12)


@pytest.mark.parametrize("value", [0.0, 3.0])
@pytest.mark.parametrize("which", ["LM", "SM", "BE"])
@pytest.mark.parametrize(("size", "k"), [(1, 1), (9, 9), (300, 25)])
def test_a_multiple_of_the_identity(size, k, which, value):
    w, V = eigsh(sc.eye(size) * value, k, which=which)
    np.testing.assert_allclose(w, np.full(k, value), atol=1e-14)
    np.testing.assert_allclose(V.T @ V, np.eye(k), atol=1e-13)


@pytest.mark.parametrize("scale", [1e-25, 1e25])
@pytest.mark.parametrize("sigma", [None, 0])
def test_single_precision_works_at_any_scale(scale, sigma):
    w, _ = eigsh(from_scipy((scale * poisson(15)).astype("float32")), 4, sigma=sigma)
    np.testing.assert_allclose(w / scale, chosen(grid_spectrum(15, 2), 4, "LM", sigma), rtol=2e-5)


def test_a_penalty_hides_no_mode():
    matrix = poisson(20) + scipy.sparse.diags_array(1e20 * (np.arange(400) < 20))
    expected = np.linalg.eigvalsh(poisson(20).toarray()[20:, 20:])
    np.testing.assert_allclose(eigsh(from_scipy(matrix), 4, sigma=0)[0], expected[:4], rtol=1e-11)
    np.testing.assert_allclose(eigsh(from_scipy(matrix), 23)[0][:3], expected[-3:], rtol=1e-11)
    with pytest.raises(sc.SolveError, match="sigma=0"):
        eigsh(from_scipy(matrix), 4, which="SA")


@pytest.mark.parametrize("side", [4, 20])
def test_unknowns_may_have_no_mass(side):
    matrix, masses = poisson(side), np.arange(side**2) % 2 * 2.5
    expected = np.sort(1 / scipy.linalg.eigvalsh(np.diag(masses), matrix.toarray())[-5:])
    assert_eigenpairs(eigsh(from_scipy(matrix), 5, sc.diag(masses), 0), matrix.toarray(), expected, np.diag(masses))


def test_a_batch_a_mask_and_half_precision():
    A = from_scipy(poisson(6))
    w, V = eigsh(
        A.with_values(np.array([[[1.0]], [[2.0]]]) * A.values), 3, sc.diag(np.array([[1.0], [4.0]]) * np.ones(36))
    )
    assert V.shape == (2, 2, 36, 3)
    np.testing.assert_allclose(w, np.array([[1, 0.25], [2, 0.5]])[..., None] * grid_spectrum(6, 2)[-3:])
    np.testing.assert_allclose(eigsh(A != 0, 1)[0], grid_spectrum(6, 2)[-1:] - 3)
    w, V = eigsh(A.to_backend("torch").astype("bfloat16"), 3)
    assert str(w.dtype) == str(V.dtype) == "torch.bfloat16"
    np.testing.assert_allclose(w.float(), grid_spectrum(6, 2)[-3:], rtol=1e-2)


def test_results_repeat_and_owe_nothing_to_the_global_generator():
    A = from_scipy(poisson(40))
    first = eigsh(A, 4)
    sc.set_num_threads(1)
    assert [part.tobytes() for part in eigsh(A, 4)] == [part.tobytes() for part in first]
    assert (first[1].max(axis=0) >= -first[1].min(axis=0)).all()


_A = from_scipy(poisson(12))
_INDEFINITE = sc.diags([0.9, 1.0, 0.9], [-1, 0, 1], shape=(144, 144))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: eigsh(_A.tril()), sc.SolveError, r"A is not symmetric: at \[0, 1\] it differs from A.T by 1"),
        (lambda: eigsh(_A * 1j), sc.SolveError, "A is not Hermitian"),
        (lambda: eigsh(_A, M=_A.triu()), sc.SolveError, "M is not symmetric"),
        (lambda: eigsh(_A * np.nan), sc.SolveError, "A holds NaN or infinity"),
        (lambda: eigsh(_A, M=_A * np.inf), sc.SolveError, "M holds NaN or infinity"),
        (lambda: eigsh(_A, M=-_A), sc.SolveError, r"M is not positive definite, as M\[0, 0\] is -4"),
        (lambda: eigsh(_A, M=-_A, sigma=0), sc.SolveError, r"M is not positive definite, as M\[0, 0\] is -4"),
        (lambda: eigsh(_A, M=_INDEFINITE), sc.SolveError, "M is not positive definite"),
        (lambda: eigsh(_A, M=_INDEFINITE, sigma=0), sc.SolveError, "M is not positive definite"),
        (lambda: eigsh(sc.diag([1.0, 2, 3]), 1, sigma=2, which="LA"), sc.SolveError, "singular, as sigma is an eigen"),
        (lambda: eigsh(sc.diag([1.0, 2, 0]), 1, sc.diag([1.0, 1, 0]), 0), sc.SolveError, "null vector in common"),
        (lambda: eigsh(sc.eye(3), 3, sc.diag([1.0, 1, 0]), 0), sc.SolveError, "a mass to 2 unknowns.*Lower k"),
        (lambda: eigsh(_A, 0), sc.OptionError, "k must be from 1 to 144; got 0"),
        (lambda: eigsh(_A, 145), sc.OptionError, "k must be from 1 to 144; got 145"),
        (lambda: eigsh(_A, 2.0), sc.DTypeError, "k must be an integer"),
        (lambda: eigsh(_A, sigma=1j), sc.OptionError, "sigma must be a finite real number"),
        (lambda: eigsh(_A, sigma=np.nan), sc.OptionError, "sigma must be a finite real number"),
        (lambda: eigsh(_A, which="LR"), sc.OptionError, "which must be one of"),
        (lambda: eigsh(_A[:5]), sc.ShapeError, "must be square.*truncated_svd"),
        (lambda: eigsh(_A, M=sc.eye(3)), sc.ShapeError, "so M must be too"),
        (lambda: eigsh(_A, M=sc.eye(144, backend="torch")), sc.BackendError, "to_backend"),
        (lambda: eigsh(_A.to_scipy()), sc.DTypeError, "CsrTensor"),
        (lambda: eigsh(sc.eye(10**6), 10**5), sc.SizeError, "eigsh"),
    ],
)
def test_bad_input_names_its_cause(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_a_run_that_stalls_reports_its_progress_and_is_refused(monkeypatch, caplog):
    monkeypatch.setattr(lanczos, "_PATIENCE", 30)
    monkeypatch.setattr(lanczos.time, "monotonic", itertools.count(step=0.7).__next__)
    with caplog.at_level(logging.INFO, "sparsecore"), pytest.raises(sc.SolveError, match=r"no convergence.*sigma=0"):
        eigsh(from_scipy(poisson(2500, 1)), 3, which="SA")
    assert any("eigsh: 0 of 3 pairs after" in message for message in caplog.messages)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("offset", [0, 1e-14, 1e-11, 3e-9, 1e-6])
def test_sigma_may_be_an_eigenvalue_or_all_but_one(offset, dtype):
    matrix, spectrum = poisson(18).astype(dtype), grid_spectrum(18, 2)
    for sigma in np.unique(spectrum[:20]) + offset:
        w, _ = eigsh(from_scipy(matrix), 6, sigma=sigma)
        expected = np.sort(abs(spectrum - sigma))[:6]
        np.testing.assert_allclose(np.sort(abs(w - sigma)), expected, atol=1e-5 if dtype == "float32" else 1e-10)


def test_a_hub_with_too_many_neighbours_for_single_precision():
    star = sc.CsrTensor.from_coo(np.zeros(300_000, int), np.arange(1, 300_001), None, (300_001,) * 2, dtype="float32")
    np.testing.assert_allclose(eigsh(star + star.T, 2)[0], np.array([-1, 1]) * 300_000**0.5, rtol=1e-4)
