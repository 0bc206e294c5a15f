"""The tuned kernels against `reference`: small generated cases, then sizes that reach every route."""

import tracemalloc

import numba
import numpy as np
import pytest
import support
from hypothesis import given
from hypothesis import strategies as st
from support import DTYPES, assert_same, matrices, random_data, run_python, summed, whole_numbers

import sparsecore as sc
from sparsecore_backends import NumpyBackend
from sparsecore_backends._kernels.cpu.merging import sums

COMPILED = NumpyBackend(tier="compiled")
sizes, dtypes = st.integers(0, 6), st.sampled_from(DTYPES)
specials = st.sampled_from([np.nan, np.inf, -np.inf, 0.0])


def random_tensor(*args, **options):
    return support.random_tensor(*args, backend=COMPILED, **options)


def agree(operation, *operands):
    def run(backend):
        return operation(*(sc.CsrTensor.from_data(x, backend) if isinstance(x, sc.CsrData) else x for x in operands))

    arrays = [x.values if isinstance(x, sc.CsrData) else x for x in operands]
    before = [array.copy() for array in arrays]
    expected = run("reference")
    assert_same(run(COMPILED), expected)
    assert_same(run("numpy"), expected)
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
def test_threaded_and_prefetching_routes(shape, nnz, width):
    rng = np.random.default_rng(1)
    a = random_data(rng, shape, nnz, "float32")
    x = whole_numbers(rng, (shape[1], width + 1), "float32")[:, 1:]
    agree(sc.CsrTensor.matmul, a, x)
    agree(sc.CsrTensor.sampled_matmul, a, whole_numbers(rng, (shape[0], width), "float32"), x.T.copy())


def test_a_much_read_operand_may_start_anywhere_in_a_cache_line():
    rng = np.random.default_rng(1)
    a, numbers = random_data(rng, (300, 1100), 60_000, "float32"), whole_numbers(rng, 1101 * 16, "float32")
    A, left = sc.CsrTensor.from_data(a, COMPILED), whole_numbers(rng, (300, 16), "float32")
    for start in range(0, 16, 4):
        x = numbers[start : start + 1100 * 16].reshape(1100, 16)
        assert_same(A @ x, A.toarray() @ x)
        assert_same(A.sampled_matmul(left, x.T).values, (left @ x.T)[A.to_coo()[:2]])


@pytest.mark.parametrize(("width", "dtype"), [(64, "float32"), (80, "float32"), (24, "float64")])
def test_a_result_that_is_streamed_past_the_cache(width, dtype):
    rng = np.random.default_rng(1)
    agree(sc.CsrTensor.matmul, random_data(rng, (45_000, 50), 9000, dtype), whole_numbers(rng, (50, width), dtype))


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_vector_product_at_every_row_length(dtype):
    rng, lengths = np.random.default_rng(0), [*range(42), 0, 9, 1]
    values, x = whole_numbers(rng, sum(lengths), dtype), whole_numbers(rng, 50, dtype)
    a = sc.CsrData(np.cumsum([0, *lengths]), rng.integers(0, 50, len(values)), values, (len(lengths), 50))
    agree(sc.CsrTensor.matmul, a, x)


@pytest.mark.parametrize("columns", [3000, 2**30, 2**31 - 1, 2**63 - 2])
def test_sums_of_sorted_rows_of_any_length_and_width(columns):
    rng = np.random.default_rng(0)

    def sorted_rows(lengths):
        rows = [np.sort(columns - 1 - rng.choice(3000, length, replace=False)) for length in lengths]
        values = whole_numbers(rng, sum(lengths), "float32")
        return sc.CsrData(np.cumsum([0, *lengths]), np.concatenate(rows), values, (len(lengths), columns))

    a, b = (sorted_rows(rng.choice([0, 0, 1, 3, 8, 9, 40, 40, 1500], 90).tolist()) for _ in range(2))
    agree(lambda a, b: a.add_scaled(b, 2, -1), a, b)
    agree(lambda a, b: a.add_scaled(b, 2, -1, plan=a.add_prepare(b)), a, b)


@pytest.mark.parametrize("is_regular", [False, True])
def test_both_merges_give_the_sum_and_notice_disorder(is_regular, monkeypatch):
    monkeypatch.setattr(sums, "_is_regular", lambda *arguments: is_regular)
    rng = np.random.default_rng(0)
    a, b = (random_tensor(seed, (3000, 40), 20_000).coalesce().to_data() for seed in (0, 1))
    late_duplicate = b.indices.copy()
    row = np.flatnonzero(np.diff(b.indptr) > 1)[-1]
    late_duplicate[b.indptr[row] + 1] = late_duplicate[b.indptr[row]]
    others = [a, b, sc.CsrData(b.indptr, late_duplicate, b.values, b.shape), random_data(rng, a.shape, 0)]
    for other in others:
        agree(lambda a, b: a.add_scaled(b, 2, -1), a, other)
        agree(lambda a, b: b.add_scaled(a, 2, -1, plan=b.add_prepare(a)), a, other)


