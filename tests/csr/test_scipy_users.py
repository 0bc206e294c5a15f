"""What someone who comes from SciPy or torch meets: hints, NumPy's functions, SciPy's solvers, and the docs' table."""

import inspect
import io
import re
import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
import scipy.sparse.linalg as spla
import torch
from support import ROOT, random_tensor, summed

import sparsecore as sc
from sparsecore._csr import hints

pytestmark = pytest.mark.filterwarnings("ignore::scipy.sparse.SparseEfficiencyWarning")


@pytest.fixture
def A():
    return sc.CsrTensor.from_dense([[1.0, 0.0, -2.0], [0.0, 3.0, 0.0]])


def test_every_public_name_of_scipys_array_works_or_has_a_hint(A):
    # These two concern SciPy's own printing and storage.
    for name in {name for name in dir(sp.csr_array) if name[0] != "_"} - {"maxprint", "getmaxprint"}:
        if not hasattr(A, name):
            with pytest.raises(AttributeError, match=rf"no attribute '{name}'\. \w"):
                getattr(A, name)


@pytest.mark.parametrize(
    ("name", "ours"), [("setdiag", "with_diagonal"), ("tocsr", "to_scipy"), ("detach", r"A\.values\.detach")]
)
def test_a_hint_gives_our_spelling(A, name, ours):
    with pytest.raises(AttributeError, match=ours):
        getattr(A, name)


def test_a_hint_names_only_what_exists(A):
    assert not any(hasattr(A, name) for name in hints._HINTS)
    assert all(hasattr(A, name) for advice in hints._HINTS.values() for name in re.findall(r"\bA\.(\w+)", advice))


def test_a_hint_does_not_hide_an_error_inside_a_property(A, monkeypatch):
    monkeypatch.setattr("sparsecore._csr.reordering.transpose", lambda *_: np.no_such_name)
    with pytest.raises(AttributeError, match="no_such_name"):
        _ = A.T


@pytest.mark.parametrize("line", ["abs(A)", "A ** 3", "A.sign()", "np.tanh(A)", "A.maximum(0)"])
def test_a_map_keeps_the_stored_order(line):
    A = sc.CsrTensor.from_csr([0, 3], [2, 0, 1], [1.0, -2.0, 3.0], (1, 3))
    assert eval(line, {"A": A, "np": np}).indices.tolist() == [2, 0, 1]


@pytest.mark.parametrize(("backend", "dtype"), [("numpy", "float32"), ("torch", "float64")])
def test_lists_take_the_precision_of_the_arrays_beside_them(backend, dtype):
    one = sc.eye(1, backend=backend, dtype=dtype)
    for made in (sc.kron(one, [[0.1]]), sc.bmat([[[[0.1]], one]]), sc.diags([[0.1], one.values], [0, 1], (1, 2))):
        assert made.dtype == one.dtype
        assert float(made.values[0]) == float(np.asarray(0.1, dtype))


@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128])
def test_a_stored_zero_has_a_finite_gradient_and_can_be_mapped_over(dtype):
    pattern = sc.CsrTensor.from_dense(torch.ones(1, 2))

    def loss(values):
        A = pattern.with_values(values)
        return A.sign().sum().real + A.norm(0.5, axis=1).sum()

    values = torch.tensor([[0, -4]], dtype=dtype)
    torch.testing.assert_close(torch.func.vmap(torch.func.grad(loss))(values), values / 4)


def test_a_column_norm_costs_no_more_than_the_entries():
    A = sc.CsrTensor.from_coo([0, 1], [5, 5], [2.0, -3.0], (2, 10**15))
    assert (A.norm(1), A.norm(-1), A[:, 6:].norm(1)) == (5, 0, 0)


@pytest.mark.parametrize("name", ["data", "values"])
def test_the_values_can_be_written_but_not_replaced(A, name):
    exec(f"A.{name} *= 2")
    assert A.toarray().tolist() == [[2, 0, -4], [0, 6, 0]]
    with pytest.raises(AttributeError, match="with_values"):
        setattr(A, name, A.values + 1)
    assert A.values.tolist() == [2, -4, 6]


def test_a_copy_has_values_of_its_own(A):
    for copied in (A.copy(), A + 0, 0 + A, sum([A]), +A):
        copied.data[:] = 0
        assert A.values.all()


