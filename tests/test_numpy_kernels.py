"""The tuned kernels against `reference`: small generated cases, then sizes that reach every route."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import DTYPES, assert_same, matrices, random_data, random_tensor, whole_numbers

import sparsecore as sc

sizes, dtypes = st.integers(0, 6), st.sampled_from(DTYPES)
specials = st.sampled_from([np.nan, np.inf, -np.inf, 0.0])


def agree(operation, *operands):
    def run(backend):
        return operation(*(sc.CsrTensor.from_data(x, backend) if isinstance(x, sc.CsrData) else x for x in operands))

    arrays = [x.values if isinstance(x, sc.CsrData) else x for x in operands]
    before = [array.copy() for array in arrays]
    assert_same(run("numpy"), run("reference"))
    for array, copy in zip(arrays, before, strict=True):
        assert_same(array, copy)


@st.composite
def dense(draw, shape, dtype):
    rng = np.random.default_rng(draw(st.integers(0, 99)))
    array = whole_numbers(rng, (2 * shape[0], 2 * shape[1]), dtype)
    if array.size and array.dtype.kind == "f" and draw(st.booleans()):
        array.flat[rng.integers(0, array.size, 4)] = draw(specials)
    corner = array[: shape[0], : shape[1]]
    views = [
        corner.copy(),
        corner,
        np.asfortranarray(corner),
        array[::2, ::2],
        corner[::-1],
        np.broadcast_to(corner[:1], shape),
    ]
    return draw(st.sampled_from(views))


@given(st.data(), sizes, sizes, st.integers(0, 20), dtypes)
def test_dense_products(data, m, n, k, dtype):
    a, x, y = (data.draw(matrices((m, n), dtype)), data.draw(dense((n, k), dtype)), data.draw(dense((m, k), dtype)))
    agree(sc.CsrTensor.matmul, a, x)
    agree(sc.CsrTensor.transpose_matmul, a, y)
    agree(sc.CsrTensor.sampled_matmul, a, y, x.T)


@given(st.data(), sizes, sizes, sizes, dtypes)
def test_sparse_products(data, m, n, k, dtype):
    left, right, mask = (data.draw(matrices(shape, dtype)) for shape in [(m, k), (k, n), (m, n)])
    agree(sc.CsrTensor.sparse_matmul, left, right)
    agree(sc.CsrTensor.sampled_sparse_matmul, mask, left, right)


@given(st.data(), sizes, sizes, sizes, st.booleans(), st.booleans())
def test_transpose_flags(data, m, n, k, flip_left, flip_right):
    shapes = [(m, n), (k, m) if flip_left else (m, k), (n, k) if flip_right else (k, n)]
    agree(
        lambda p, a, b: p.backend.csr_sampled_sparse_matmul(
            p.handle, *a.into_parts(), *b.into_parts(), flip_left, flip_right
        ),
        *(data.draw(matrices(shape, "complex128")) for shape in shapes),
    )


@given(st.data(), sizes, sizes, dtypes)
def test_sums_transposes_and_dense_forms(data, m, n, dtype):
    a, b, g = (data.draw(matrices((m, n), dtype)), data.draw(matrices((m, n), dtype)), data.draw(dense((m, n), dtype)))
    agree(lambda a, b: a.add_scaled(b, 2, -3), a, b)
    agree(lambda a, b: a.add_prepare(b).left_entries, a, b)
    agree(lambda a, g: a.backend.csr_to_dense_backward(a.handle, g), a, g)
    agree(sc.CsrTensor.gather, a, g)
    for method in (sc.CsrTensor.transpose, sc.CsrTensor.to_dense, sc.CsrTensor.scatter_add):
        agree(method, a)


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
def test_every_width_up_to_several_passes(dtype):
    rng = np.random.default_rng(0)
    a = random_data(rng, (5, 7), 15, dtype)
    for width in [*range(1, 70), 127, 128, 129, 200]:
        x, y = whole_numbers(rng, (7, width), dtype), whole_numbers(rng, (5, width), dtype)
        agree(sc.CsrTensor.matmul, a, x)
        agree(sc.CsrTensor.sampled_matmul, a, y, x.T)


@pytest.mark.parametrize("width", [1, 16, 64, 100, 144])
@pytest.mark.parametrize(
    ("shape", "nnz"), [((3000, 2500), 20_000), ((300, 1100), 50_000)], ids=["scattered", "much-read"]
)
def test_threaded_prefetching_and_packed_routes(shape, nnz, width):
    rng = np.random.default_rng(1)
    a = random_data(rng, shape, nnz, "float32")
    x = whole_numbers(rng, (shape[1], width + 1), "float32")[:, 1:]
    agree(sc.CsrTensor.matmul, a, x)
    agree(sc.CsrTensor.sampled_matmul, a, whole_numbers(rng, (shape[0], width), "float32"), x.T.copy())


@pytest.mark.parametrize("columns", [900, 300_000, 2**40])
def test_threaded_pattern_work(columns):
    rng = np.random.default_rng(2)
    a, b = random_data(rng, (80_000, columns), 20_000), random_data(rng, (80_000, columns), 30_000)
    left = random_data(rng, (700, 80_000), 60_000)
    agree(sc.CsrTensor.add, a, b)
    agree(sc.CsrTensor.sparse_matmul, left, a)
    agree(lambda left, a, b: (left @ b).sampled_sparse_matmul(left, a + b), left, a, b)
    if columns < 2**40:
        agree(sc.CsrTensor.transpose, a)


def test_a_hub_row_is_searched_and_gives_the_same_sums():
    rng = np.random.default_rng(3)
    agree(
        sc.CsrTensor.sampled_sparse_matmul,
        *(random_data(rng, *x) for x in [((50, 900), 120), ((50, 4), 90), ((4, 900), 2500)]),
    )


def test_indices_are_32_bit_until_they_do_not_fit():
    narrow = sc.CsrTensor.from_csr(np.int64([0, 1]), np.int64([5]), None, (1, 2**31 - 1))
    wide = sc.CsrTensor.from_csr(np.int32([0, 1]), np.int32([5]), None, (1, 2**31))
    assert (narrow.indices.dtype, wide.indices.dtype) == (np.int32, np.int64)


def test_a_very_wide_matrix_reads_only_the_rows_it_needs():
    a = sc.CsrTensor.from_csr([0, 2], [2**40 - 1, 3], [1.0, 2.0], (1, 2**40))
    assert (a @ np.broadcast_to(2.0, (2**40, 3))).tolist() == [[6, 6, 6]]


def test_results_are_bitwise_equal_at_any_thread_count():
    rng = np.random.default_rng(4)
    values, x = rng.standard_normal(60_000, np.float32), rng.standard_normal((2000, 70), np.float32)
    results = []
    for threads in (1, 2):
        sc.set_num_threads(threads)
        a = random_tensor(4, (2000, 2000), 60_000).with_values(values)
        sparse = [a.sampled_matmul(x, x.T), a @ a, a + a.T]
        results.append([a @ x, a @ x[:, 0], a @ x[:, :7], a.transpose_matmul(x), *(s.values for s in sparse)])
    assert [r.tobytes() for r in results[0]] == [r.tobytes() for r in results[1]]


def test_no_temporary_holds_entries_times_width():
    a, x = random_tensor(5, (2000, 2000), 200_000), np.ones((2000, 128))
    operations = [
        lambda: a @ x,
        lambda: a.transpose_matmul(x),
        lambda: a.sampled_matmul(x, x.T),
        lambda: a.sampled_sparse_matmul(a, a),
    ]
    for operation in operations:
        operation()
        tracemalloc.start()
        operation()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 2000 * 2000 * 8 / 3


def test_results_larger_than_memory_are_refused():
    n = 300_000
    column = sc.CsrTensor.from_csr(np.arange(n + 1), np.zeros(n, int), None, (n, 1))
    wide = sc.CsrTensor.from_csr([0, 0], [], None, (1, 2**50))
    for operation in (
        lambda: column @ column.T,
        wide.to_dense,
        wide.transpose,
        lambda: wide.transpose_matmul(np.ones(1)),
    ):
        with pytest.raises(sc.SizeError, match="in all"):
            operation()