def test_only_patterns_that_interleave_regularly_get_the_plain_merge(monkeypatch):
    choices, choose = [], sums._is_regular
    monkeypatch.setattr(sums, "_is_regular", lambda *arguments: choices.append(choose(*arguments)) or choices[-1])
    a, b = (random_tensor(seed, (500, 5000), 20_000).coalesce() for seed in (0, 1))
    for other in (sc.CsrTensor.from_data(a.to_data(), COMPILED), b):
        a + other
    assert choices == [True, False]


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize(("width", "dtype"), [(300, "float32"), (129, "float64"), (70, "complex128")])
def test_panels_of_a_wide_operand_cover_it_once(width, dtype, order):
    rng = np.random.default_rng(0)
    a = sc.CsrTensor.from_data(random_data(rng, (2000, 2100), 60_000, dtype), COMPILED)
    x, y = (np.asarray(whole_numbers(rng, (size, width), dtype), order=order) for size in (2100, 2000))
    assert_same(a @ x, a.to_scipy() @ x)
    assert_same(a.sampled_matmul(y, x.T).values, a.gather(y @ x.T))


@pytest.mark.parametrize("shape", [(60, 200), (60, 64), (60, 20_000)])
def test_products_whose_rows_are_packed_into_words(shape):
    rng = np.random.default_rng(0)
    agree(sc.CsrTensor.sparse_matmul, random_data(rng, (200, 60), 700), random_data(rng, shape, 3000))


