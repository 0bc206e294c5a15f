import numpy as np
import pytest
import wrong_backends
from support import assert_same, random_tensor, summed

import sparsecore as sc
from sparsecore_backends import NumpyBackend, ScipyBackend
from sparsecore_conformance._runner.items import first_failure, items_for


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
    assert_same(summed(a @ b + a.T), summed(plain) @ summed(plain) + summed(plain).T)

    class OneUlpHigh(ScipyBackend):
        def csr_matmul(self, *arguments):
            return np.nextafter(super().csr_matmul(*arguments), np.inf)

    # The reference gives 3 exactly, so only the wrapped backend's own result can be the next number.
    product = sc.CsrTensor.from_dense([[1.0, 2.0]], backend=sc.checked(OneUlpHigh())) @ np.ones(2)
    assert product.tolist() == [3 + 2.0**-51]


def sevens(like):
    return np.full_like(like, 7)


class BoundSevens(NumpyBackend):
    def bind(self, method, /, *arguments):
        right = super().bind(method, *arguments)
        return (lambda *arguments: sevens(right(*arguments))) if method in ("csr_matmul", "csr_gather") else right


class PlainSumOfSevens(NumpyBackend):
    def __init__(self):
        super().__init__(tier="compiled")

    def csr_plain_add(self, *arguments):
        handle, values = super().csr_plain_add(*arguments)
        return handle, sevens(values)


class PlainSumOnTheLeftPattern(ScipyBackend):
    def csr_plain_add(self, left, left_values, right, right_values, alpha, beta, /):
        return left, left_values


class Batches(ScipyBackend):
    def csr_batched(self, method, /, *arguments):
        handle, values, rhs, transpose = arguments
        return np.stack([self.csr_matmul(handle, *pair, transpose) for pair in zip(values, rhs, strict=True)])


class BatchOfSevens(Batches):
    def csr_batched(self, *arguments):
        return sevens(super().csr_batched(*arguments))


class BatchWrongInItsLastMatrix(Batches):
    def csr_batched(self, *arguments):
        results = super().csr_batched(*arguments)
        results[-1] = 7
        return results


class SoftmaxOfSevens(ScipyBackend):
    def csr_softmax(self, handle, scores, /):
        return sevens(scores)


class TakeOfSevens(ScipyBackend):
    def take_entries(self, values, index, /):
        return sevens(values[index])


class SortsNothing(ScipyBackend):
    def csr_sort_coordinates(self, rows, columns, shape, /):
        handle, order, slots = super().csr_sort_coordinates(rows, columns, shape)
        return handle, np.sort(order), slots


def batch_product(a):
    return a.with_values(np.stack([a.values, -a.values, a.values])) @ np.ones((2, 2))


@pytest.mark.parametrize(
    ("kind", "workload", "message"),
    [
        (BoundSevens, lambda a: a @ np.ones(2), "csr_matmul.* is 7.0, not 3.0"),
        (BoundSevens, lambda a: a @ np.ones((2, 3)), "csr_matmul.* is 7.0, not 3.0"),
        (PlainSumOfSevens, lambda a: a + a, "csr_plain_add.* is 7.0, not 2.0"),
        (PlainSumOnTheLeftPattern, lambda a: a + a.T, "csr_plain_add.*indptr"),
        (BatchOfSevens, batch_product, r"csr_batched for csr_matmul.*matrix \[0\].* is 7.0"),
        (BatchWrongInItsLastMatrix, batch_product, r"csr_batched for csr_matmul.*matrix \[2\].* is 7.0"),
        (BoundSevens, lambda a: a.gather(np.ones((2, 2))), "csr_gather.* is 7.0"),
        (SoftmaxOfSevens, lambda a: a.softmax(0), "csr_softmax.* is 7.0"),
        (TakeOfSevens, lambda a: a.T, "take_entries.* is 7.0"),
        (SortsNothing, lambda a: a.from_coo([1, 0], [0, 0], None, (2, 2), backend=a.backend), "csr_sort_coordinates"),
    ],
)
def test_every_optional_route_is_compared(kind, workload, message):
    a = sc.CsrTensor.from_csr([0, 2, 3], [0, 1, 1], [1.0, 2.0, 4.0], (2, 2), backend=sc.checked(kind()))
    with pytest.raises(sc.BackendError, match=message):
        workload(a)


def test_a_right_batch_and_right_shortcuts_pass():
    dense = np.array([[1.0, 2.0], [0.0, 4.0]])
    assert batch_product(sc.CsrTensor.from_dense(dense, backend=sc.checked(Batches())))[:, 1, 0].tolist() == [4, -4, 4]
    a = sc.CsrTensor.from_dense(dense, backend=sc.checked("numpy"))
    assert_same((a - a.T) @ np.ones(2), np.array([2.0, -2.0]))


def test_what_the_contract_leaves_open_is_no_disagreement():
    on = {"backend": sc.checked("scipy"), "dtype": "float32"}
    assert np.isnan(sc.CsrTensor.from_dense([[3e38, 3e38, -np.inf]], **on) @ np.ones(3, np.float32))
    wide = sc.CsrTensor.from_csr([0, 1], [7], [2.0], (1, 2**40), **on)
    assert (wide @ np.broadcast_to(np.float32(3), (2**40, 1))).tolist() == [[6]]
