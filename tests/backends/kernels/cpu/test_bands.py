"""The product of a stencil or a banded matrix with a vector, which has a kernel of its own."""

import numpy as np
import pytest
import scipy.sparse
from support import DTYPES, assert_same, random_tensor, whole_numbers

import sparsecore as sc
from sparsecore_backends import NumpyBackend

COMPILED = NumpyBackend(tier="compiled")


def diagonals(shape, *offsets):
    return scipy.sparse.diags_array([1.0] * len(offsets), offsets=offsets, shape=shape, format="csr")


def with_flaws():
    """Rows that agree with their neighbours in length and first column, but not throughout; and empty ones."""
    matrix = diagonals((1500, 1600), 0, 3, 7)
    matrix.indices[3 * np.arange(5, 1500, 97) + 2] += 1
    return scipy.sparse.vstack([matrix, scipy.sparse.csr_array((20, 1600)), matrix[:9]], format="csr")


PATTERNS = {
    "one vector's height": diagonals((8, 8), 0),
    "taller than a band may be": diagonals((1301, 1301), -1, 0, 1),
    "a grid": scipy.sparse.kronsum(*[diagonals((83, 83), -1, 0, 1)] * 2, format="csr"),
    "long rows": diagonals((300, 340), *range(41)),
    "with flaws": with_flaws(),
}


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("pattern", PATTERNS.values(), ids=PATTERNS)
def test_bands_give_scipys_product(pattern, dtype):
    rng = np.random.default_rng(0)
    values, x = whole_numbers(rng, pattern.nnz, dtype), whole_numbers(rng, pattern.shape[1], dtype)
    a = sc.CsrTensor.from_csr(pattern.indptr, pattern.indices, values, pattern.shape, backend=COMPILED)
    assert_same(a @ x, scipy.sparse.csr_array((values, pattern.indices, pattern.indptr), pattern.shape) @ x)
    assert a.handle.cache["bands"] is not None


def test_the_bits_do_not_depend_on_the_threads():
    a = sc.CsrTensor.from_scipy(PATTERNS["a grid"])
    rng = np.random.default_rng(0)
    a, x = a.with_values(rng.normal(size=a.nnz)), rng.normal(size=a.shape[1])
    together = a @ x
    sc.set_num_threads(1)
    assert_same(a @ x, together)


def test_a_scattered_pattern_keeps_no_bands():
    a = random_tensor(0, (500, 500), 3000, backend=COMPILED)
    a @ np.ones(500)
    assert a.handle.cache["bands"] is None
