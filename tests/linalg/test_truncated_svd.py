"""`truncated_svd`, against LAPACK in double precision."""

import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import threadpoolctl
from bare_backend import Bare
from support import DTYPES
from systems import draw, untidy

import sparsecore as sc
from sparsecore.linalg import truncated_svd

from_dense = sc.CsrTensor.from_dense


def sparse_array(shape, dtype, density=0.1):
    rng = np.random.default_rng(0)
    return (1 + draw(rng, shape, dtype)) * (rng.random(shape) < density)


def assert_triplets(found, dense, center=False, rank=None):
    """Each value must be right on its own scale, unless it is zero."""
    U, s, Vh = found
    assert (U.dtype, s.dtype, Vh.dtype) == (dense.dtype, dense.real.dtype, dense.dtype)
    tolerance = 2e-5 if np.finfo(s.dtype).bits == 32 else 1e-11
    exact = dense.astype(np.promote_types(dense.dtype, float))
    for _ in range(2 * center):
        exact -= exact.mean(axis=0)
    expected = np.linalg.svd(exact, compute_uv=False)[: len(s)]
    rounding = 10 * np.finfo(s.dtype).eps * expected[0]
    is_zero = expected <= rounding if rank is None else np.arange(len(s)) >= rank
    np.testing.assert_allclose(s[~is_zero], expected[~is_zero], rtol=tolerance)
    assert (s[is_zero] <= 10 * rounding).all()
    for vectors in (U, Vh.T):
        np.testing.assert_allclose(vectors.conj().T @ vectors, np.eye(len(s)), atol=tolerance)
    for residuals in (exact @ Vh.conj().T - U * s, exact.conj().T @ U - Vh.conj().T * s):
        assert (np.linalg.norm(residuals, axis=0) <= 10 * (tolerance * s + rounding)).all()


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("center", [False, True])
@pytest.mark.parametrize(
    ("shape", "k"),
    [((400, 150), 8), ((150, 400), 1), ((120, 130), 20), ((9, 5), 5), ((5, 9), 5), ((1, 1), 1), ((30, 1), 1)],
)
def test_it_gives_lapacks_values(shape, k, center, dtype):
    dense = sparse_array(shape, dtype, 0.1 if min(shape) > 9 else 0.9)
    assert_triplets(truncated_svd(untidy(dense), k, center), dense, center)


@pytest.mark.parametrize("backend", ["reference", "scipy", "torch", "example", pytest.param(Bare(), id="bare")])
def test_it_runs_on_any_backend(backend):
    dense, ops = sparse_array((70, 60), "complex128"), sc.get_backend(backend) if isinstance(backend, str) else backend
    dense[:, 3] += 1000
    assert_triplets(map(ops.to_host, truncated_svd(untidy(dense, backend=backend), 2, True)), dense, True)


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex64"])
@pytest.mark.parametrize("center", [False, True])
@pytest.mark.parametrize("shape", [(900, 200), (200, 900), (300, 20)], ids=str)
@pytest.mark.parametrize("factors", [[1e4], [1e5, 1e3, 1e3, 30]], ids=str)
def test_a_few_huge_columns_leave_the_other_values_right(factors, shape, center, dtype):
    dense = sparse_array(shape, dtype)
    dense[:, : len(factors)] *= np.array(factors, dtype)
    assert_triplets(truncated_svd(from_dense(dense), 10, center), dense, center)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("shape", [(3000, 200), (200, 900)], ids=str)
@pytest.mark.parametrize(("mean", "absent"), [(1000, 0), (1e6, 0), (1000, 1)])
def test_a_large_mean_is_taken_out(mean, absent, shape, dtype):
    dense = sparse_array(shape, dtype)
    dense[absent:, :3] += mean
    dense[:, 4] = mean
    assert_triplets(truncated_svd(from_dense(dense), 10, center=True), dense, True)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("center", [False, True])
