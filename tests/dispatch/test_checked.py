import numpy as np
import pytest
import wrong_backends
from support import assert_same, random_tensor

import sparsecore as sc
from sparsecore_conformance._suite import first_failure, items_for


@pytest.mark.parametrize(
    "aspect", ["entries", "precision", "non_finite", "errors", "slots", "stored_values", "sorting"]
)
def test_a_right_backend_raises_no_false_alarm(aspect):
    backend = sc.checked("scipy")
    items = [item for item in items_for(backend, False) if (item.aspect, item.dtype) == (aspect, "float32")]
    assert items
    assert [first_failure(item, backend) for item in items] == [None] * len(items)


def test_cancellation_and_overflow_are_not_disagreements():
    a = sc.CsrTensor.from_dense(np.float32([[1e8, 1, -1e8], [3e38, 3e38, 0]]), backend=sc.checked("scipy"))
    assert (a @ np.ones(3, np.float32)).tolist() == [0, np.inf]


@pytest.mark.parametrize(
    ("name", "workload", "message"),
    [
        ("drops_a_tail_of_one", lambda a: a @ np.ones((4, 65)), r"csr_matmul on a 4x4 pattern.*result\[0, 64\] is 0"),
        ("computes_in_single", lambda a: a.with_values(a.values / 3) @ np.ones(4), "csr_matmul"),
        ("inverts_the_permutation", lambda a: a.T, r"perm\["),
        ("scales_in_place", lambda a: a.add_scaled(-a, 2, 1), "changed an input"),
        ("drops_cancelled_entries", lambda a: a @ a, "csr_product_pattern"),
        ("assigns_instead_of_adding", lambda a: a.scatter_add(), "csr_scatter_add"),
    ],
)
def test_the_first_disagreement_raises(name, workload, message):
    a = random_tensor(3, (4, 4), 9, backend=sc.checked(getattr(wrong_backends, name)()))
    with pytest.raises(sc.BackendError, match=message):
        workload(a)


def test_results_are_the_wrapped_backends_own():
    a, b = (random_tensor(0, (5, 5), 12, backend=sc.checked("numpy")) for _ in range(2))
    plain = random_tensor(0, (5, 5), 12)
    assert_same(a @ b + a.T, plain @ plain + plain.T)


def test_what_the_contract_leaves_open_is_no_disagreement():
    on = {"backend": sc.checked("scipy"), "dtype": "float32"}
    assert np.isnan(sc.CsrTensor.from_dense([[3e38, 3e38, -np.inf]], **on) @ np.ones(3, np.float32))
    wide = sc.CsrTensor.from_csr([0, 1], [7], [2.0], (1, 2**40), **on)
    assert (wide @ np.broadcast_to(np.float32(3), (2**40, 1))).tolist() == [[6]]
