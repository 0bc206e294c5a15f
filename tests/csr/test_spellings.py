"""A familiar spelling has its familiar meaning, or raises."""

import dataclasses
import io
import os
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import torch
from support import random_tensor, summed

import sparsecore as sc

T = sc.CsrTensor
DENSE = np.array([[1.0, 0, -2], [0, 3, 0]])


@pytest.fixture
def A():
    return T.from_dense(DENSE)


@pytest.mark.parametrize("backend", ["numpy", "torch"])
@pytest.mark.parametrize("order", ["C", "F"])
def test_to_dense_is_the_matrix_that_a_product_multiplies_by(backend, order):
    A = T.from_csr([0, 2], [0, 0], [1.0, 2.0], (1, 1), backend=backend)
    assert (A.to_dense(order).tolist(), A.to_dense(order, duplicates="last").tolist()) == ([[3]], [[2]])
    with pytest.raises(sc.OptionError, match="duplicates must be"):
        A.to_dense(duplicates="first")


@pytest.mark.parametrize(("backend", "convert"), [("numpy", np.asarray), ("torch", torch.from_numpy)])
def test_a_comparison_with_an_array_is_the_truth(backend, convert):
    A, other = T.from_dense(DENSE, backend=backend), convert(abs(DENSE))
    assert not (A.toarray() != A).any()
    assert (other == A).tolist() == (other == A).tolist() == [[True, True, False], [True, True, True]]


@pytest.mark.parametrize("other", [DENSE.tolist(), sp.csr_array(DENSE), torch.tensor(DENSE), DENSE[0], np.ones((3, 3))])
def test_a_comparison_that_cannot_be_made_is_no_constant(A, other):
    for compare in (A.__eq__, A.__ne__, A.__lt__):
        with pytest.raises(sc.SparseError):
            compare(other)
    assert A not in (None, "A")


@pytest.mark.parametrize("backend", ["numpy", "torch"])
def test_array_equal_is_the_truth(backend):
    A = T.from_dense(DENSE, backend=backend)
    for same in (A.copy(), A.to_backend("reference"), DENSE, DENSE.tolist(), sp.csr_array(DENSE)):
        assert np.array_equal(A, same) is np.array_equal(same, A) is True
    assert not any(np.array_equal(A, other) for other in (2 * A, A.T, abs(DENSE), None, 1))
    N = sc.diag([np.nan, np.inf], backend=backend)
    assert (np.array_equal(N, N), np.array_equal(N, N.copy(), equal_nan=True)) == (False, True)
    assert not np.array_equal(N, sc.diag([0, np.inf]), equal_nan=True)
    with pytest.raises(sc.UnsupportedError, match="array_equal"):
        np.array_equiv(A, A)


def test_a_structured_tensor_is_not_simply_unequal_to_its_array():
    t = sc.StructuredTensor.from_diagonal(np.ones(2))
    for compare in (lambda: t == np.eye(2), lambda: np.eye(2) != t, lambda: np.array_equal(t, t)):
        with pytest.raises(sc.DTypeError, match="to_dense"):
            compare()


@pytest.mark.parametrize("backend", ["numpy", "torch"])
def test_ix_selects_a_sparse_submatrix(backend):
    A, rows, columns = random_tensor(0, (5, 6), 20, backend=backend), np.array([4, 0, 0]), np.array([-1, 2])
    for key in (np.ix_(rows, columns), (rows[:, None], columns), np.ix_(np.arange(5) > 1, columns[:0])):
        np.testing.assert_array_equal(A[key].toarray(), summed(A)[key])


def test_ix_costs_no_more_than_the_entries():
    A, chosen = sc.eye(20_000, backend="scipy"), np.arange(5000)
    tracemalloc.start()
    assert A[np.ix_(chosen, chosen)].nnz == 5000
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5 << 20


@pytest.mark.parametrize("line", ["A.astype(np.float64)", "A.conj()", "A.H", "np.conj(A)", "sc.vstack([A])", "A[:]"])
def test_what_copies_in_scipy_has_values_of_its_own(A, line):
    eval(line).data[:] = 7
    np.testing.assert_array_equal(A.toarray(), DENSE)


def test_astype_can_share(A):
    assert A.astype("float64", copy=False).values is A.values


@pytest.mark.parametrize("backend", ["numpy", "torch"])
def test_dividing_and_multiplying_in_place_change_the_object(backend):
    A = B = sc.diag([2.0, 4.0], backend=backend)
    B /= 2
    B *= 3
    assert B is A
    assert A.values.tolist() == [3, 6]
    with pytest.raises(sc.DTypeError):
        B /= A
    assert A.values.tolist() == [3, 6]


@pytest.mark.parametrize("backend", ["numpy", "torch", "example"])
@pytest.mark.parametrize("dtype", ["float64", "complex128"])
@pytest.mark.parametrize("axis", [None, 0, 1, -1, (0, 1), (2, 0), (1, 2)])
@pytest.mark.parametrize("name", ["var", "std"])
def test_the_spread_is_that_of_the_dense_matrix(backend, dtype, axis, name):
    A = random_tensor(0, (4, 5), 14, dtype)
    batch = A.with_values(np.stack([A.values, A.values**2, 0 * A.values]))
    dense = np.stack([summed(A.with_values(values)) for values in batch.values])
    for options in ({}, {"ddof": 1, "keepdims": True}):
        found = getattr(batch.to_backend(backend), name)(axis, **options)
        expected = getattr(dense, name)(axis, **options)
        np.testing.assert_allclose(
            np.from_dlpack(np.asarray(found) if backend == "numpy" else found), expected, strict=True
        )