def test_a_product_with_more_columns_than_three_levels_of_bitmap():
    rng, columns = np.random.default_rng(0), 2**24 + 500
    left, right = random_data(rng, (3, 50), 40, "float32"), random_data(rng, (50, columns), 400, "float32")
    # With so many rows, the columns are not renumbered first.
    indptr = np.pad(right.indptr, (0, columns // 4), mode="edge")
    right = sc.CsrTensor.from_csr(
        indptr, np.r_[columns - 1, right.indices[1:]], right.values, (len(indptr) - 1, columns), backend=COMPILED
    )
    left = sc.CsrTensor.from_csr(
        left.indptr, np.r_[0, left.indices[1:]], left.values, (3, right.shape[0]), backend=COMPILED
    )
    assert_same(left @ right, left.to_backend("scipy") @ right.to_backend("scipy"))


def test_bounds_checking_covers_vector_accesses_when_it_is_on():
    script = """
        import numpy as np
        from sparsecore_backends._kernels.cpu.products import spmm, spmv
        from sparsecore_backends._kernels.cpu.runtime import launch
        team, index, row = launch.Team(), np.zeros(9, np.int32), np.int32([0, 9])
        for kernel, *operands in [
            (spmv.spmv, index, np.ones(8), np.ones(1), np.ones(1)),
            (spmv.spmv, index + 1, np.ones(9), np.ones(1), np.ones(1)),
            (spmm.narrow_spmm(4), index, np.ones(9), np.ones((1, 8)), np.ones((1, 7))),
        ]:
            try:
                team.run(kernel, 0, row, index[:1], row, *operands)
            except IndexError:
                print("caught")
    """
    assert run_python(script, NUMBA_BOUNDSCHECK="1").split() == ["caught"] * 3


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
    narrow = sc.CsrTensor.from_csr(np.int64([0, 1]), np.int64([5]), None, (1, 2**31 - 1), backend=COMPILED)
    wide = sc.CsrTensor.from_csr(np.int32([0, 1]), np.int32([5]), None, (1, 2**31), backend=COMPILED)
    assert (narrow.indices.dtype, wide.indices.dtype) == (np.int32, np.int64)


def test_a_very_wide_matrix_reads_only_the_rows_it_needs():
    a = sc.CsrTensor.from_csr([0, 2], [2**40 - 1, 3], [1.0, 2.0], (1, 2**40), backend=COMPILED)
    assert (a @ np.broadcast_to(2.0, (2**40, 3))).tolist() == [[6, 6, 6]]


def test_results_are_bitwise_equal_at_any_thread_count():
    rng = np.random.default_rng(4)
    values, x = rng.standard_normal(60_000, np.float32), rng.standard_normal((2000, 70), np.float32)
    results = []
    for threads in (1, 2):
        sc.set_num_threads(threads)
        a = random_tensor(4, (2000, 2000), 60_000).with_values(values)
        sparse = [a.sampled_matmul(x, x.T), a @ a, a + a.T, a.sampled_sparse_matmul(a, a), a.coalesce() - a.T]
        results.append([a @ x, a @ x[:, 0], a @ x[:, :7], a.transpose_matmul(x), *(s.values for s in sparse)])
    assert [r.tobytes() for r in results[0]] == [r.tobytes() for r in results[1]]
    np.testing.assert_allclose(results[1][0], summed(a).astype(float) @ x, atol=1e-4)


@pytest.mark.skipif(numba.config.NUMBA_NUM_THREADS < 2, reason="needs two cores")
def test_a_second_thread_does_work_that_leaves_the_bits_as_they_were():
    # Each product takes far longer than a helper stays awake, so time on any other thread is work on our kernels.
    script = """
        import hashlib, time, numpy as np, sparsecore as sc
        rng = np.random.default_rng(0)
        a = sc.CsrTensor.from_coo(*rng.integers(0, 20_000, (2, 10**6)), rng.normal(size=10**6), (20_000, 20_000))
        x = rng.normal(size=(20_000, 64))
        for threads in (1, 2):
            sc.set_num_threads(threads)
            a @ x
            total, own = time.process_time(), time.thread_time()
            products = [a @ x for _ in range(10)]
            total, own = time.process_time() - total, time.thread_time() - own
            print(1 - own / total, *{hashlib.sha256(product).hexdigest() for product in products})
    """
    alone, shared = map(str.split, run_python(script, OPENBLAS_NUM_THREADS="1").splitlines())
    assert float(alone[0]) < 0.02 < 0.1 < float(shared[0])
    assert alone[1:] == shared[1:] == [alone[1]]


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
    column = sc.CsrTensor.from_csr(np.arange(n + 1), np.zeros(n, int), None, (n, 1), backend=COMPILED)
    wide = sc.CsrTensor.from_csr([0, 0], [], None, (1, 2**50), backend=COMPILED)
    for operation in (
        lambda: column @ column.T,
        wide.to_dense,
        wide.transpose,
        lambda: wide.transpose_matmul(np.ones(1)),
    ):
        with pytest.raises(sc.SizeError, match="in all"):
            operation()


def test_softmax_and_the_winners_of_max():
    rng = np.random.default_rng(0)
    a, x = random_data(rng, (300, 40), 9000, "float32"), whole_numbers(rng, (40, 9), "float32")
    agree(lambda a, x: a.matmul(x, reduce="max"), a, x)
    agree(lambda a, x: a.backend.csr_extreme_entries(*a.into_parts(), x, "min"), a, x)
    tensors = [sc.CsrTensor.from_data(a, name).softmax() for name in (COMPILED, "reference")]
    results = [(t.values, t.backend.csr_softmax_derivative(t.handle, t.values, a.values)) for t in tensors]
    np.testing.assert_allclose(*results, atol=1e-6)


@pytest.mark.parametrize("shape", [(900, 12), (900, 2**40), (8, 700), (8, 2**40)])
def test_coordinates_in_short_and_long_rows_are_sorted_stably(shape):
    rng = np.random.default_rng(0)
    rows, columns = rng.integers(0, shape[0], 9000), rng.choice(rng.integers(0, shape[1], 500), 9000)
    handle, order, slots = COMPILED.csr_sort_coordinates(rows, columns, shape)
    cells, expected = np.unique(np.c_[rows, columns][order], axis=0, return_inverse=True)
    assert order.tolist() == np.lexsort((columns, rows)).tolist()
    assert (slots.tolist(), handle.indices.tolist()) == (expected.tolist(), cells[:, 1].tolist())


def test_an_overridden_product_is_not_bypassed():
    inner = COMPILED

    class Wrapper:
        def __getattr__(self, name):
            return getattr(inner, name)

        def csr_matmul(self, *arguments):
            return 2 * inner.csr_matmul(*arguments)

    class Subclass(type(inner)):
        def csr_matmul(self, *arguments):
            return 2 * super().csr_matmul(*arguments)

    for backend in (Wrapper(), Subclass()):
        assert (sc.eye(2, backend=backend) @ np.ones(2)).tolist() == [2, 2]


@pytest.mark.parametrize(("width", "dtype"), [(3, "float32"), (16, "float64"), (5, "complex64")])
@pytest.mark.parametrize("nnz", [30_000, 200_000])
def test_a_narrow_transposed_product_needs_no_plan_if_the_columns_are_long(nnz, width, dtype):
    rng = np.random.default_rng(0)
    data = random_data(rng, (700, 90), nnz, dtype)
    a, y = sc.CsrTensor.from_data(data, COMPILED), whole_numbers(rng, (700, width), dtype)
    expected = summed(a).T @ y
    np.testing.assert_array_equal(a.transpose_matmul(y), expected, strict=True)
    np.testing.assert_array_equal(a.transpose_matmul(np.asfortranarray(y)), expected, strict=True)
    assert a.plan_nbytes == 0
    rounded = a.transpose_matmul(y / 3)
    sc.set_num_threads(1)
    assert a.transpose_matmul(y / 3).tobytes() == rounded.tobytes()