@pytest.mark.parametrize(
    ("line", "error", "message"),
    [
        ("A[0, 1] = 5", sc.DTypeError, "with_values"),
        ("A + 1", sc.SparseError, "dense"),
        ("np.exp(A)", sc.UnsupportedError, "maps 0 to 1"),
        ("A.map(np.cos)", sc.UnsupportedError, "maps 0 to 1"),
        ("A.map(lambda v: v[:1])", sc.ShapeError, "keep the shape"),
        ("A ** 0", sc.OptionError, "positive"),
        ("A ** A", sc.DTypeError, "real number"),
        ("A.maximum(1)", sc.UnsupportedError, "dense"),
        ("A.minimum(-1)", sc.UnsupportedError, "dense"),
        ("A == 0", sc.UnsupportedError, "A != 0"),
        ("A < 1", sc.UnsupportedError, "A >= 1"),
        ("A >= A", sc.UnsupportedError, "A < B"),
        ("(1j * A).max()", sc.DTypeError, "complex"),
        ("A[:0].max(axis=0)", sc.ShapeError, "no cell"),
        ("A.mean(axis=2)", sc.ShapeError, "from -2 to 1"),
        ("A.sum(out=np.zeros(3))", sc.UnsupportedError, "out="),
        ("A.norm(2)", sc.UnsupportedError, "truncated_svd"),
        ("A.with_diagonal([1, 2, 3])", sc.ShapeError, "2 cells"),
        ("A.multiply(A[[0]])", sc.ShapeError, r"A \* B.toarray"),
        ("A.T @ A.to_scipy()", sc.DTypeError, "from_scipy"),
        ("sc.csr_array", AttributeError, "from_coo"),
        ("sc.tril(A)", AttributeError, r"A\.tril"),
        ("np.asarray(A)", sc.DTypeError, "to_scipy"),
    ],
)
def test_a_refusal_says_what_to_do(A, line, error, message):
    with pytest.raises(error, match=message):
        exec(line)


def test_numpys_operands_on_the_left_leave_the_work_to_us(A):
    D = A.toarray()
    np.testing.assert_array_equal(np.ones(2) @ A, np.ones(2) @ D)
    np.testing.assert_array_equal((np.float64(2) * A).toarray(), 2 * D)
    np.testing.assert_array_equal((np.arange(3.0) * A).toarray(), np.arange(3.0) * D)
    np.testing.assert_array_equal((np.float64(0) < A).toarray(), D > 0)
    assert (D == A).all() & (A == D).all()


def test_a_ufunc_on_torch_keeps_the_gradient():
    values = torch.tensor([0.5, 2.0], requires_grad=True)
    np.arctan(sc.diag(values)).sum().backward()
    torch.testing.assert_close(values.grad, 1 / (1 + values.detach() ** 2))


@pytest.mark.parametrize("line", ["A > 0", "A.without_zeros()", "A.nonzero()"])
def test_reading_traced_values_is_refused(line):
    pattern = sc.eye(2, backend="torch")
    with pytest.raises(sc.UnsupportedError, match="with_values"):
        torch.func.vmap(lambda values: eval(line, {"A": pattern.with_values(values)}))(torch.ones(3, 2))


def well_posed(size=40):
    rough = sp.random_array((size, size), density=0.1, rng=0)
    return sp.csr_array(rough @ rough.T + sp.diags_array(np.linspace(1, 9, size)))


def _solves(solver, **options):
    return lambda A: solver(A, np.ones(40), **options)[0]


TAKE_AN_OPERATOR = {
    **{
        name: _solves(getattr(spla, name))
        for name in ("bicg", "bicgstab", "cg", "cgs", "gcrotmk", "gmres", "lgmres", "minres", "qmr", "tfqmr")
    },
    "lsqr": _solves(spla.lsqr, atol=1e-12, btol=1e-12, iter_lim=400),
    "lsmr": _solves(spla.lsmr),
    "preconditioner": lambda A: spla.cg(A, np.ones(40), M=A, rtol=1e-10)[0],
    "eigs": lambda A: np.sort(spla.eigs(A, 3, v0=np.ones(40), return_eigenvectors=False)),
    "eigsh": lambda A: spla.eigsh(A, 3, v0=np.ones(40))[0],
    "generalised eigsh": lambda A: spla.eigsh(A @ A, 3, M=A, v0=np.ones(40))[0],
    **{
        f"svds by {solver}": lambda A, solver=solver: spla.svds(A[:35], 3, solver=solver, maxiter=300, rng=0)[1]
        for solver in ("arpack", "lobpcg", "propack")
    },
    "onenormest": lambda A: spla.onenormest(A, t=39),
    "aslinearoperator": lambda A: (spla.aslinearoperator(A * 1j).H @ spla.aslinearoperator(A).T) @ np.eye(40),
}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", TAKE_AN_OPERATOR)
def test_scipys_iterative_functions_take_a_tensor(name):
    S, function = well_posed(), TAKE_AN_OPERATOR[name]
    np.testing.assert_allclose(function(sc.CsrTensor.from_scipy(S)), function(S), rtol=1e-4, atol=1e-6)


