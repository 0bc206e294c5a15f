"""Nothing that a user does to an array that they were given can reach a kernel's indices."""

import numpy as np
import pytest
import torch

import sparsecore as sc

BACKENDS = ["numpy", "scipy", "torch", "reference"]
HANDED_OUT = {
    "properties": lambda a: [a.indptr, a.indices],
    "to_coo": lambda a: a.to_coo()[:2],
    "to_csc": lambda a: a.to_csc()[:2],
    "to_data": lambda a: [(data := a.to_data()).indptr, data.indices],
    "transpose": lambda a: [a.T.indptr, a.T.indices],
    "add_prepare": lambda a: [(plan := a.add_prepare(a)).left_entries, plan.right_entries],
}


def force_a_write(array):
    if isinstance(array, np.ndarray) and not array.flags.writeable:
        array = torch.as_tensor(array)
    array += 1_000_000


@pytest.mark.filterwarnings("ignore:The given NumPy array is not writable")
@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("arrays", HANDED_OUT.values(), ids=HANDED_OUT)
def test_a_forced_write_changes_nothing(backend, arrays):
    dense = np.array([[1.0, 0, 2], [0, 3, 0], [4, 0, 5]])
    a = sc.CsrTensor.from_dense(dense, backend=backend)
    before = [array.tolist() for array in arrays(a)]
    for array in arrays(a):
        force_a_write(array)
    assert [array.tolist() for array in arrays(a)] == before
    assert (a @ a.to_dense()).tolist() == (dense @ dense).tolist()
    assert (a.T + a).to_dense().tolist() == (dense.T + dense).tolist()
    assert a.sum(1).tolist() == dense.sum(1).tolist()


@pytest.mark.parametrize("backend", ["numpy", "scipy", "torch"])
def test_reading_the_indices_again_copies_nothing(backend):
    a = sc.eye(1000, backend=backend)
    before, first, second = a.plan_nbytes, a.indices, a.indices
    address = torch._C._data_address if backend == "torch" else lambda array: array.ctypes.data
    assert address(first) == address(second)
    assert a.plan_nbytes - before <= first.nbytes


def test_data_that_was_written_after_its_validation_is_refused():
    data = sc.eye(3).to_data()
    np.add.at(data.indices, [2], 1_000_000)
    with pytest.raises(sc.FormatError):
        sc.CsrTensor.from_data(data)