@pytest.mark.parametrize("axis", [None, 0, 1])
@pytest.mark.parametrize("backend", ["numpy", "torch"])
def test_the_variance_is_accurate_when_the_mean_is_large(axis, backend):
    dense = (1000 + np.random.default_rng(0).standard_normal((300, 200))).astype("f4")
    found = T.from_dense(dense, backend=backend).var(axis)
    np.testing.assert_allclose(found, dense.var(axis, "f8").astype("f4"), rtol=1e-5, strict=True)
    assert T.from_dense(np.full((2, 4), 2.0**80, "f4"), backend=backend).var(axis).max() == 0


def test_numpys_own_var_and_std_reach_ours(A):
    np.testing.assert_allclose([np.var(A, ddof=1), *np.std(A, axis=1)], [DENSE.var(ddof=1), *DENSE.std(1)])
    with pytest.raises(sc.ShapeError, match="more than ddof=2"):
        A.var(0, ddof=2)


def test_the_gradient_of_std_is_torchs_even_on_a_constant_line():
    dense = torch.tensor([[1.0, 0, 4], [2, 2, 2]], requires_grad=True)
    found, expected = T.from_dense(dense).std(1, ddof=1), dense.std(1)
    torch.testing.assert_close(*(torch.autograd.grad(y.sum(), dense)[0] * (dense != 0) for y in (found, expected)))


def test_pandas_serves_as_a_dense_operand(A):
    series, frame = pd.Series([1.0, 2, 3], index=[9, 8, 7]), pd.DataFrame({"a": [1, 2, 3], "b": [0.5, 0, 1]})
    np.testing.assert_array_equal(A @ series, DENSE @ series.to_numpy(), strict=True)
    np.testing.assert_array_equal(A @ frame, DENSE @ frame.to_numpy(), strict=True)
    for product in (A * series, series * A):
        np.testing.assert_array_equal(product.toarray(), DENSE * [1, 2, 3])
    assert ((A > 0) @ (series > 1)).tolist() == [False, True]
    assert sc.linalg.solve(sc.diag([1.0, 2, 3]), series).tolist() == [1, 1, 1]
    with pytest.raises(sc.DTypeError, match="dtype object"):
        A @ frame.assign(c=list("xyz"))
    with pytest.raises(sc.DTypeError, match=r"pandas\.Series"):
        A.to_backend("torch") @ series


@pytest.mark.parametrize("name", ["vstack", "hstack", "block_diag"])
def test_stacking_takes_scipys_keywords(A, name):
    found = getattr(sc, name)([A, 2 * A], format="csr", dtype=np.float32)
    expected = getattr(sp, name)([A.to_scipy(), 2 * A.to_scipy()], format="csr", dtype=np.float32)
    np.testing.assert_array_equal(found.toarray(), expected.toarray(), strict=True)
    with pytest.raises(sc.OptionError, match="format must be"):
        getattr(sc, name)([A], format="coo")


@pytest.mark.parametrize("backend", ["numpy", "torch", "example"])
def test_an_altered_addition_plan_is_refused(backend):
    A, B = (T.from_dense(dense, backend=backend) for dense in (DENSE, DENSE[::-1]))
    plan, xp = A.add_prepare(B), A.backend.xp
    np.testing.assert_array_equal(
        A.add_scaled(B, plan=dataclasses.replace(plan)).to_scipy().toarray(), DENSE + DENSE[::-1]
    )
    within_a_row = xp.take(plan.left_entries, xp.asarray([1, 0, 2]))
    other = T.from_dense(np.ones((3, 2)), backend=backend).handle
    for change in ({"left_entries": within_a_row}, {"right_entries": plan.left_entries}, {"output": other}):
        with pytest.raises(sc.FormatError, match="not those that add_prepare made"):
            A.add_scaled(B, plan=dataclasses.replace(plan, **change))


def test_archives_in_one_stream_load_in_turn():
    stream, matrices = io.BytesIO(b"header"), [sc.eye(2), sc.random(300, 300, 0.2, rng=0), sc.eye(4)]
    stream.seek(6)
    sc.save(stream, matrices[0], format="npz")
    sp.save_npz(stream, matrices[1].to_scipy())
    sc.save(stream, matrices[2], format="npz")
    stream.seek(6)
    assert [sc.load(stream, format="npz") for _ in matrices] == matrices
    with pytest.raises(sc.FormatError, match=r"seek\(0\)"):
        sc.load(stream, format="npz")


def test_a_pipe_with_two_archives_is_refused():
    reader, writer = os.pipe()
    with open(writer, "wb") as pipe:
        for size in (2, 3):
            sc.save(pipe, sc.eye(size), format="npz")
    with open(reader, "rb") as pipe, pytest.raises(sc.FormatError, match="several archives"):
        sc.load(pipe, format="npz")


@pytest.mark.parametrize(
    ("line", "error", "message"),
    [
        ("A == 10**400", sc.DTypeError, "too large for any float"),
        ("A * -10**400", sc.DTypeError, "too large for any float"),
        ("sc.linalg.CG(rtol=10**400)", sc.OptionError, "finite number"),
        ("A.softmax(dim=-1)", sc.DTypeError, "axis= in place of dim="),
        ("A.sum(1, keepdim=True)", sc.DTypeError, "keepdims= in place of keepdim="),
        ("sc.Assembler([0], [0], (1, 1)).assemble(torch.ones(1))", sc.BackendError, "Assembler with backend='torch'"),
    ],
)
def test_a_refusal_says_what_to_do(A, line, error, message):
    with pytest.raises(error, match=message):
        eval(line)


@pytest.mark.parametrize("axis", [None, 0])
def test_a_constant_has_no_spread_though_its_mean_rounds(axis):
    assert not sc.CsrTensor.from_dense(np.full((1000, 2), 1e6 + 0.1, np.float32)).std(axis).any()
