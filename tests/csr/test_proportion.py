"""Work takes memory and time in proportion to the entries, or is refused at once. Each runs under a cap."""

import sys

import pytest
from support import capped

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="caps memory with RLIMIT_DATA")


def test_a_chain_of_transposes_does_not_keep_its_past():
    script = """
        import tracemalloc
        rng = np.random.default_rng(0)
        A = T.from_coo(*rng.integers(0, 2000, (2, 20_000)), None, (2000, 2000), backend="scipy")
        A.softmax().mT
        tracemalloc.start()
        for _ in range(400):
            A = A.softmax().mT
        print(tracemalloc.get_traced_memory()[0])
    """
    assert int(capped(script)) < 5e6


def test_results_larger_than_memory_are_refused():
    script = """
        eye = sc.eye(10**6, backend="scipy")
        column = T.from_dense(np.ones((10**6, 1)), backend="scipy")
        resource.setrlimit(resource.RLIMIT_CPU, (int(sum(resource.getrusage(0)[:2])) + 10,) * 2)
        for work in (
            lambda: sc.block_diag([eye] * 100_000),
            lambda: sc.vstack([eye] * 100_000),
            lambda: sc.hstack([eye] * 100_000),
            lambda: column @ column.T,
            lambda: eye[np.broadcast_to(0, 10**12)],
            lambda: eye[np.ix_(range(10**6), range(10**6))[::-1]],
        ):
            try:
                work()
            except sc.SizeError as error:
                print(error)
    """
    messages = capped(script).splitlines()
    assert len(messages) == 6
    assert "A[i][:, j]" in messages[-1]


@pytest.mark.parametrize("backend", ["numpy", "scipy"])
def test_empty_columns_cost_nothing(backend):
    script = f"""
        A = T.from_coo([0, 0, 1], [5, 10**9 - 1, 5], [1.0, 2.0, 1.0], (2, 10**9), backend="{backend}")
        print(A.softmax(0).values.tolist(), A.mul_nnz(np.array([1.0, 2.0, 3.0]), "csc").values.tolist())
    """
    assert capped(script) == "[0.5, 1.0, 0.5] [1.0, 6.0, 2.0]"
