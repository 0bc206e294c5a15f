"""Shapes that break naive algorithms, each in a process whose memory is capped."""

import sys

import pytest
from support import capped

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="caps memory with RLIMIT_DATA")


def test_the_cap_holds():
    assert capped("\n try: np.ones(1 << 27)\n except MemoryError: print('refused')") == "refused"


def test_two_rows_of_a_trillion_columns_add_and_multiply():
    script = """
        a = T.from_coo([0, 0, 1], [5, 2**40 - 1, 5], [1.0, 2.0, 3.0], (2, 2**40))
        b = T.from_coo([0, 1], [5, 2**39], [10.0, 20.0], (2, 2**40))
        product = T.from_dense([[1.0, 1.0], [0.0, 2.0]]) @ (a + b)
        refill = product.sampled_sparse_matmul(T.from_dense([[1.0, 0.0], [0.0, 1.0]]), a)
        print(*(x.tolist() for x in (product.indices, product.values, refill.values, (a * b).values)))
        print((a @ np.broadcast_to(2.0, 2**40)).tolist())
    """
    assert capped(script).splitlines() == [
        f"[5, {2**39}, {2**40 - 1}, 5, {2**39}] [14.0, 20.0, 2.0, 6.0, 40.0] [1.0, 0.0, 2.0, 3.0, 0.0] [10.0]",
        "[6.0, 6.0]",
    ]


def test_a_star_takes_no_quadratic_work():
    # The hub's row, walked for each leaf, would be 9e10 steps, for which the cap on CPU time leaves no room.
    script = """
        def two_steps(n):
            hub, leaves = np.zeros(n - 1, int), np.arange(1, n)
            star = T.from_coo(np.r_[hub, leaves], np.r_[leaves, hub], None, (n, n)) + sc.eye(n)
            return star.sampled_sparse_matmul(star, star)

        paths = with_little_time(two_steps, 300_001)
        print(paths.values[0], np.unique(paths.values[1:]).tolist())
    """
    assert capped(script) == "300001.0 [2.0]"


def test_a_long_outer_product_is_refused_before_it_is_tried():
    script = """
        def outer(n):
            column = T.from_csr(np.arange(n + 1), np.zeros(n, int), None, (n, 1))
            return column @ column.T

        try:
            with_little_time(outer, 300_000)
        except sc.SizeError as error:
            print(error)
    """
    assert "at least 90000000000 entries" in capped(script)


def test_one_row_holding_half_of_all_entries():
    script = """
        import scipy.sparse
        n, rng = 500_000, np.random.default_rng(0)
        rows, columns = np.r_[np.full(n, 7), np.arange(n)], np.r_[np.arange(n), rng.integers(8, n, n)]
        s = scipy.sparse.coo_array((np.ones(2 * n), (rows, columns))).tocsr()
        a, x = T.from_coo(rows, columns, None, (n, n)), rng.integers(0, 3, (n, 4)).astype(float)
        print(np.array_equal(a @ x, s @ x), np.array_equal(a @ x[:, 0], s @ x[:, 0]), np.array_equal(x.T @ a, x.T @ s))
        print(*((ours.to_scipy() != theirs).nnz for ours, theirs in [(a + a.T, s + s.T), (a @ a, s @ s)]))
    """
    assert capped(script).split() == ["True"] * 3 + ["0"] * 2


def test_eight_threads_share_one_fresh_tensor():
    script = """
        import threading
        from concurrent.futures import ThreadPoolExecutor
        threading.stack_size(1 << 22)
        rng, x, barrier = np.random.default_rng(0), np.ones((3000, 16)), threading.Barrier(8)
        arrays = np.arange(0, 39_001, 13), rng.integers(0, 3000, 39_000), rng.normal(size=39_000), (3000, 3000)

        def work(a):
            results = a @ x, a @ x[:, 0].copy(), a.transpose_matmul(x), (a @ a).values, (a + a.T).values
            a.release_plans()
            return b"".join(result.tobytes() for result in results)

        expected, shared = work(T.from_csr(*arrays)), T.from_csr(*arrays)
        with ThreadPoolExecutor(8) as pool:
            print(set(pool.map(lambda _: (barrier.wait(), work(shared))[1] == expected, range(16))))
    """
    assert capped(script) == "{True}"