@pytest.mark.parametrize("rank", [0, 1, 5])
@pytest.mark.parametrize("shape", [(400, 200), (200, 400), (30, 14)], ids=str)
def test_values_past_the_rank_are_zero(shape, rank, center, dtype):
    rng = np.random.default_rng(0)
    dense = (rng.integers(0, 3, (shape[0], rank)) @ rng.integers(0, 2, (rank, shape[1]))).astype(dtype)
    assert_triplets(truncated_svd(from_dense(dense), 12, center), dense, center, rank)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_every_copy_of_a_value_is_found(dtype):
    dense = np.kron(np.eye(13), sparse_array((30, 20), dtype, 0.4)).astype(dtype)
    assert_triplets(truncated_svd(from_dense(dense), 30), dense)


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_single_precision_works_at_any_scale(scale):
    dense = sparse_array((300, 100), "float32") * np.float32(scale)
    assert_triplets(truncated_svd(from_dense(dense), 5, True), dense, True)


def test_a_batch():
    A = from_dense(sparse_array((20, 10), "float64", 0.5))
    U, s, Vh = truncated_svd(A.with_values(np.array([[1.0], [-3.0]]) * A.values), 10)
    np.testing.assert_allclose((U * s[:, None]) @ Vh, [A.toarray(), -3 * A.toarray()], atol=1e-13)


def test_a_centred_pca_takes_less_memory_than_its_matrix():
    def matrix():
        return sc.random(6000, 400, 0.25, rng=0, dtype="float32")

    truncated_svd(matrix(), 10, center=True)
    A = matrix()
    tracemalloc.start()
    try:
        truncated_svd(A, 10, center=True)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < A.values.nbytes + A.indices.nbytes


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((sc.eye(3, 5), 4), sc.OptionError, "A is 3x5, so k must be from 1 to 3; got 4"),
        ((sc.eye(3), -1), sc.OptionError, "k must be from 1 to 3"),
        ((sc.eye(3), 1, "yes"), sc.OptionError, "center must be one of"),
        ((sc.diag([1.0, np.nan]), 1), sc.SolveError, "A holds NaN or infinity"),
        ((np.eye(3), 1), sc.DTypeError, "CsrTensor"),
    ],
)
def test_bad_input_names_its_cause(arguments, error, message):
    with pytest.raises(error, match=message):
        truncated_svd(*arguments)


def test_blas_gets_its_threads_back_after_calls_that_overlap():
    A, before = sc.random(3000, 100, 0.3, rng=0), threadpoolctl.threadpool_info()
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda k: truncated_svd(A, k)[1][0], [2, 9, 5, 3]))
    assert results == pytest.approx([np.linalg.norm(A.toarray(), 2)] * 4)
    assert threadpoolctl.threadpool_info()[: len(before)] == before


@pytest.mark.parametrize("center", [False, True])
@pytest.mark.parametrize("shape", [(900, 200), (150, 300)], ids=str)
@pytest.mark.parametrize("backend", ["numpy", "torch"])
def test_a_column_of_timestamps_hides_nothing_in_single_precision(backend, shape, center):
    dense = sparse_array(shape, "float32")
    dense[:, 3] = 1.7e9 + np.random.default_rng(0).uniform(0, 3e8, shape[0])
    exact = dense - center * dense.mean(axis=0, dtype=float)
    s = truncated_svd(from_dense(dense, backend=backend), 10, center)[1]
    np.testing.assert_allclose(s, np.linalg.svd(exact, compute_uv=False)[:10].astype("float32"), rtol=1e-5, strict=True)


def test_a_long_column_with_a_large_mean_and_one_absent_cell():
    dense = sparse_array((300_000, 8), "float32", 0.3)
    dense[1:, 0] += 1000
    dense[0, 0] = 0
    expected = np.linalg.svd(dense - dense.mean(axis=0, dtype=float), compute_uv=False)
    np.testing.assert_allclose(truncated_svd(from_dense(dense), 4, center=True)[1], expected[:4], rtol=2e-5)