def test_that_list_has_every_function_that_calls_aslinearoperator():
    functions = {name: getattr(spla, name) for name in spla.__all__ if inspect.isfunction(getattr(spla, name))}
    calling = {name for name, f in functions.items() if re.search(r"(aslinearoperator|make_system)\(", body_of(f))}
    assert {"cg", "eigsh", "lsqr"} <= calling <= TAKE_AN_OPERATOR.keys()


def body_of(function):
    return inspect.getsource(function).split('"""')[-1]


@pytest.mark.parametrize(
    "call",
    [
        spla.splu,
        spla.expm,
        lambda A: spla.spsolve(A, np.ones(40)),
        lambda A: spla.expm_multiply(A, np.ones(40)),
        lambda A: sp.save_npz(io.BytesIO(), A),
        sp.csr_array,
        sp.csgraph.connected_components,
    ],
)
def test_where_scipy_cannot_take_a_tensor_the_error_suggests_to_scipy(call):
    with pytest.raises((TypeError, ValueError, AttributeError)) as raised:
        call(sc.CsrTensor.from_scipy(well_posed()))
    messages, error = "", raised.value
    while error is not None:
        messages, error = f"{messages} {error}", error.__context__
    assert "to_scipy()" in messages
    assert "to_dense" not in messages


@pytest.mark.parametrize("backend", ["numpy", "scipy"])
@pytest.mark.parametrize("columns", [[5, 70, 3], slice(10, 13), np.arange(2000) < 3], ids=["list", "slice", "mask"])
def test_a_few_columns_take_less_memory_than_the_matrix_and_leave_no_plan(columns, backend):
    random_tensor(1, (2000, 2000), 400_000, backend=backend)[:, columns]  # This may load a kernel.
    A = random_tensor(0, (2000, 2000), 400_000, backend=backend)
    tracemalloc.start()
    selected = A[:, columns]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < A.values.nbytes
    assert A.plan_nbytes < 100
    np.testing.assert_array_equal(summed(selected), summed(A)[:, columns])


def rows_of_the_table():
    """Return each row of docs/from-scipy.md that has code on both sides."""
    text = (ROOT / "docs/from-scipy.md").read_text(encoding="utf-8")
    return re.findall(r"^\| `([^`]+)` \| `([^`]+)` \|(.*)\|$", text, re.MULTILINE)


def outcome(line, A, B):
    """Run statements, and return the dense value of the last if it is an expression, and otherwise of A."""
    names = {
        "A": A,
        "B": B,
        "np": np,
        "sp": sp,
        "spla": spla,
        "sc": sc,
        "v": np.arange(1.0, 7),
        "mask": np.arange(6) > 1,
    }
    *statements, last = line.split("; ")
    exec("\n".join(statements), names)
    try:
        expression = compile(last, "table", "eval")
    except SyntaxError:
        expression = last
        exec(last, names)
        result = None
    else:
        result = eval(expression, names)
    result = names["A"] if result is None else result
    return result.toarray() if hasattr(result, "toarray") else np.asarray(result)


@pytest.mark.parametrize(("theirs", "ours", "note"), rows_of_the_table(), ids=lambda text: text[:40])
def test_a_row_of_the_table_gives_scipys_result(theirs, ours, note):
    rough = sp.random_array((6, 6), density=0.3, rng=1, format="csr")
    A, B = sp.csr_array(rough + rough.T - sp.diags_array(np.arange(1.0, 7))), rough
    got = outcome(ours, sc.CsrTensor.from_scipy(A), sc.CsrTensor.from_scipy(B))
    expected = outcome(theirs, A, B)
    assert got.shape == expected.shape
    np.testing.assert_allclose(got, expected, atol=1e-9)


def test_the_table_is_read_whole():
    text = (ROOT / "docs/from-scipy.md").read_text(encoding="utf-8")
    assert len(rows_of_the_table()) == len(re.findall(r"^\| `", text, re.MULTILINE)) > 30


@pytest.mark.parametrize(
    ("name", "hint"),
    [
        ("spsolve", "sparsecore.linalg.solve"),
        ("eigs", "scipy.sparse.linalg"),
        ("svds", "sparsecore.linalg.truncated_svd"),
        ("cholesky", "sparsecore.linalg.factorize"),
        ("lstsq", "scipy.sparse.linalg.lsqr"),
        ("slogdet", "sparsecore.linalg.logdet"),
    ],
)
def test_a_name_of_scipys_linalg_has_a_hint(name, hint):
    with pytest.raises(AttributeError, match=f"'sparsecore.linalg' has no attribute '{name}'. Use {hint}"):
        getattr(sc.linalg, name)
