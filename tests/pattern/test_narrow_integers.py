"""Where int64 means 32 bits, a result is right or refused. It never wraps."""

import numpy as np
import pytest
from narrow_backend import Narrow

import sparsecore as sc

SIZE = 70_000


def corners(seed, backend):
    """A matrix on rows and columns so far apart that `row * SIZE + column` passes 2**31 and 2**32."""
    rng = np.random.default_rng(seed)
    rows, columns = rng.choice([0, 1, 30_679, 30_680, 61_356, 61_357, SIZE - 1], (2, 30))
    return sc.CsrTensor.from_coo(rows, columns, rng.integers(1, 9, 30) * 1.0, (SIZE, SIZE), backend=backend)


def test_the_library_is_narrow():
    assert Narrow.xp.astype(np.ones(1), Narrow.xp.int64).dtype == np.int32


@pytest.mark.parametrize(
    "operation",
    [
        lambda a, b: a + b,
        lambda a, b: a * b,
        lambda a, b: a @ b,
        lambda a, b: a.sampled_sparse_matmul(a, b),
        lambda a, b: a.T[:, ::-1].coalesce(),
        lambda a, b: a.softmax(0),
    ],
)
def test_a_matrix_with_more_cells_than_the_integers_count(operation):
    got, expected = (operation(corners(0, on), corners(1, on)).to_data() for on in (Narrow(), "scipy"))
    assert (got.indptr.tolist(), got.indices.tolist()) == (expected.indptr.tolist(), expected.indices.tolist())
    np.testing.assert_allclose(got.values, expected.values)


def test_its_elements_are_found():
    rows, columns, values = corners(0, "scipy").to_coo()
    assert corners(0, Narrow())[rows, columns].tolist() == values.tolist()


def test_an_index_that_would_wrap_is_refused():
    with pytest.raises(sc.SizeError, match="64-bit integers"):
        sc.CsrTensor.from_coo([0], [2**32 + 1], [1.0], (1, 2**33), backend=Narrow())
